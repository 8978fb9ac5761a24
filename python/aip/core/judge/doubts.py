"""Why a command's exit code may say nothing about the state that it ran in."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from aip.core import paths
from aip.core.errors import printable
from aip.core.judge.test_paths import is_test_path
from aip.core.run.languages import language_of, leaves_output

DoubtReason = Literal[
    "change_not_read", "ignored_path_missing", "stale_output", "workspace_changed"
]

_NAMED = 3
_NOT_THERE = re.compile(
    r"no such|not found|not a (\w+ )*directory|does(n't| not) (exist|seem|contain)|no rule|ENOENT"
    r"|(cannot|can't|could not|couldn't|unable to|failed to) (find|open|read|load|change|stat)"
    r"|no module named|cannot import|missing",
    re.IGNORECASE,
)
_SELF_CONTAINED = "use a command that configures its own build, or bring data into the copy"


class Doubt(Struct, frozen=True, kw_only=True):
    reason: DoubtReason
    cause: str


class Observed(Struct, frozen=True, kw_only=True):
    """One state's run. `watched` is the source in which the state differs from its base or from the
    workspace, and `unread` the part that nothing opened. `shows_output` says that old build output
    was in sight. `lacking` are the ignored paths of the workspace that a copy did not have, and
    `deleted` the source that the state has not."""

    passed: bool
    watched: Sequence[str] = ()
    unread: Sequence[str] = ()
    shows_output: bool = False
    lacking: Sequence[str] = ()
    deleted: Sequence[str] = ()
    output: str = ""

    @property
    def misses_deleted_file(self) -> bool:
        """Such a failure has met the change, although there was nothing to read."""
        return not self.passed and any(path in self.output for path in self.deleted)


def doubt_about(run: Observed, *, allow_unread: bool) -> Doubt | None:
    if not (allow_unread or run.misses_deleted_file) and (unread := _decisive_unread(run)):
        ending = "passed" if run.passed else "failed"
        cause = f"the command {ending} without reading {listed(unread)}"
        if run.passed:
            cause += "; use one that builds and tests this source"
        elif run.lacking:
            cause += f"; the copy lacked {listed(run.lacking)}, so {_SELF_CONTAINED}"
        return Doubt(reason="change_not_read", cause=cause)
    if not run.passed and (missed := missed_paths(run.lacking, run.output)):
        cause = f"the command needs {listed(missed)}, which the copy lacked; {_SELF_CONTAINED}"
        return Doubt(reason="ignored_path_missing", cause=cause)
    return None


def _decisive_unread(run: Observed) -> Sequence[str]:
    """The first group of watched files of which the run should have read one, and read none."""
    groups = [run.watched]
    if run.passed:
        code = [path for path in run.watched if not is_test_path(path)]
        languages = sorted({each for each in map(language_of, code) if each and each.compiled})
        groups = [code]
        if run.shows_output:
            groups += [[path for path in code if language_of(path) == each] for each in languages]
    unread = set(run.unread)
    return next((group for group in groups if group and unread.issuperset(group)), ())


def missed_paths(lacking: Sequence[str], output: str) -> list[str]:
    """Those that a line of the output names, while saying that something is not there."""
    complaints = "\n".join(filter(_NOT_THERE.search, output.splitlines()))
    words = set(re.findall(r"[\w.+@-]+", complaints))
    words |= {word.rstrip(".") for word in words}

    def is_named(path: str) -> bool:
        name = paths.split(path.removesuffix("/"))[1]
        if name not in words and not (" " in name and name in complaints):
            return False
        # "build" is also a verb, so it counts only as part of a path, or set off like one.
        word = re.escape(name)
        patterns = rf"(?<![\w.-]){word}/|[/'\"`]{word}(?![\w.-])|(?<![\w.-]){word}(:|\.?$)"
        return "." in name or bool(re.search(patterns, complaints, re.MULTILINE))

    return [path for path in lacking if is_named(path)]


def disturbed(changed: Sequence[str]) -> Doubt:
    cause = (
        f"the workspace kept changing under the run ({listed(changed)}); "
        "let builds there finish, or use a fresh copy"
    )
    return Doubt(reason="workspace_changed", cause=cause)


def unconfirmed(deleted: Sequence[str]) -> Doubt:
    cause = (
        f"it deletes {listed(deleted)}, and passes only with the workspace's old build output; "
        "use a command that configures its own build"
    )
    return Doubt(reason="stale_output", cause=cause)


def listed(found: Sequence[str]) -> str:
    more = f" and {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
    return ", ".join(map(printable, found[:_NAMED])) + more


def may_rest_on_old_output(run: Observed, *, build_tracks_deletions: bool) -> bool:
    """An old object can stand in for deleted source, and an old list of inputs can ask for it."""
    if run.passed:
        return not build_tracks_deletions and any(map(leaves_output, run.deleted))
    return run.misses_deleted_file and any(map(leaves_output, run.deleted))
