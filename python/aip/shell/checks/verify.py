"""`verify`: did this state break the repository's own checks?"""

import os
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from aip.core import durations, limits, names, paths
from aip.core.errors import AipError, printable
from aip.core.judge import junit, verdicts
from aip.core.judge.verdicts import (
    STATUS_OF,
    CommandResult,
    Phase,
    Reason,
    Verification,
    VerifyOptions,
)
from aip.core.model.ids import StateId
from aip.core.model.objects import CommandSource
from aip.core.rules import config
from aip.core.rules.config import VerifyConfig
from aip.core.run import trust
from aip.core.run.command import Command
from aip.core.secrets.redaction import Redactor
from aip.shell.checks import approvals, compile_gate
from aip.shell.places.place import Place, Subject
from aip.shell.places.stage import Stage
from aip.shell.run.examination import examine
from aip.shell.run.reports import ReportPolicy, run_with_report
from aip.shell.run.runner import Run, RunContext, Runner, open_stage, publish, publish_verdicts
from aip.shell.run.warden import is_runnable
from aip.shell.store import references
from aip.shell.store.store import Store


def verify(context: RunContext, state: StateId, asked: VerifyOptions) -> Verification:
    store = context.store
    if asked.baseline is not None and asked.no_baseline:
        raise AipError("usage", "a baseline cannot be both named and skipped")
    timeout = durations.seconds(asked.timeout)
    parent = store.parent_of(state)
    baseline = parent if asked.baseline is None else references.state(store, asked.baseline)
    if baseline and not store.parent_of(baseline):
        baseline = None
    settings, edited = _settings(store, state, [baseline, parent])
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
        (text, Command(argv=argvs[text], timeout=timeout, profile="verify", source=source))
        for text in texts
        if (source := sources[text])
    ]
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
        phases = _Phases(context, stage, commands, "directly" if settings.junit else "never")
        conclude = partial(
            Verification,
            state=state,
            checks_edited=edited,
            cwd=stage.cwd or ".",
            no_view=stage.no_view,
        )
        before, tests_before = None, None
        if baseline and commands and not asked.no_baseline:
            before, tests_before = phases.run(baseline)
            if reason := verdicts.gate(before):
                return conclude(status=STATUS_OF[reason], reason=reason, baseline=before)
        after, tests = phases.run(state, gated=True, against=baseline)
    changes = None
    if tests_before is not None and after.commands:
        changes = junit.compare(tests_before, tests or {})
    return conclude(
        status=after.status, reason=after.reason, baseline=before, after=after, tests=changes
    )


def _settings(
    store: Store, state: StateId, earlier: list[StateId | None]
) -> tuple[VerifyConfig, bool]:
    """The first `[verify]` with commands among earlier states, and whether the state edits it."""

    def of(identity: StateId) -> VerifyConfig:
        content = store.read_file(store.tree_of(identity), paths.CONFIG_FILE, limits.CONFIG_BYTES)
        name = f"{paths.CONFIG_FILE} of {names.short(identity)}"
        return config.parse(content, config.Config, name).verify

    for other in earlier:
        if other and other != state and (found := of(other)).commands:
            with suppress(AipError):
                return found, of(state) != found
            return found, True
    return of(state), False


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


class _Phases(NamedTuple):
    context: RunContext
    stage: Stage
    commands: list[tuple[str, Command]]
    reports: ReportPolicy

    def run(
        self, state: StateId, *, gated: bool = False, against: StateId | None = None
    ) -> tuple[Phase, junit.Tests | None]:
        subject = Subject(state=state, bases=[against] if against else [])
        script = partial(self._script, gated=gated, against=against)
        try:
            examined = examine(self.context, self.stage, subject, script)
        except AipError as error:
            if error.code != "interrupted":
                raise
            return Phase(status="inconclusive", reason="cancelled", state=state), None
        (gate, reports), runs = examined.value, examined.runs
        results = [
            self._save(text, run) for (text, _), run in zip(self.commands, runs, strict=False)
        ]
        reason: Reason | None = gate.reason if gate else "no_verify_commands"
        if results:
            reason = verdicts.worst(results)
        if (status := STATUS_OF[reason]) in verdicts.RESULT_OF:
            publish_verdicts(self.context.store, {state: verdicts.RESULT_OF[status]})
        last = runs[-1].evidence if runs else None
        phase = Phase(
            status=status,
            reason=reason,
            state=state,
            commands=tuple(results),
            uncompilable=gate.errors if gate else {},
            gate=gate.evidence if gate else None,
            place=last.place if last else None,
            unread=last.unread if last else (),
            lacked=last.lacked if last else (),
        )
        return phase, junit.merge(reports)

    def _script(
        self, runner: Runner[Place], *, gated: bool, against: StateId | None
    ) -> tuple[compile_gate.GateFailure | None, list[junit.Tests]]:
        if gated and (gate := compile_gate.check(runner, against)):
            return gate, []
        reports = []
        for _, command in self.commands:
            if runner.runs:
                # Each command checks the state, and not what a formatter has made of it.
                runner.place.put_back(runner.runs[-1].changed)
            run, found = run_with_report(
                runner, replace(command, directory=self.stage.cwd), self.reports
            )
            reports += [] if found is None else [found]
            if run.evidence.termination == "cancelled":
                break
        return None, reports

    def _save(self, text: str, run: Run) -> CommandResult:
        evidence = run.evidence
        reason = run.reason
        return CommandResult(
            status=STATUS_OF[reason],
            reason=reason,
            command=Redactor(os.environ, enabled=evidence.redacted).text(text),
            argv=evidence.argv,
            source=evidence.source,
            exit_code=evidence.exit_code,
            duration_ms=evidence.duration_ms,
            evidence=publish(self.context.store, run),
            cause=evidence.cause or None,
            junit=next((each.artifact for each in evidence.attachments), None),
        )
