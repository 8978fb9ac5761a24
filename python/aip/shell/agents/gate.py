"""Judges the end of a turn against its start, by the checks that the user trusts."""

from msgspec.structs import replace

from aip.core import paths
from aip.core.agents import objections
from aip.core.agents.turns import Objection
from aip.core.errors import AipError
from aip.core.judge import further_runs, table
from aip.core.judge.case import Trial
from aip.core.judge.reasons import RAN_TO_THE_END
from aip.core.judge.table import Finding
from aip.core.judge.verification import VerifyOptions
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import ExecutedEvidence
from aip.shell.agents.memory import Memory
from aip.shell.checks.configured import checks_of
from aip.shell.checks.judging import config_of
from aip.shell.checks.phases import Phases
from aip.shell.interop.bases import Bases
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.reports.gathering import stored_listings
from aip.shell.run.runner import RunContext, open_check
from aip.shell.store.store import Store
from aip.shell.system import files

_RUN = "run"
_FRESH_SECONDS = 3600
"""What states do not hold, such as installed packages, changes in time."""


def examine(
    context: RunContext, bases: Bases, base: StateId, state: StateId, began: float | None
) -> Objection | None:
    store, asked = context.store, VerifyOptions()
    if not config_of(store, base).verify.commands:
        return None
    checks = checks_of(store, state, base, asked)
    if checks.refused:
        how = "approve them with `aip hook install` or `aip verify HEAD` at a terminal"
        return objections.remark(f"this turn was not checked; {how}:", checks.refused)
    judge = checks.judge(context, bases, base, asked)
    judge.job = replace(judge.job, keep_going=True)
    with open_check(context, [command.argv for command in checks.commands]) as (context, stage):
        judge.sit_at(stage)
        found = _hidden(store, stage, base, state, began) if began else None
        found = found or _objection(
            context, Phases(context, stage, judge, checks.texts), base, state
        )
    if _edits_the_gate(store, base, state):
        edit = f"this turn changed the checks in {paths.CONFIG_FILE}, which counts from the next"
        return (
            replace(found, text=f"{found.text}\nAlso, {edit}") if found else objections.remark(edit)
        )
    return found


def _objection(
    context: RunContext, phases: Phases, base: StateId, state: StateId
) -> Objection | None:
    store, memory, judge = context.store, Memory(context.store.layout), phases.judge

    def key(subject: StateId) -> str:
        return f"{_RUN} {store.tree_of(subject)} {judge.directory} {judge.job}"

    own = phases.trial(Subject(state=state, bases=[base]), compiled=True)
    case, ran = judge.case(state, [own], base, []), {state: own}
    if not phases.stopper and (own.failed or further_runs.wants_base(case)):
        before = memory.get(key(base), Trial, _FRESH_SECONDS)
        if not (before and all(map(store.has, before.evidence))):
            before = ran[base] = phases.base_trial(base)
        case = judge.case(state, [own], base, [before])
    lenient = replace(case, policy=replace(judge.policy, tolerant=True))
    lenient = phases.with_reruns(state, lenient, base)
    phases.keep(phases.ruling(state, base, replace(lenient, policy=judge.policy)))
    if context.cancelled:
        raise AipError("interrupted", "the checks were cancelled")
    memory.forget(_RUN, _FRESH_SECONDS)
    for subject, trial in ran.items():
        if trial.reason in RAN_TO_THE_END:
            memory.put(key(subject), trial)
    errors = phases.stopper.errors if phases.stopper else {}
    results = phases.results(own)
    found = objections.objection_to(lenient, finding := table.judge(lenient), results, errors)
    if found and found.kind == "regression" and not errors:
        [first, *_] = objections.culprits(lenient, results)
        return replace(found, output=_excerpt(store, first.evidence, finding))
    return found


def _hidden(
    store: Store, stage: Stage, base: StateId, state: StateId, began: float
) -> Objection | None:
    deltas = store.forest.deltas(store.tree_of(base), store.tree_of(state))
    written = [
        path
        for path in objections.unseen_inputs(stage.survey.ignored, (path for path, _, _ in deltas))
        if (found := files.identity(f"{stage.source.root}/{path}")) and found.changed > began * 1e9
    ]
    return objections.hiding(written)


def _excerpt(store: Store, evidence: EvidenceId, finding: Finding) -> str:
    run = store.load(evidence, ExecutedEvidence)
    cases = (case for listing in stored_listings(store, run) for case in listing.cases)
    said = next((case.message for case in cases if case.name in finding.failing[:1]), "")
    return objections.excerpt(said, store.read(run.stdout.artifact).decode(errors="replace"))


def _edits_the_gate(store: Store, base: StateId, state: StateId) -> bool:
    before = config_of(store, base)
    try:
        after = config_of(store, state)
    except AipError:
        return True
    return (before.verify, before.judge) != (after.verify, after.judge)
