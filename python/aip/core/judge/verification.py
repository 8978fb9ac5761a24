"""The statuses of `verify`, how they combine, and result types that refuse impossible shapes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from aip.core.judge.reasons import Reason, result_of
from aip.core.judge.test_changes import TestChanges
from aip.core.model.ids import ArtifactId, EvidenceId, JudgementId, StateId
from aip.core.model.objects import CommandSource, PlaceName

VerifyStatus = Literal["fail", "inconclusive", "not_run", "pass"]
_NOT_RUN = ("no_verify_commands", "policy_refused", "dry_run", "no_changes_to_verify")


def status_of(reason: Reason | None) -> VerifyStatus:
    result = result_of(reason)
    return "not_run" if reason in _NOT_RUN else "inconclusive" if result == "unknown" else result


class VerifyOptions(Struct, frozen=True, kw_only=True):
    """`run` replaces the repository's commands. `prompt` is asked about each command that nothing
    else admits; without one, or when CI is set, such a command is refused. The last three are as
    in `Repository.compare`."""

    run: tuple[str, ...] = ()
    baseline: str | None = None
    no_baseline: bool = False
    trust_repo_config: bool = False
    prompt: Callable[[str], bool] | None = None
    timeout: float | str = "10m"
    junit: tuple[str, ...] = ()
    accept_test_changes: bool = False
    known_failures: tuple[str, ...] = ()


class _Verdict(Struct, frozen=True, kw_only=True):
    status: VerifyStatus
    reason: Reason | None

    def __post_init__(self) -> None:
        _require(status_of(self.reason) == self.status, f"{self.status} because of {self.reason}")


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
    """One state's run, and what the judge made of it. `uncompilable` maps paths to errors, and
    `gate` is the evidence of a compile gate that stopped the phase. `failing` and `excused` are
    tests. `unread` is changed source that no command read, and `lacked` the ignored paths that a
    copy did not have. `edited` are the state's files that the commands changed where they ran."""

    state: StateId
    cause: str | None = None
    commands: tuple[CommandResult, ...] = ()
    failing: Sequence[str] = ()
    excused: Sequence[str] = ()
    uncompilable: Mapping[str, str] = {}
    gate: EvidenceId | None = None
    directory: str | None = None
    place: PlaceName | None = None
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        gated = self.reason == "changed_file_does_not_compile"
        _require(gated == bool(self.uncompilable), "a compile failure without its files")
        if self.commands:
            # The judge may doubt a pass, but only known failures can make one.
            own = worst([command.reason for command in self.commands])
            is_judged = own is None or (own == "command_failed" and bool(self.excused))
            agrees = self.reason == own or (is_judged and self.status != "fail")
            _require(agrees, "a phase that its commands contradict")
        else:
            _require(
                self.reason not in (None, "command_failed"), f"a {self.status} over no command"
            )


class Verification(_Verdict, frozen=True, kw_only=True):
    """`refused` names commands that the policy refused. `checks_edited` says that the state edits
    `[verify]`, which was read from before it. `base` is what it was held to, also where that had
    not to pass as a `baseline`. `rerun` is the state with the base's tests. `no_view` says why a
    copy stood in for a view. The rest is as in a row of a comparison."""

    state: StateId
    base: StateId | None = None
    baseline: Phase | None = None
    after: Phase | None = None
    rerun: Phase | None = None
    judgement: JudgementId | None = None
    test_paths: Sequence[str] = ()
    tests: TestChanges | None = None
    unchecked: str | None = None
    failing_everywhere: Sequence[str] = ()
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


def worst(reasons: Sequence[Reason | None]) -> Reason | None:
    """The first of those with the worst result."""
    return min(reasons, key=lambda reason: ("fail", "unknown", "pass").index(result_of(reason)))


def gate(baseline: Phase) -> Reason | None:
    """Why the candidate's commands must not run, if they must not. What a baseline that passes
    left unread is no reason: the candidate has a read check of its own."""
    if baseline.reason == "change_not_read" and all(c.exit_code == 0 for c in baseline.commands):
        return None
    has_failed = baseline.status == "fail" or baseline.reason == "report_failed"
    return "baseline_failed" if has_failed else baseline.reason
