"""The statuses of `verify`, how they combine, and result types that refuse impossible shapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from aip.core.judge.junit import TestChanges
from aip.core.model.ids import ArtifactId, EvidenceId, StateId
from aip.core.model.objects import CommandSource, PlaceName, Result, Termination

VerifyStatus = Literal["fail", "inconclusive", "not_run", "pass"]
Reason = Literal[
    "command_failed",
    "changed_file_does_not_compile",
    "timeout",
    "command_not_executable",
    "baseline_failed",
    "cancelled",
    "wrong_code",
    "change_not_read",
    "ignored_path_missing",
    "stale_output",
    "workspace_changed",
    "no_verify_commands",
    "policy_refused",
    "dry_run",
    "no_changes_to_verify",
]

STATUS_OF: Mapping[Reason | None, VerifyStatus] = {
    "command_failed": "fail",
    "changed_file_does_not_compile": "fail",
    "timeout": "inconclusive",
    "command_not_executable": "inconclusive",
    "baseline_failed": "inconclusive",
    "cancelled": "inconclusive",
    "wrong_code": "inconclusive",
    "change_not_read": "inconclusive",
    "ignored_path_missing": "inconclusive",
    "stale_output": "inconclusive",
    "workspace_changed": "inconclusive",
    "no_verify_commands": "not_run",
    "policy_refused": "not_run",
    "dry_run": "not_run",
    "no_changes_to_verify": "not_run",
    None: "pass",
}
RESULT_OF: Mapping[VerifyStatus, Result] = {
    "pass": "pass",
    "fail": "fail",
    "inconclusive": "unknown",
}
_WORST_FIRST: tuple[VerifyStatus, ...] = ("fail", "inconclusive", "not_run", "pass")
STOPPED: Mapping[Termination, Reason] = {
    "timeout": "timeout",
    "cancelled": "cancelled",
    "start-failed": "command_not_executable",
    "capture-error": "command_not_executable",
}


class VerifyOptions(Struct, frozen=True, kw_only=True):
    """`run` replaces the repository's commands. `prompt` is asked about each command that nothing
    else admits; without one, or when CI is set, such a command is refused."""

    run: tuple[str, ...] = ()
    baseline: str | None = None
    no_baseline: bool = False
    trust_repo_config: bool = False
    prompt: Callable[[str], bool] | None = None
    timeout: float | str = "10m"


class _Verdict(Struct, frozen=True, kw_only=True):
    status: VerifyStatus
    reason: Reason | None

    def __post_init__(self) -> None:
        _require(STATUS_OF[self.reason] == self.status, f"{self.status} because of {self.reason}")


class CommandResult(_Verdict, frozen=True, kw_only=True):
    command: str
    argv: tuple[str, ...]
    source: CommandSource
    exit_code: int | None
    duration_ms: int
    evidence: EvidenceId
    cause: str | None = None
    junit: ArtifactId | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.status != "pass" or self.exit_code == 0, "a pass without exit code 0")
        _require(self.status != "not_run", "the result of a command that did not run")


class Phase(_Verdict, frozen=True, kw_only=True):
    """One state's run. `uncompilable` maps paths to errors, `gate` is the evidence of a compile
    gate that stopped the phase. `unread` is changed source that no command read, and `lacked` the
    ignored paths that a copy did not have."""

    state: StateId
    commands: tuple[CommandResult, ...] = ()
    uncompilable: Mapping[str, str] = {}
    gate: EvidenceId | None = None
    directory: str | None = None
    place: PlaceName | None = None
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        gated = self.reason == "changed_file_does_not_compile"
        _require(gated == bool(self.uncompilable), "a compile failure without its files")
        if self.commands:
            _require(self.reason == worst(self.commands), "a phase that its commands contradict")
        else:
            _require(
                self.reason not in (None, "command_failed"), f"a {self.status} over no command"
            )


class Verification(_Verdict, frozen=True, kw_only=True):
    """`refused` names commands that the policy refused. `checks_edited` says that the state edits
    `[verify]`, which was read from before it. `no_view` says why a copy stood in for a view."""

    state: StateId
    baseline: Phase | None = None
    after: Phase | None = None
    tests: TestChanges | None = None
    refused: tuple[str, ...] = ()
    checks_edited: bool = False
    cwd: str = "."
    no_view: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(
            bool(self.refused) == (self.reason == "policy_refused"), "a refusal names commands"
        )
        if self.baseline and gate(self.baseline):
            _require(
                not self.after and self.reason == gate(self.baseline), "a run past the baseline"
            )
        elif self.after:
            _require(self.reason == self.after.reason, "a result that its phase contradicts")
        else:
            _require(
                self.status == "not_run" and not self.baseline, f"a {self.status} over no phase"
            )


def _require(condition: bool, shape: str) -> None:
    if not condition:
        raise ValueError(f"impossible result: {shape}")


def reason_of(
    termination: Termination, exit_code: int | None, doubt: Reason | None
) -> Reason | None:
    if termination in STOPPED:
        return STOPPED[termination]
    return doubt or (None if exit_code == 0 else "command_failed")


def worst(commands: Sequence[CommandResult]) -> Reason | None:
    """The reason of the first command that has the worst status."""
    return min(commands, key=lambda command: _WORST_FIRST.index(command.status)).reason


def gate(baseline: Phase) -> Reason | None:
    """Why the candidate's commands must not run, if they must not. What a baseline that passes
    left unread is no reason: the candidate has a read check of its own."""
    if baseline.reason == "change_not_read" and all(c.exit_code == 0 for c in baseline.commands):
        return None
    return "baseline_failed" if baseline.status == "fail" else baseline.reason
