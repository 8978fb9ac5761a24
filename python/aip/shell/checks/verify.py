"""`verify`: did this state break the repository's own checks?"""

import os
from contextlib import suppress
from typing import NamedTuple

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
from aip.shell.run import process
from aip.shell.run.reports import ReportPolicy, run_with_report
from aip.shell.run.runner import Run, RunContext, Runner, open_runner, publish, publish_verdicts
from aip.shell.store import references
from aip.shell.store.store import Store
from aip.shell.workspace.settings import read_settings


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
    phases = _Phases(context, commands, reports="directly" if settings.junit else "never")
    for text in asked.run:
        _require_program(context, state, argvs[text][0])
    before, tests_before = None, None
    if baseline and commands and not asked.no_baseline:
        before, tests_before = phases.run(baseline)
        if reason := verdicts.gate(before):
            return Verification(
                status=STATUS_OF[reason],
                reason=reason,
                state=state,
                baseline=before,
                checks_edited=edited,
            )
    after, tests = phases.run(state, gated=True, against=baseline)
    changes = None
    if tests_before is not None and after.commands:
        changes = junit.compare(tests_before, tests or {})
    return Verification(
        status=after.status,
        reason=after.reason,
        state=state,
        baseline=before,
        after=after,
        tests=changes,
        checks_edited=edited,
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


def _require_program(context: RunContext, state: StateId, program: str) -> None:
    """Looks where the runner will, with the state standing in for the copy that is not yet made."""
    store, root = context.store, context.source.root
    search = os.environ.get("PATH", os.defpath).split(":")
    brought = (*context.options.with_paths, *read_settings(root).config.run.with_paths)
    places = [program] if "/" in program else [os.path.join(entry, program) for entry in search]
    tree = store.tree_of(state)

    def kind(path: str) -> str | None:
        return entry.kind if (entry := store.forest.find(tree, path)) else None

    for place in places:
        path = os.path.relpath(os.path.join(root, place), root)
        on_disk = os.path.isabs(place) or any(paths.within(path, each) for each in brought)
        if on_disk and process.is_runnable(os.path.join(root, place)):
            return
        if kind(path) in ("exec", "link") or "link" in map(kind, paths.ancestors(path)):
            return
    message = f"`run`: {printable(program)} was not found, or is not executable"
    hint = "a relative path counts from the state's root"
    raise AipError("program-not-found", message, hint, arguments=("run",))


class _Phases(NamedTuple):
    context: RunContext
    commands: list[tuple[str, Command]]
    reports: ReportPolicy

    def run(
        self, state: StateId, *, gated: bool = False, against: StateId | None = None
    ) -> tuple[Phase, junit.Tests | None]:
        try:
            with open_runner(self.context, state) as runner:
                return self._run_in(runner, gated, against)
        except AipError as error:
            if error.code != "interrupted":
                raise
            return Phase(status="inconclusive", reason="cancelled", state=state), None

    def _run_in(
        self, runner: Runner, gated: bool, against: StateId | None
    ) -> tuple[Phase, junit.Tests | None]:
        gate = compile_gate.check(runner, against) if gated else None
        reason: Reason | None = gate.reason if gate else "no_verify_commands"
        results: list[CommandResult] = []
        reports: list[junit.Tests] = []
        if not gate:
            for text, command in self.commands:
                run, found = run_with_report(runner, command, self.reports)
                if found is not None:
                    reports.append(found)
                results.append(self._save(text, run))
                reason = verdicts.worst(results)
                if run.evidence.termination == "cancelled":
                    break
        status, copy = STATUS_OF[reason], runner.copy
        if status in verdicts.RESULT_OF:
            publish_verdicts(copy.store, {copy.state: verdicts.RESULT_OF[status]})
        if status in ("pass", "not_run") and not copy.home.pooled:
            copy.discard()
        phase = Phase(
            status=status,
            reason=reason,
            state=copy.state,
            commands=tuple(results),
            uncompilable=gate.errors if gate else {},
            gate=gate.evidence if gate else None,
            directory=copy.directory,
        )
        return phase, junit.merge(reports)

    def _save(self, text: str, run: Run) -> CommandResult:
        evidence = run.evidence
        reason = verdicts.reason_of(evidence.termination, evidence.exit_code, run.wrong_code)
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
