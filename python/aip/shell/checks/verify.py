"""`verify`: does this state pass the repository's own checks?"""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from msgspec.structs import replace

from aip.core import durations, paths
from aip.core.errors import AipError, printable
from aip.core.judge import candidates, further_runs, table, verification
from aip.core.judge.case import Case, Trial, alone, failing_everywhere, unchecked
from aip.core.judge.table import Finding
from aip.core.judge.verification import CommandResult, Phase, Verification, VerifyOptions, status_of
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import CommandSource
from aip.core.rules.config import VerifyConfig
from aip.core.run import trust
from aip.core.run.command import Command
from aip.shell.checks import approvals, compile_gate
from aip.shell.checks.judging import Asked, Judge, Ruling, config_of
from aip.shell.checks.trials import CANCELLED, run_job
from aip.shell.interop.resolver import Resolver
from aip.shell.places.place import Place, Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import Run, RunContext, Runner, open_stage, publish
from aip.shell.run.warden import is_runnable
from aip.shell.store.store import Store


def verify(
    context: RunContext, resolver: Resolver, reference: str, asked: VerifyOptions
) -> Verification:
    store = context.store
    if asked.baseline is not None and asked.no_baseline:
        raise AipError("usage", "a baseline cannot be both named and skipped")
    timeout = durations.seconds(asked.timeout)
    named = resolver.optional(asked.baseline)
    state = resolver.state(reference, named)
    base = candidates.unless_root(named or resolver.bases.of([state]), store.state)
    settings, edited = _settings(store, state, [base, store.parent_of(state)])
    texts = list(asked.run or settings.commands)
    setting = None if asked.run else f"{paths.CONFIG_FILE}: verify.commands"
    argvs = {text: trust.split(text, setting) for text in texts}
    allowlist = approvals.read_allowlist()
    sources: dict[str, CommandSource | None] = dict.fromkeys(texts, "cli")
    if not asked.run:
        mode = trust.TrustMode(ci="CI" in os.environ, trust_repo_config=asked.trust_repo_config)
        sources = approvals.authorize(context.source.root, argvs, allowlist, mode, asked.prompt)
    if refused := tuple(text for text, source in sources.items() if source is None):
        return Verification(
            status="not_run",
            reason="policy_refused",
            state=state,
            after=Phase(status="not_run", reason="policy_refused", state=state),
            refused=refused,
            checks_edited=edited,
        )
    commands = [
        Command(argv=argvs[text], timeout=timeout, profile="verify", source=source)
        for text in texts
        if (source := sources[text])
    ]
    wishes = Asked(
        junit=asked.junit,
        accept_test_changes=asked.accept_test_changes,
        known_failures=asked.known_failures,
    )
    judge = Judge(context, resolver.bases, base or state, commands, wishes)
    judge.job = replace(judge.job, reports=settings.junit and judge.job.reports)
    with ExitStack() as stack:
        try:
            stage = stack.enter_context(open_stage(context, "check", list(argvs.values())))
        except AipError as error:
            if error.code != "interrupted":
                raise
            after = Phase(status="inconclusive", reason="cancelled", state=state)
            return Verification(status=after.status, reason=after.reason, state=state, after=after)
        for text in asked.run:
            _require_program(store, stage, state, argvs[text][0])
        judge.sit_at(stage)
        phases = _Phases(context, stage, judge, texts)
        found = phases.verify(state, base, gated=bool(commands) and not asked.no_baseline)
    return replace(found, checks_edited=edited, cwd=stage.cwd or ".", no_view=stage.no_view)


def _settings(
    store: Store, state: StateId, earlier: list[StateId | None]
) -> tuple[VerifyConfig, bool]:
    """The first `[verify]` with commands among earlier states, and whether the state edits it."""
    for other in earlier:
        if other and other != state and (found := config_of(store, other).verify).commands:
            if not store.forest.find(store.tree_of(other), paths.CONFIG_FILE):
                return found, False
            with suppress(AipError):
                return found, config_of(store, state).verify != found
            return found, True
    own = config_of(store, state).verify
    # Only a base can switch reports off.
    return replace(own, junit=True), False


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


