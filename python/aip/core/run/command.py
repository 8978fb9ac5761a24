"""The profiles of the one runner, and what a run amounts to."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from aip.core import durations, limits
from aip.core.errors import AipError
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import (
    CommandSource,
    Inspection,
    PlaceName,
    Profile,
    Result,
    Termination,
)
from aip.core.secrets.redaction import NOTHING, Captured


class StopPolicy(NamedTuple):
    """How a command is stopped and its pipes are drained. Times are in seconds."""

    grace: float = 0
    drain: float = 0
    kill_at_exit: bool = False
    merge_streams: bool = False
    kill_over_limit: bool = False


STOP_POLICIES: Mapping[Profile, StopPolicy] = {
    "evaluate": StopPolicy(drain=2, kill_at_exit=True),
    "verify": StopPolicy(grace=5, drain=5, merge_streams=True),
    "probe": StopPolicy(drain=2, kill_at_exit=True, kill_over_limit=True),
}
ATTENDED = StopPolicy(grace=5)
"""For the program of `try`, which has the caller's terminal and leaves no evidence."""


class CopyOptions(Struct, frozen=True):
    """Where a command runs, and what is kept out of its evidence. `view`, `fresh` and `reuse` each
    choose a place. `cwd` is a directory of the workspace. With `allow_unread`, a check gives a
    verdict although the command never read the change."""

    with_paths: tuple[str, ...] = ()
    reuse: bool = False
    redirect: bool = True
    redact: bool = True
    fresh: bool = False
    view: bool = False
    cwd: str | None = None
    allow_unread: bool = False

    def __post_init__(self) -> None:
        if self.view + self.fresh + self.reuse > 1:
            raise AipError("usage", "a command runs in one place: a view, a fresh or a reused copy")


class Command(Struct, frozen=True, kw_only=True):
    argv: tuple[str, ...]
    timeout: float
    output_limit: int = 1 << 20
    profile: Profile = "evaluate"
    source: CommandSource = "cli"
    kind: str = "test"
    directory: str = ""
    stdin: bytes | None = None

    def __post_init__(self) -> None:
        checked_argv(self.argv)
        if not 0 < self.timeout <= durations.LONGEST:
            raise AipError("invalid-argument", "the timeout must be positive and finite")
        most = 2**53 - 1 if self.profile == "probe" else limits.OUTPUT_BYTES
        if not 0 < self.output_limit <= most:
            message = f"the output limit must be between 1 and {most} bytes"
            raise AipError("invalid-argument", message)
        if not self.kind.strip():
            raise AipError("invalid-argument", "the type of evidence cannot be empty")


def checked_argv(argv: Sequence[str]) -> tuple[str, ...]:
    if not argv or not argv[0]:
        raise AipError("invalid-argument", "no program was given to run")
    if any("\0" in word for word in argv):
        raise AipError("invalid-argument", "an argument cannot hold NUL")
    return tuple(argv)


def typed_command(
    argv: Sequence[str], *, timeout: float | str, output_limit: int, kind: str
) -> Command:
    return Command(
        argv=checked_argv(argv),
        timeout=durations.seconds(timeout),
        output_limit=output_limit,
        kind=kind,
    )


class ProcessResult(Struct, frozen=True, kw_only=True):
    """What became of a process. `status` is its exit code, or its signal negated. `opened` are
    the watched files that it may have opened."""

    termination: Termination
    status: int = 0
    cause: str = ""
    executable: str | None = None
    seconds: float = 0.0
    stdout: Captured = NOTHING
    stderr: Captured = NOTHING
    drained: bool = True
    opened: Sequence[str] = ()

    @property
    def exit_code(self) -> int | None:
        return self.status if self.termination == "exited" else None

    @property
    def signal(self) -> int | None:
        return -self.status if self.status < 0 else None


class Evaluation(Struct, frozen=True, kw_only=True):
    """`id` is the evidence. `directory` is the retained copy, or null if it was removed."""

    id: EvidenceId
    state: StateId
    result: Result
    termination: Termination
    exit_code: int | None
    workspace: Inspection
    directory: str | None
    cause: str | None
    duration_ms: int
    truncated: bool
    changed_paths: tuple[str, ...]
    redirected: tuple[str, ...]
    with_paths: tuple[str, ...]
    reused: bool
    place: PlaceName
    unread: tuple[str, ...]
    lacked: tuple[str, ...]


def head_and_tail(output_limit: int) -> tuple[int, int]:
    """How many bytes are kept from the start of a longer stream, and how many from its end."""
    return output_limit // 4, output_limit - output_limit // 4


def result_of(ended: ProcessResult, doubt: str) -> Result:
    """Only an exit gives a verdict, and only if nothing casts `doubt` on what was tested."""
    if ended.termination != "exited" or doubt:
        return "unknown"
    return "fail" if ended.exit_code else "pass"
