"""`verify`: did this state break the repository's own checks?"""

import os
from contextlib import suppress
from typing import NamedTuple

from aip.core import durations, limits, names, paths
from aip.core.errors import AipError, Code, printable
from aip.core.judge import junit, verdicts
from aip.core.judge.verdicts import (
    STATUS_OF,
    CommandResult,
    Phase,
    Reason,
    Verification,
    VerifyOptions,
)
from aip.core.model.objects import Source
from aip.core.rules import config
from aip.core.rules.config import VerifyConfig
from aip.core.run import trust
from aip.core.run.command import Command, CopyOptions
from aip.core.secrets.redaction import Redactor
from aip.shell.checks import approvals, compile_gate
from aip.shell.run import process
from aip.shell.run.reports import Wanted, run_with_report
from aip.shell.run.runner import Run, Runner, open_runner, publish
from aip.shell.store.store import Store
from aip.shell.system.progress import Cancel
from aip.shell.workspace.workspace import Workspace, read_settings


def verify(
    store: Store,
    workspace: Workspace,
    state: str,
    asked: VerifyOptions,
    options: CopyOptions,
    cancel: Cancel | None,
) -> Verification:
    if asked.baseline is not None and asked.no_baseline:
        raise AipError("usage", "a baseline cannot be both named and skipped")
    timeout = durations.seconds(asked.timeout)
    parent = store.parent_of(state)
    baseline = parent if asked.baseline is None else store.resolve(asked.baseline)
    if baseline and not store.parent_of(baseline):
        baseline = None
    settings, edited = _settings(store, state, [baseline, parent])
    texts = list(asked.run or settings.commands)
    origin = "--run" if asked.run else f"{paths.CONFIG_FILE}: verify.commands"
    code: Code = "invalid-argument" if asked.run else "invalid-config"
    argvs = {text: trust.split(text, origin, code) for text in texts}
    allowlist = approvals.read_allowlist()
    sources: dict[str, Source | None] = dict.fromkeys(texts, "cli")
    if not asked.run:
        mode = trust.Mode("CI" in os.environ, asked.trust_repo_config)
        sources = approvals.authorize(workspace.root, argvs, allowlist, mode, asked.prompt)
    if refused := tuple(text for text, source in sources.items() if source is None):
        after = Phase("not_run", "policy_refused", state)
        return Verification("not_run", "policy_refused", state, None, after, None, refused, edited)
    commands = [
        (text, Command(argvs[text], timeout, profile="verify", source=source))
        for text in texts
        if (source := sources[text])
    ]
    phases = _Phases(
        store, workspace, options, cancel, commands, "directly" if settings.junit else "never"
    )
    for text in asked.run:
        _require_program(store, state, argvs[text][0], options, workspace)
    before, tests_before = None, None
    if baseline and commands and not asked.no_baseline:
        before, tests_before = phases.run(baseline)
        if reason := verdicts.gate(before):
            return Verification(STATUS_OF[reason], reason, state, before, checks_edited=edited)
    after, tests = phases.run(state, gated=True, against=baseline)
    changes = (
        junit.compare(tests_before, tests or {})
        if tests_before is not None and after.commands
        else None
    )
    return Verification(after.status, after.reason, state, before, after, changes, (), edited)


def _settings(store: Store, state: str, earlier: list[str | None]) -> tuple[VerifyConfig, bool]:
    """The first `[verify]` with commands among earlier states, and whether the state edits it."""

    def of(identity: str) -> VerifyConfig:
        content = store.read_file(store.tree_of(identity), paths.CONFIG_FILE, limits.CONFIG_BYTES)
        name = f"{paths.CONFIG_FILE} of {names.short(identity)}"
        return config.parse(content, config.Config, name).verify

    for other in earlier:
        if other and other != state and (found := of(other)).commands:
            with suppress(AipError):
                return found, of(state) != found
            return found, True
    return of(state), False


def _require_program(
    store: Store, state: str, program: str, options: CopyOptions, workspace: Workspace
) -> None:
    """Looks where the runner will, with the state standing in for the copy that is not yet made."""
    search = os.environ.get("PATH", os.defpath).split(":")
    brought = (*options.with_paths, *read_settings(workspace.root).config.run.with_paths)
    places = [program] if "/" in program else [os.path.join(entry, program) for entry in search]
    tree = store.tree_of(state)

    def kind(path: str) -> str | None:
        return entry.kind if (entry := store.forest.find(tree, path)) else None

    for place in places:
        path = os.path.relpath(os.path.join(workspace.root, place), workspace.root)
        on_disk = os.path.isabs(place) or any(paths.within(path, each) for each in brought)
        if on_disk and process.is_runnable(os.path.join(workspace.root, place)):
            return
        if kind(path) in ("exec", "link") or "link" in map(kind, paths.ancestors(path)):
            return
    message = f"--run: {printable(program)} was not found, or is not executable"
    raise AipError("program-not-found", message, "a relative path counts from the state's root")


class _Phases(NamedTuple):
    store: Store
    workspace: Workspace
    options: CopyOptions
    cancel: Cancel | None
    commands: list[tuple[str, Command]]
    reports: Wanted

    def run(
        self, state: str, *, gated: bool = False, against: str | None = None
    ) -> tuple[Phase, junit.Tests | None]:
        try:
            with open_runner(
                self.store, self.workspace, state, self.options, self.cancel
            ) as runner:
                return self._run_in(runner, gated, against)
        except AipError as error:
            if error.code != "interrupted":
                raise
            return Phase("inconclusive", "cancelled", state), None

    def _run_in(
        self, runner: Runner, gated: bool, against: str | None
    ) -> tuple[Phase, junit.Tests | None]:
        gate = compile_gate.check(runner, against) if gated else None
        reason: Reason | None = gate.reason if gate else "no_verify_commands"
        results: list[CommandResult] = []
        reports: list[junit.Tests] = []
        if not gate:
            for text, command in self.commands:
                run, found = run_with_report(runner, command, self.reports)
                reports += [] if found is None else [found]
                results.append(self._save(text, run))
                reason = verdicts.worst(results)
                if run.evidence.termination == "cancelled":
                    break
        status = STATUS_OF[reason]
        if status in verdicts.RESULT_OF:
            publish(self.store, [], {runner.state: verdicts.RESULT_OF[status]})
        if status in ("pass", "not_run") and not runner.home.pooled:
            runner.discard()
        uncompilable, evidence = (gate.errors, gate.evidence) if gate else ({}, None)
        phase = Phase(
            status, reason, runner.state, tuple(results), uncompilable, evidence, runner.directory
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
            evidence=publish(self.store, [run], {})[0],
            cause=evidence.cause or None,
            junit=next((each.artifact for each in evidence.attachments), None),
        )
