"""Read-only answers about what is stored."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter

import msgspec

from aip.core import names, paths
from aip.core.errors import AipError
from aip.core.judge import candidates
from aip.core.model import changes, effects, encoding, history
from aip.core.model.ids import DecisionId, EvidenceId, IntentId, ObjectId, StateId
from aip.core.model.objects import (
    Decision,
    Entry,
    Evidence,
    ExecutedEvidence,
    Intent,
    Object,
    ReportedEvidence,
    Result,
    State,
)
from aip.core.results.types import (
    DecisionInfo,
    EvidenceInfo,
    HistoryEntry,
    IntentInfo,
    Log,
    ObjectInfo,
    StateFiles,
    StateInfo,
)
from aip.shell.store import verdicts
from aip.shell.store.circumstances import commit_of
from aip.shell.store.store import Store


def intents(store: Store, identities: Sequence[IntentId]) -> list[IntentInfo]:
    return [
        IntentInfo(
            id=identity,
            title=intent.title,
            rationale=intent.rationale,
            constraints=intent.constraints,
            reserved=intent.reserved,
            states=store.states(identity),
        )
        for identity, intent in store.load_by_id(identities, Intent).items()
    ]


def labels_by_state(store: Store) -> dict[StateId, list[str]]:
    found: dict[StateId, list[str]] = {}
    for label, state in store.labels().items():
        found.setdefault(state, []).append(label)
    return found


def derived_from(store: Store, parents: Collection[StateId]) -> set[StateId]:
    """The derived states that descend from one of these through others only."""
    derived, found = store.load_by_id(store.states(effects.DERIVED_ID), State), set[StateId]()
    while more := {
        key
        for key, child in derived.items()
        if key not in found and any(p in parents or p in found for p in child.parents)
    }:
        found |= more
    return found


def tips(store: Store, intent: IntentId) -> tuple[list[StateId], list[StateId]]:
    """Those of the intent's latest line of work, which are its candidates, and all the others."""
    if store.load(intent, Intent).reserved:
        return [], []
    family = store.load_by_id(store.states(intent), State)
    latest = candidates.tips_of(family)
    every = history.tips({identity: state.parents for identity, state in family.items()})
    return latest, [state for state in every if state not in latest]


def history_entries(store: Store, intent: IntentId | None) -> list[HistoryEntry]:
    with store.consistent():
        every = store.load_by_id(store.states(), State)
        for missing in {p for state in every.values() for p in state.parents} - every.keys():
            store.load(missing, State)
        ordered = history.order({identity: state.parents for identity, state in every.items()})
        wanted = {
            key: every[key] for key in ordered if intent is None or intent in every[key].intents
        }
        return _entries(store, wanted, verdicts.results(store), decisions(store))


def recent_entries(store: Store, intent: IntentId | None, count: int) -> list[HistoryEntry]:
    """The states that were recorded last, but for derived ones, and HEAD."""
    with store.consistent():
        derived, listed = set(store.states(effects.DERIVED_ID)), store.states(intent)
        recent = {*[key for key in listed if key not in derived][-count:], store.head()}
        wanted = store.load_by_id([key for key in listed if key in recent], State)
        parents = {k: [p for p in state.parents if p in wanted] for k, state in wanted.items()}
        results = {
            k: result for key in wanted for k, result in verdicts.results(store, key).items()
        }
        ordered = history.order(parents, listed=True)
        return _entries(store, {key: wanted[key] for key in ordered}, results, decisions(store))


def _entries(
    store: Store,
    wanted: Mapping[StateId, State],
    results: Mapping[str, Result | None],
    made: Sequence[DecisionInfo],
) -> list[HistoryEntry]:
    purposes = list({intent for state in wanted.values() for intent in state.intents})
    titles = {key: intent.title for key, intent in store.load_by_id(purposes, Intent).items()}
    head, labelled = store.head(), labels_by_state(store)
    chosen = {decision.chosen for decision in made}
    return [
        HistoryEntry(
            id=identity,
            parents=state.parents,
            intents=state.intents,
            operations=state.operations,
            tree=state.tree,
            title=titles[state.intents[0]] if state.intents else None,
            labels=labelled.get(identity, []),
            verdict=results.get(identity),
            head=identity == head,
            chosen=identity in chosen,
        )
        for identity, state in wanted.items()
    ]


def state(store: Store, identity: StateId) -> StateInfo:
    made = decisions(store, identity)
    results = verdicts.results(store, identity)
    [entry] = _entries(store, store.load_by_id([identity], State), results, made)
    return StateInfo(
        **msgspec.structs.asdict(entry),
        commit=commit_of(store, identity),
        verdicts=verdicts.of_state(store, identity),
        evidence=evidence(store, identity),
        decisions=made,
    )


