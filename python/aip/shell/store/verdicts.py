"""Keeps judgements, and each state's standing verdict for each command."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aip.core import names
from aip.core.judge import verdicts
from aip.core.judge.verdicts import Verdict
from aip.core.model import effects
from aip.core.model.ids import EvidenceId, JudgementId, ObjectId, StateId
from aip.core.model.objects import Evidence, ExecutedEvidence, Judgement, Result
from aip.core.results.types import VerdictInfo
from aip.shell.store.store import Store

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction


def put(
    store: Store,
    txn: Transaction,
    state: StateId,
    commands: Sequence[Sequence[str]],
    directory: str,
    new: Verdict,
) -> None:
    """A derived state has no verdict."""
    for argv in commands if effects.DERIVED_ID not in store.state(state).intents else ():
        name = verdicts.name_of(state, argv, directory)
        if verdicts.replaces(new, verdicts.parse(store.name(name))):
            txn.set_name(name, new.text)


def results(store: Store, state: StateId | None = None) -> dict[str, Result | None]:
    """The worst verdict of one state, or of each that has any."""
    every: dict[str, list[str]] = {}
    named = {(state or "") + k: v for k, v in store.names(names.VERDICT + (state or "")).items()}
    for name, text in named.items():
        every.setdefault(name.partition("/")[0], []).append(text.partition(" ")[0])
    for name in [name for name in named if "/" not in name and len(every[name]) > 1]:
        if _is_superseded(store, StateId(ObjectId(name))):
            every[name].remove(named[name])
    return {name: verdicts.worst(found) for name, found in every.items()}


def _is_superseded(store: Store, state: StateId) -> bool:
    """Format 1 has one verdict for a state, which is that of its last run. Its evidence names no
    place, and may have an option that AIP added to get a report."""
    runs = store.load_many(store.evidence(state), Evidence)
    old = [each for each in runs if isinstance(each, ExecutedEvidence) and not each.place]
    if not old:
        return True
    argv = [word for word in old[-1].argv if not word.startswith("--junitxml=../")]
    return bool(store.name(verdicts.name_of(state, argv, old[-1].directory)))


def of_state(store: Store, state: StateId) -> list[VerdictInfo]:
    """Oldest first."""
    found = filter(None, map(verdicts.parse, store.names(f"{names.VERDICT}{state}/").values()))
    infos = [_info(store, verdict) for verdict in set(found) if store.has(verdict.source)]
    return sorted(infos, key=lambda info: info.recorded_at)


def _info(store: Store, verdict: Verdict) -> VerdictInfo:
    if verdict.authority == "evaluated":
        run = store.load(verdict.source, ExecutedEvidence)
        return VerdictInfo(
            commands=[shlex.join(run.argv)],
            result=run.result,
            cause=run.cause or None,
            evidence=[EvidenceId(verdict.source)],
            recorded_at=run.recorded_at,
        )
    judgement = store.load(verdict.source, Judgement)
    return VerdictInfo(
        commands=judgement.commands,
        result=judgement.result,
        reason=judgement.reason or None,
        cause=judgement.cause or None,
        base=judgement.base,
        judgement=JudgementId(verdict.source),
        waived=judgement.waived,
        evidence=judgement.evidence,
        recorded_at=judgement.recorded_at,
    )


def judged_base(store: Store, state: StateId) -> StateId | None:
    """Of its latest judgement that has one; of the latest pass, if there is any."""
    every = store.load_many(store.judgements(state), Judgement)
    held = [each for each in every if each.base not in (None, state)]
    return ([each for each in held if each.result == "pass"] or held)[-1].base if held else None
