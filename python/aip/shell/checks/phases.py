"""Runs the repository's own checks on one state after another, and describes each such phase."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from aip.core.errors import AipError
from aip.core.judge import table
from aip.core.judge.case import Case, Trial, alone
from aip.core.judge.table import Finding
from aip.core.judge.verification import CommandResult, Phase, status_of
from aip.core.model.ids import EvidenceId, JudgementId, StateId
from aip.shell.checks import compile_gate
from aip.shell.checks.judging import Judge, Ruling
from aip.shell.checks.trials import CANCELLED, run_job
from aip.shell.places.place import Place, Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import Run, RunContext, Runner, publish


class Phases:
    """`texts` are the commands as they were written. `stopper` is why the compile gate stopped
    the state that had to be compiled."""

    def __init__(
        self, context: RunContext, stage: Stage, judge: Judge, texts: Sequence[str]
    ) -> None:
        self._context, self._stage, self.judge, self._texts = context, stage, judge, texts
        self._results: dict[EvidenceId, tuple[int, StateId, CommandResult]] = {}
        self._unkept: list[Ruling] = []
        self.stopper: compile_gate.GateFailure | None = None

    def trial(self, subject: Subject, *, compiled: bool = False) -> Trial:
        """If it must be `compiled`, no command runs unless its changed Python files do."""

        def compiles(runner: Runner[Place]) -> bool:
            if compiled:
                self.stopper = compile_gate.check(runner, next(iter(subject.bases), None))
            return not (compiled and self.stopper)

        try:
            outcome = run_job(self._context, self._stage, subject, self.judge.job, compiles)
        except AipError as error:
            if error.code != "interrupted":
                raise
            return CANCELLED
        if outcome.runs:
            return outcome.trial([self._save(n, run) for n, run in enumerate(outcome.runs)])
        if stopper := self.stopper:
            return Trial(reason=stopper.reason, evidence=(stopper.evidence,), failures={0: False})
        return Trial(reason="no_verify_commands")

    def base_trial(self, base: StateId) -> Trial:
        """What it shows is stored by the next `keep`."""
        trial = self.trial(Subject(state=base))
        self._unkept.append(self.ruling(base, None, alone([trial], self.judge.policy)))
        return trial

    def keep(self, *rulings: Ruling) -> dict[StateId, JudgementId]:
        every, self._unkept = [*self._unkept, *rulings], []
        return self.judge.keep(every)

    def with_reruns(self, state: StateId, case: Case, base: StateId | None) -> Case:
        held = self.judge.with_reruns({state: case}, base, lambda each: [*map(self.trial, each)])
        return held[state]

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

    def results(self, trial: Trial) -> Mapping[int, CommandResult]:
        """By the number of the command."""
        saved = (self._results[key] for key in trial.evidence if key in self._results)
        return {number: result for number, _, result in sorted(saved, key=lambda each: each[0])}

    def ruling(self, state: StateId, base: StateId | None, case: Case) -> Ruling:
        """A failure is a verdict only for the commands that failed."""
        finding, commands = table.judge(case), self.judge.job.commands
        results = self.results(case.trials[0]) if finding.result == "fail" else {}
        failed = [commands[number] for number, result in results.items() if result.status == "fail"]
        return Ruling(state, base, case, finding, failed)

    def phase(self, state: StateId, trial: Trial, finding: Finding) -> Phase:
        stopper = self.stopper if not self.results(trial) and trial.evidence else None
        store = self._context.store
        tree = store.tree_of(state)
        return Phase(
            status=status_of(finding.reason),
            reason=finding.reason,
            cause=finding.cause,
            state=state,
            commands=tuple(self.results(trial).values()),
            failing=finding.failing if finding.decisive is trial else (),
            excused=finding.excused,
            uncompilable=stopper.errors if stopper else {},
            gate=stopper.evidence if stopper else None,
            place=trial.place,
            unread=trial.unread,
            lacked=trial.lacked,
            edited=tuple(sorted({p for p in trial.changed if store.forest.find(tree, p)})),
        )

    def rerun_phase(self, case: Case) -> Phase | None:
        if not (case.rerun and case.rerun.evidence):
            return None
        _, state, _ = self._results[case.rerun.evidence[0]]
        own = Case(
            trials=[case.rerun],
            base=case.base,
            policy=replace(case.policy, accept_test_changes=True),
        )
        return self.phase(state, case.rerun, table.judge(own))
