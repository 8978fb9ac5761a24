"""The profiles of the one runner, and what a run amounts to."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from aip.core import durations, limits
from aip.core.errors import AipError
from aip.core.model.objects import Inspection, Profile, Result, Source, Termination
from aip.core.secrets.redaction import Captured


class Manner(NamedTuple):
    """How a profile stops its process group and drains its pipes, in seconds."""

    grace: float
    drain: float
    kill_at_exit: bool
    merge_streams: bool
    kill_over_limit: bool


MANNERS: dict[Profile, Manner] = {
    "evaluate": Manner(0, 2, kill_at_exit=True, merge_streams=False, kill_over_limit=False),
    "verify": Manner(5, 5, kill_at_exit=False, merge_streams=True, kill_over_limit=False),
    "probe": Manner(0, 2, kill_at_exit=True, merge_streams=False, kill_over_limit=True),
}


class CopyOptions(Struct, frozen=True):
    """How a copy is prepared for a command, and what is kept out of its evidence."""

    with_paths: tuple[str, ...] = ()
    reuse: bool = False
    redirect: bool = True
    redact: bool = True


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    timeout: float
    output_limit: int = 1 << 20
    profile: Profile = "evaluate"
    source: Source = "cli"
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
    argv: Sequence[str], timeout: float | str, output_limit: int, kind: str
) -> Command:
    return Command(checked_argv(argv), durations.seconds(timeout), output_limit, kind=kind)


class Outcome(NamedTuple):
    """What became of a process."""

    termination: Termination
    exit_code: int | None = None
    signal: int | None = None
    cause: str = ""
    seconds: float = 0.0
    stdout: Captured = Captured(b"", b"", 0)
    stderr: Captured = Captured(b"", b"", 0)
    drained: bool = True


class Evaluation(Struct, frozen=True):
    """`id` is the evidence. `directory` is the retained copy, or null if it was removed."""

    id: str
    state: str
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


def result_of(outcome: Outcome, doubt: str) -> Result:
    """Only an exit gives a verdict, and only if nothing casts `doubt` on what was tested."""
    if outcome.termination != "exited" or doubt:
        return "unknown"
    return "fail" if outcome.exit_code else "pass"