def files(store: Store, identity: StateId) -> StateFiles:
    found = []
    for path, contents in store.forest.directories(store.tree_of(identity)):
        prefix = paths.join(path, "")
        found += [changes.file(prefix + entry.name, entry) for entry in contents.files]
    found.sort(key=attrgetter("path"))
    return StateFiles(id=identity, files=found)


def evidence(store: Store, state: StateId | None = None) -> list[EvidenceInfo]:
    """Of one state, or of all; oldest first."""
    found = [
        EvidenceInfo(
            id=identity,
            state=each.state,
            provenance="executed" if isinstance(each, ExecutedEvidence) else "reported",
            profile=each.profile if isinstance(each, ExecutedEvidence) else None,
            place=each.place if isinstance(each, ExecutedEvidence) else None,
            kind=each.kind,
            result=each.result,
            command=_command(each),
            recorded_at=each.recorded_at,
            origin=store.name(names.ORIGIN + identity),
        )
        for identity, each in store.load_by_id(store.evidence(state), Evidence).items()
    ]
    return sorted(found, key=lambda info: info.recorded_at)


def _command(each: Evidence) -> str:
    if isinstance(each, ExecutedEvidence):
        return shlex.join(each.argv)
    return each.command if isinstance(each, ReportedEvidence) else ""


def decisions(store: Store, subject: ObjectId | None = None) -> list[DecisionInfo]:
    """Those that name one object, or all; oldest first."""
    found = store.load_by_id(store.decisions(subject), Decision)
    return [decision_info(identity, each) for identity, each in found.items()]


def decision_info(identity: DecisionId, decision: Decision) -> DecisionInfo:
    return DecisionInfo(
        id=identity,
        chosen=decision.chosen,
        reason=decision.reason,
        rivals=decision.rivals,
        evidence=decision.evidence,
        forced=decision.forced,
    )


def show_object(store: Store, identity: ObjectId) -> ObjectInfo:
    kind = store.type_of(identity)
    if kind == "artifact":
        return ObjectInfo(id=identity, type=kind, object={"size": store.size_of(identity)})
    data = encoding.encode(store.load(identity, Object))
    return ObjectInfo(id=identity, type=kind, object=msgspec.json.decode(data))


def log(store: Store, subject: ObjectId, *, stderr: bool, tail: int | None) -> Log:
    """Of some evidence, or of the run behind a state's worst verdict."""
    is_state = store.type_of(subject) == "state"
    identity = _telling_run(store, StateId(subject)) if is_state else EvidenceId(subject)
    found = store.load(identity, Evidence)
    if not isinstance(found, ExecutedEvidence):
        message = (
            f"evidence {names.short(identity)} was reported, not executed, so it has no output"
        )
        raise AipError("wrong-type", message, f"`aip object show {names.short(identity)}` shows it")
    if tail is not None and tail < 0:
        raise AipError("invalid-argument", "the number of lines cannot be negative")
    stream = found.stderr if stderr else found.stdout
    data = store.read(stream.artifact)
    start = 0 if tail is None else _start_of_last(data, tail)
    cut = None
    if stream.cut is not None and stream.cut >= start and found.profile != "verify":
        cut = len(data[start : stream.cut].decode(errors="replace"))
    errors = b""
    if not stderr and (not data.strip() or (is_state and found.result != "pass")):
        errors = store.read(found.stderr.artifact)
        errors = errors[0 if tail is None else _start_of_last(errors, tail) :]
    return Log(
        id=identity,
        text=data[start:].decode(errors="replace"),
        stderr=errors.decode(errors="replace") or None,
        bytes=stream.bytes,
        truncated=stream.truncated,
        cut=cut,
    )


def _telling_run(store: Store, state: StateId) -> EvidenceId:
    standing = verdicts.of_state(store, state)
    worst = verdicts.results(store, state).get(state)
    runs = [each.evidence[0] for each in standing if each.result == worst]
    # A check of its code with other tests is evidence about a derived child.
    for subjects in [state], sorted(derived_from(store, [state])):
        executed = [each for s in subjects for each in evidence(store, s) if each.profile]
        runs = runs or [each.id for each in sorted(executed, key=lambda e: e.result == worst)]
    if not runs:
        hint = "`aip compare`, `aip verify` and `aip evaluate` leave output"
        raise AipError("not-found", f"nothing has been run on {names.short(state)}", hint)
    return runs[-1]


def _start_of_last(data: bytes, lines: int) -> int:
    start = len(data.removesuffix(b"\n")) if lines else len(data)
    for _ in range(lines):
        if (start := data.rfind(b"\n", 0, start)) < 0:
            break
    return start + 1


def files_brought_in(store: Store, states: Mapping[StateId, State]) -> Iterator[tuple[str, Entry]]:
    """Those that each state has and its first parent lacks."""
    for state in states.values():
        before = store.tree_of(next(iter(state.parents), None))
        yield from ((path, new) for path, _, new in store.forest.diff(before, state.tree) if new)