class _Phases:
    """`texts` are the commands as they were written."""

    def __init__(
        self, context: RunContext, stage: Stage, judge: Judge, texts: Sequence[str]
    ) -> None:
        self._context, self._stage, self._judge, self._texts = context, stage, judge, texts
        self._results: dict[EvidenceId, tuple[int, StateId, CommandResult]] = {}
        self._stopper: compile_gate.GateFailure | None = None

    def verify(self, state: StateId, base: StateId | None, *, gated: bool) -> Verification:
        judge, baseline = self._judge, None
        conclude = partial(Verification, state=state, base=base)
        before = [self._trial(Subject(state=base))] if base and gated else []
        if base and before:
            ruling = self._ruling(base, None, alone(before, judge.policy))
            baseline = self._phase(base, before[0], ruling.finding)
            judge.keep([ruling])
            if reason := verification.gate(baseline):
                return conclude(status=status_of(reason), reason=reason, baseline=baseline)
        trials = [self._trial(Subject(state=state, bases=[base] if base else []), compiled=True)]
        case, rulings = judge.case(state, trials, base, before), []
        if (
            base
            and not before
            and trials[0].evidence
            and not self._stopper
            and further_runs.wants_base(case)
        ):
            before = [self._trial(Subject(state=base))]
            rulings.append(self._ruling(base, None, alone(before, judge.policy)))
            case = judge.case(state, trials, base, before)
        case = judge.with_reruns({state: case}, base, lambda each: [*map(self._trial, each)])[state]
        ruling = self._ruling(state, base, case)
        after = self._phase(state, trials[0], ruling.finding)
        return conclude(
            status=after.status,
            reason=after.reason,
            baseline=baseline,
            after=after,
            rerun=self._rerun_phase(case),
            judgement=judge.keep([*rulings, ruling]).get(state),
            test_paths=case.alterations.tests,
            tests=ruling.finding.tests if base else None,
            unchecked=unchecked(case) if base and after.commands else None,
            failing_everywhere=failing_everywhere([case]) if base else (),
        )

    def _trial(self, subject: Subject, *, compiled: bool = False) -> Trial:
        """If it must be `compiled`, no command runs unless its changed Python files do."""

        def compiles(runner: Runner[Place]) -> bool:
            if compiled:
                self._stopper = compile_gate.check(runner, next(iter(subject.bases), None))
            return not (compiled and self._stopper)

        try:
            outcome = run_job(self._context, self._stage, subject, self._judge.job, compiles)
        except AipError as error:
            if error.code != "interrupted":
                raise
            return CANCELLED
        if outcome.runs:
            return outcome.trial([self._save(n, run) for n, run in enumerate(outcome.runs)])
        if stopper := self._stopper:
            return Trial(reason=stopper.reason, evidence=(stopper.evidence,), failed=True)
        return Trial(reason="no_verify_commands")

    def _save(self, number: int, run: Run) -> EvidenceId:
        evidence, identity = run.evidence, publish(self._context.store, run)
        result = CommandResult(
            status=status_of(run.reason),
            reason=run.reason,
            command=self._stage.redactor().text(self._texts[number]),
            argv=evidence.argv,
            source=evidence.source,
            exit_code=evidence.exit_code,
            duration_ms=evidence.duration_ms,
            evidence=identity,
            cause=evidence.cause or None,
            junit=next((each.artifact for each in evidence.attachments), None),
        )
        self._results[identity] = number, evidence.state, result
        return identity

    def _commands(self, trial: Trial) -> Mapping[int, CommandResult]:
        saved = (self._results[key] for key in trial.evidence if key in self._results)
        return {number: result for number, _, result in sorted(saved, key=lambda each: each[0])}

    def _ruling(self, state: StateId, base: StateId | None, case: Case) -> Ruling:
        """A failure is a verdict only for the commands that failed."""
        finding, commands = table.judge(case), self._judge.job.commands
        results = self._commands(case.trials[0]) if finding.result == "fail" else {}
        failed = [commands[number] for number, result in results.items() if result.status == "fail"]
        return Ruling(state, base, case, finding, failed)

    def _phase(self, state: StateId, trial: Trial, finding: Finding) -> Phase:
        stopper = self._stopper if not self._commands(trial) and trial.evidence else None
        return Phase(
            status=status_of(finding.reason),
            reason=finding.reason,
            cause=finding.cause,
            state=state,
            commands=tuple(self._commands(trial).values()),
            failing=finding.failing if finding.decisive is trial else (),
            excused=finding.excused,
            uncompilable=stopper.errors if stopper else {},
            gate=stopper.evidence if stopper else None,
            place=trial.place,
            unread=trial.unread,
            lacked=trial.lacked,
        )

    def _rerun_phase(self, case: Case) -> Phase | None:
        if not (case.rerun and case.rerun.evidence):
            return None
        _, state, _ = self._results[case.rerun.evidence[0]]
        own = Case(
            trials=[case.rerun],
            base=case.base,
            policy=replace(case.policy, accept_test_changes=True),
        )
        return self._phase(state, case.rerun, table.judge(own))
