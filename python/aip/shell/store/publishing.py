"""Saves objects that users write themselves: intents, reported evidence and decisions."""

from collections.abc import Sequence

from aip.core import names
from aip.core.errors import AipError, itemize
from aip.core.model import encoding, validity
from aip.core.model.ids import DecisionId, ObjectId, StateId
from aip.core.model.objects import Decision, Intent, ReportedEvidence, Result, State
from aip.core.results.types import DecisionInfo, EvidenceInfo
from aip.shell.store import queries, references, verdicts
from aip.shell.store.store import Store
from aip.shell.system.host import now, platform


def put(store: Store, value: Intent | ReportedEvidence | Decision) -> ObjectId:
    if not isinstance(value, Intent | ReportedEvidence | Decision):
        message = "only intents, reported evidence and decisions can be stored directly"
        raise AipError("wrong-type", message)
    data = encoding.encode(value)
    validity.parse(encoding.object_id(data), data, type(value))
    for kind, identities in validity.references(value).items():
        for identity in identities:
            references.resolve(store, identity, kind)
    with store.transaction() as txn:
        return txn.put(value)


def report(
    store: Store,
    *,
    state: StateId,
    command: str,
    result: Result,
    kind: str,
    reporter: str,
    notes: str,
    directory: str,
) -> EvidenceInfo:
    if not command.strip() or not kind.strip():
        raise AipError("invalid-argument", "evidence needs a command and a type")
    evidence = ReportedEvidence(
        state=state,
        operations=store.load(state, State).operations,
        kind=kind,
        result=result,
        directory=directory or ".",
        platform=platform(),
        recorded_at=now(),
        command=command,
        reporter=reporter.strip() or "unspecified",
        notes=notes,
    )
    identity = put(store, evidence)
    return next(info for info in queries.evidence(store, state) if info.id == identity)


def choose(
    store: Store, state: StateId, reason: str, rivals: Sequence[StateId] | None, *, force: bool
) -> DecisionInfo:
    """By default the rivals are the other candidates of the state's intent."""
    if not reason.strip():
        raise AipError("invalid-argument", "a decision needs a reason")
    has_failed = verdicts.results(store, state).get(state) == "fail"
    if has_failed and not force:
        failed = [
            c for v in verdicts.of_state(store, state) if v.result == "fail" for c in v.commands
        ]
        message = itemize(f"{names.short(state)} failed its check", failed)
        raise AipError("failed-state", message, "`force` chooses it all the same")
    if rivals is None:
        rivals = [
            each
            for intent in store.load(state, State).intents
            for each in queries.tips(store, intent)[0]
        ]
    others = tuple(sorted(set(rivals) - {state}))
    # A run with the base's tests, or a rival's, is evidence about a derived child.
    subjects = {state, *others}
    subjects |= queries.derived_from(store, subjects)
    evidence = sorted(key for each in subjects for key in store.evidence(each))
    decision = Decision(
        chosen=state, reason=reason, rivals=others, evidence=tuple(evidence), forced=has_failed
    )
    return queries.decision_info(DecisionId(put(store, decision)), decision)
