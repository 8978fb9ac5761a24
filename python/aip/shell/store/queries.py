"""Read-only answers about what is stored."""

import os
import shlex
from collections.abc import Sequence
from operator import attrgetter

import msgspec

from aip.core import names, paths
from aip.core.errors import AipError, storable
from aip.core.model import changes, encoding, history
from aip.core.model.objects import (
    Decision,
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
    IgnoreVerdict,
    IntentInfo,
    Log,
    ObjectInfo,
    StateFiles,
    StateInfo,
)
from aip.shell.store.store import Store

_COMPLETIONS = 100
_VERDICTS: dict[str | None, Result] = {"pass": "pass", "fail": "fail", "unknown": "unknown"}


def intents(store: Store, identities: Sequence[str]) -> list[IntentInfo]:
    return [
        IntentInfo(
            identity,
            intent.title,
            intent.rationale,
            intent.constraints,
            intent.reserved,
            store.index.linked("state", identity),
        )
        for identity, intent in zip(identities, store.load_many(identities, Intent), strict=True)
    ]


def labels(store: Store) -> dict[str, list[str]]:
    """By state."""
    found: dict[str, list[str]] = {}
    for label, state in store.index.names(names.LABEL).items():
        found.setdefault(state, []).append(label)
    return found


def completions(store: Store, start: str, kind: str | None) -> list[str]:
    known = [names.HEAD, *store.index.names(names.LABEL)] if kind in ("state", None) else []
    identities = store.index.linked(kind or "state")[::-1]
    if kind is None and names.is_prefix(start):
        identities = store.index.starting_with(start, None, _COMPLETIONS)
    known += [each if len(start) >= names.SHORT else names.short(each) for each in identities]
    return [each for each in known if each.startswith(start)][:_COMPLETIONS]


def states(store: Store, identities: Sequence[str]) -> dict[str, State]:
    return dict(zip(identities, store.load_many(identities, State), strict=True))


def candidates(store: Store, intent: str) -> list[str]:
    """The intent's states that have no child under it, oldest first."""
    if store.load(intent, Intent).reserved:
        return []
    family = states(store, store.index.linked("state", intent))
    return history.tips({identity: state.parents for identity, state in family.items()})


def history_entries(store: Store, intent: str | None) -> list[HistoryEntry]:
    with store.index.reading():
        every = states(store, store.index.linked("state"))
        for missing in {p for state in every.values() for p in state.parents} - every.keys():
            store.load(missing, State)
        ordered = history.order({identity: state.parents for identity, state in every.items()})
        wanted = {
            key: every[key] for key in ordered if intent is None or intent in every[key].intents
        }
        return _entries(store, wanted, store.index.names(names.VERDICT), decisions(store, ""))


def _entries(
    store: Store, wanted: dict[str, State], verdicts: dict[str, str], made: list[DecisionInfo]
) -> list[HistoryEntry]:
    purposes = list({intent for state in wanted.values() for intent in state.intents})
    titles = {
        key: each.title
        for key, each in zip(purposes, store.load_many(purposes, Intent), strict=True)
    }
    head, labelled, chosen = store.head(), labels(store), {decision.chosen for decision in made}
    return [
        HistoryEntry(
            id=identity,
            parents=state.parents,
            intents=state.intents,
            operations=state.operations,
            tree=state.tree,
            title=titles[state.intents[0]] if state.intents else None,
            labels=labelled.get(identity, []),
            verdict=_VERDICTS.get(verdicts.get(identity)),
            head=identity == head,
            chosen=identity in chosen,
        )
        for identity, state in wanted.items()
    ]


def state(store: Store, identity: str) -> StateInfo:
    made = decisions(store, identity)
    verdicts = {identity: store.index.name(names.VERDICT + identity) or ""}
    [entry] = _entries(store, states(store, [identity]), verdicts, made)
    return StateInfo(
        **msgspec.structs.asdict(entry), evidence=evidence(store, identity), decisions=made
    )


def files(store: Store, identity: str) -> StateFiles:
    found = [
        changes.file(prefix + entry.name, entry)
        for path, (entries, _) in store.forest.directories(store.tree_of(identity))
        for prefix in [paths.join(path, "")]
        for entry in entries
    ]
    found.sort(key=attrgetter("path"))
    return StateFiles(identity, found)


def evidence(store: Store, state: str) -> list[EvidenceInfo]:
    """Of one state, or with "" of all; oldest first."""
    identities = store.index.linked("evidence", state)
    found = [
        EvidenceInfo(
            id=identity,
            state=each.state,
            provenance="executed" if isinstance(each, ExecutedEvidence) else "reported",
            profile=each.profile if isinstance(each, ExecutedEvidence) else None,
            kind=each.kind,
            result=each.result,
            command=_command(each),
            recorded_at=each.recorded_at,
            origin=store.index.name(names.ORIGIN + identity),
        )
        for identity, each in zip(identities, store.load_many(identities, Evidence), strict=True)
    ]
    return sorted(found, key=lambda info: info.recorded_at)


def _command(each: Evidence) -> str:
    if isinstance(each, ExecutedEvidence):
        return shlex.join(each.argv)
    return each.command if isinstance(each, ReportedEvidence) else ""


def decisions(store: Store, subject: str) -> list[DecisionInfo]:
    """Those that name one object, or with "" all; oldest first."""
    identities = store.index.linked("decision", subject)
    return [
        DecisionInfo(identity, each.chosen, each.reason, each.rivals, each.evidence)
        for identity, each in zip(identities, store.load_many(identities, Decision), strict=True)
    ]


def show_object(store: Store, identity: str) -> ObjectInfo:
    kind = store.type_of(identity)
    if kind == "artifact":
        return ObjectInfo(identity, kind, {"size": store.places([identity])[0][5]})
    data = encoding.encode(store.load(identity, Object))
    return ObjectInfo(identity, kind, msgspec.json.decode(data))


def log(store: Store, identity: str, stderr: bool, tail: int | None) -> Log:
    found = store.load(identity, Evidence)
    if not isinstance(found, ExecutedEvidence):
        message = (
            f"evidence {names.short(identity)} was reported, not executed, so it has no output"
        )
        raise AipError("wrong-type", message, f"`aip object show {names.short(identity)}` shows it")
    if tail is not None and tail < 0:
        raise AipError("invalid-argument", "the number of lines cannot be negative")
    stream = found.stderr if stderr else found.stdout
    data, start = store.read(stream.artifact), 0
    if tail is not None:
        start = len(data.removesuffix(b"\n")) if tail else len(data)
        for _ in range(tail):
            if (start := data.rfind(b"\n", 0, start)) < 0:
                break
        start += 1
    cut = None
    if stream.cut is not None and stream.cut >= start and found.profile != "verify":
        cut = len(data[start : stream.cut].decode(errors="replace"))
    return Log(identity, data[start:].decode(errors="replace"), stream.bytes, stream.truncated, cut)


def check_ignored(root: str, asked: Sequence[tuple[str, bool]]) -> list[IgnoreVerdict]:
    """Each path comes with whether it was written as a directory, for those not on disk."""
    from aip.shell.workspace.workspace import read_settings

    rules, verdicts = read_settings(root).rules, []
    for path, is_directory in asked:
        full = f"{root}/{path}"
        if os.path.lexists(full):
            is_directory = os.path.isdir(full) and not os.path.islink(full)
        line = rules.line(path, is_directory=is_directory) if path else None
        shown = storable(path) or "."
        verdicts.append(
            IgnoreVerdict(shown, line is not None, line or None, rules.lines.get(line or 0))
        )
    return verdicts
