"""`verify`: does this state pass the repository's own checks?"""

import os
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import AipError, printable
from aip.core.judge import candidates, further_runs, table, verification
from aip.core.judge.case import alone, failing_everywhere, unchecked
from aip.core.judge.verification import Phase, Verification, VerifyOptions, status_of
from aip.core.model.ids import StateId
from aip.shell.checks.configured import checks_of
from aip.shell.checks.phases import Phases
from aip.shell.interop.resolver import Resolver
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import RunContext, open_check
from aip.shell.run.warden import is_runnable
from aip.shell.store.store import Store


def verify(
    context: RunContext, resolver: Resolver, reference: str, asked: VerifyOptions
) -> Verification:
    store = context.store
    if asked.baseline is not None and asked.no_baseline:
        raise AipError("usage", "a baseline cannot be both named and skipped")
    named = resolver.optional(asked.baseline)
    state = resolver.state(reference, named)
    base = candidates.unless_root(named or resolver.bases.of([state]), store.state)
    checks = checks_of(store, state, base, asked)
    if checks.refused:
        return Verification(
            status="not_run",
            reason="policy_refused",
            state=state,
            after=Phase(status="not_run", reason="policy_refused", state=state),
            refused=checks.refused,
            checks_edited=checks.edited,
        )
    judge = checks.judge(context, resolver.bases, base or state, asked)
    argvs = [command.argv for command in checks.commands]
    with ExitStack() as stack:
        try:
            context, stage = stack.enter_context(open_check(context, argvs))
        except AipError as error:
            if error.code != "interrupted":
                raise
            after = Phase(status="inconclusive", reason="cancelled", state=state)
            return Verification(status=after.status, reason=after.reason, state=state, after=after)
        for argv in argvs if asked.run else ():
            _require_program(store, stage, state, argv[0])
        judge.sit_at(stage)
        phases = Phases(context, stage, judge, checks.texts)
        found = _verified(phases, state, base, gated=bool(argvs) and not asked.no_baseline)
    return replace(found, checks_edited=checks.edited, cwd=stage.cwd or ".", no_view=stage.no_view)


def _require_program(store: Store, stage: Stage, state: StateId, program: str) -> None:
    """Looks where the runner will, with the state standing in for a place that is not yet made."""
    root, search = stage.source.root, os.environ.get("PATH", os.defpath).split(":")
    ignored = [path.removesuffix("/") for path in stage.survey.ignored]
    places = [program] if "/" in program else [os.path.join(entry, program) for entry in search]
    tree = store.tree_of(state)

    def kind(path: str) -> str | None:
        return entry.kind if (entry := store.forest.find(tree, path)) else None

    for place in places:
        path = os.path.relpath(full := os.path.join(root, stage.cwd, place), root)
        on_disk = os.path.isabs(place) or any(paths.within(path, each) for each in [*ignored, ".."])
        if on_disk and is_runnable(full):
            return
        if kind(path) in ("exec", "link") or "link" in map(kind, paths.ancestors(path)):
            return
    message = f"`run`: {printable(program)} was not found, or is not executable"
    hint = "a relative path counts from where the command runs"
    raise AipError("program-not-found", message, hint, arguments=("run",))


def _verified(phases: Phases, state: StateId, base: StateId | None, *, gated: bool) -> Verification:
    baseline, judge = None, phases.judge
    conclude = partial(Verification, state=state, base=base)
    before = [phases.base_trial(base)] if base and gated else []
    if base and before:
        baseline = phases.phase(base, before[0], table.judge(alone(before, judge.policy)))
        phases.keep()
        if reason := verification.gate(baseline):
            return conclude(status=status_of(reason), reason=reason, baseline=baseline)
    trials = [phases.trial(Subject(state=state, bases=[base] if base else []), compiled=True)]
    case, has_run = judge.case(state, trials, base, before), trials[0].evidence
    if base and not (before or phases.stopper) and has_run and further_runs.wants_base(case):
        case = judge.case(state, trials, base, [phases.base_trial(base)])
    case = phases.with_reruns(state, case, base)
    ruling = phases.ruling(state, base, case)
    after = phases.phase(state, trials[0], ruling.finding)
    return conclude(
        status=after.status,
        reason=after.reason,
        baseline=baseline,
        after=after,
        rerun=phases.rerun_phase(case),
        judgement=phases.keep(ruling).get(state),
        test_paths=case.alterations.tests,
        tests=ruling.finding.tests if base else None,
        unchecked=unchecked(case) if base and after.commands else None,
        failing_everywhere=failing_everywhere([case]) if base else (),
    )
