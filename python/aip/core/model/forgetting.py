"""What goes with a state that is dropped, and which of AIP's own states have served their turn."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from aip.core.model import effects, history
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Decision, Evidence, Judgement, State

KEPT_SECONDS = 30 * 24 * 3600


class Catalogue(Struct, frozen=True, kw_only=True):
    states: Mapping[StateId, State]
    evidence: Mapping[ObjectId, Evidence]
    judgements: Mapping[ObjectId, Judgement]
    decisions: Mapping[ObjectId, Decision]

    @property
    def chosen(self) -> set[ObjectId]:
        return {decision.chosen for decision in self.decisions.values()}

    @property
    def cited(self) -> set[ObjectId]:
        """What decisions refer to."""
        every = self.decisions.values()
        return {key for each in every for key in (each.chosen, *each.rivals, *each.evidence)}

    def with_ancestors(self, some: Iterable[ObjectId]) -> set[StateId]:
        found, pending = set[StateId](), [StateId(key) for key in some]
        while pending:
            if (key := pending.pop()) in self.states and key not in found:
                found.add(key)
                pending += self.states[key].parents
        return found

    def with_descendants(self, some: Collection[StateId]) -> set[StateId]:
        found = set(some)
        parents = {k: [p for p in s.parents if p in self.states] for k, s in self.states.items()}
        for key in history.order(parents):
            if not found.isdisjoint(parents[key]):
                found.add(key)
        return found

    def about(self, states: Collection[StateId]) -> set[ObjectId]:
        """The evidence about these states, and the judgements that need them or it."""
        found = {key for key, each in self.evidence.items() if each.state in states}
        return found | {
            key
            for key, each in self.judgements.items()
            if each.state in states or each.base in states or not found.isdisjoint(each.evidence)
        }

    def expired(self, wanted: Iterable[ObjectId], standing: Collection[ObjectId]) -> set[StateId]:
        """The saved and derived states that nothing needs: no `wanted` state, no decision, no other
        state, and no `standing` judgement of one."""
        reserved = {effects.SAVED_ID, effects.DERIVED_ID}
        own = {key for key, state in self.states.items() if reserved.intersection(state.intents)}
        needed: set[ObjectId] = {*wanted, *self.cited, *(self.states.keys() - own)}
        judgements = [each for key, each in self.judgements.items() if key in standing]
        while True:
            runs = (self.evidence[key].state for key in needed if key in self.evidence)
            kept = self.with_ancestors([*needed, *runs])
            more = {k for j in judgements if j.state in kept for k in (j.base, *j.evidence) if k}
            if needed >= more:
                return own - kept
            needed |= more
