"""Why a command's exit code may say nothing about the state that it ran in."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.errors import listed
from aip.core.judge.build_files import is_manifest
from aip.core.judge.reasons import Doubt
from aip.core.judge.test_paths import is_test_path
from aip.core.run.languages import (
    builds_in_tree,
    is_compiled,
    is_header,
    language_of,
    leaves_output,
)
from aip.core.run.redirect import stem

_MAKEFILE = re.compile(r"(^|/)(GNUmakefile|[Mm]akefile|[^/]*\.mk)$")
_NOT_THERE = re.compile(
    r"no such|not found|not a (\w+ )*directory|does(n't| not) (exist|seem|contain)|no rule|ENOENT"
    r"|(cannot|can't|could not|couldn't|unable to|failed to) (find|open|read|load|change|stat)"
    r"|no module named|no \w+ target|cannot import|missing",
    re.IGNORECASE,
)
_NO_PACKAGE = (
    r"No module named '?\w+'?(\s|$)|PackageNotFoundError|DistributionNotFound"
    r"|No matching distribution"
    r"|Cannot find (module|package) '[^./]|no matching package named|failed to (download|get `)"
    r"|no required module provides|missing go\.sum entry|cannot find (module providing )?package"
    r"|Could not resolve (all )?(dependencies|files)|Could not find gem|in locally installed gems"
)
_NO_PROGRAM = (
    r"(?m): ([\w.+-]+): (?:command )?not found$|: command not found: ([\w.+-]+)$"
    r"|^(?:\S*/)?(?:g?make(?:\[\d+\])?|env): \W?([\w.+-]+)\W?: No such file"
)
_SELF_CONTAINED = "use a command that configures its own build, or bring data into the copy"


class Observed(Struct, frozen=True, kw_only=True):
    """One state's run. `watched` is the source in which the state differs from the workspace or, as
    `own` does, from its base; `unread` is the part that nothing opened, or that was `passed_over`
    for an installed copy. `shows_output` says that something built earlier was in sight. `lacking`
    are the ignored paths of the workspace that a copy did not have, `deleted` the source that the
    state has not, and `changed` all its paths that differ. `defaults` are the build files in which
    it changes that of a cached option."""

    passed: bool
    watched: Sequence[str] = ()
    own: Sequence[str] = ()
    unread: Sequence[str] = ()
    passed_over: Sequence[str] = ()
    shows_output: bool = False
    lacking: Sequence[str] = ()
    deleted: Sequence[str] = ()
    changed: Sequence[str] = ()
    defaults: Sequence[str] = ()
    output: str = ""

    @property
    def misses_deleted_file(self) -> bool:
        """Such a failure has met the change, although there was nothing to read."""
        if self.passed or not self.deleted:
            return False
        modules = set(re.findall(r"""(\w+)['"`]""", _complaints(self.output)))
        return any(path in self.output or stem(path) in modules for path in self.deleted)


def doubt_about(run: Observed, *, allow_unread: bool) -> Doubt | None:
    stood_in_for = [
        p for p in run.passed_over if p in (run.own or run.watched) or not language_of(p)
    ]
    if stood_in_for and not allow_unread:
        cause = f"the tests loaded an installed copy of {listed(stood_in_for)}; install with -e"
        return Doubt(reason="change_not_read", cause=cause)
    if not (allow_unread or run.misses_deleted_file) and (unread := _decisive_unread(run)):
        ending = "passed" if run.passed else "failed"
        cause = f"the command {ending} without reading {listed(unread)}"
        if run.passed:
            cause += "; use one that builds and tests this source"
        elif programs := sorted({"".join(each) for each in re.findall(_NO_PROGRAM, run.output)}):
            cause += f"; it could not find the program {listed(programs)}"
        elif run.lacking:
            cause += f"; the copy lacked {listed(run.lacking)}, so {_SELF_CONTAINED}"
        return Doubt(reason="change_not_read", cause=cause)
    if not run.passed and (missed := missed_paths(run.lacking, run.output)):
        cause = f"the command needs {listed(missed)}, which the copy lacked; {_SELF_CONTAINED}"
        return Doubt(reason="ignored_path_missing", cause=cause)
    manifests = [] if run.passed or run.misses_deleted_file else [*filter(is_manifest, run.changed)]
    if manifests and re.search(_NO_PACKAGE, run.output):
        cause = (
            f"it changes {listed(manifests)}, and fails for want of a package; "
            "install that in the workspace, or use a command that installs"
        )
        return Doubt(reason="dependencies_changed", cause=cause)
    return None


def _decisive_unread(run: Observed) -> Sequence[str]:
    """The first group of watched files of which the run should have read one, and read none."""
    # An unrelated edit in the workspace must not vouch for the candidate's own change.
    groups = [run.own or run.watched]
    if run.passed:
        code = [path for path in run.watched if not is_test_path(path)]
        languages = sorted({each for each in map(language_of, code) if each and each.compiled})
        groups = [sorted(set(code).intersection(run.own)) or code]
        if run.shows_output:
            groups += [[path for path in code if language_of(path) == each] for each in languages]
    unread = set(run.unread)
    return next((group for group in groups if group and unread.issuperset(group)), ())


def _complaints(output: str) -> str:
    return "\n".join(filter(_NOT_THERE.search, output.splitlines()))


def missed_paths(lacking: Sequence[str], output: str) -> list[str]:
    """Those that a line of the output names, while saying that something is not there."""
    complaints = _complaints(output)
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


def asks_for(files: Sequence[str], output: str) -> bool:
    """Whether the output says that one of them, or its module, is not there."""
    complaints = _complaints(output)
    words = set(re.findall(r"[\w-]+", complaints))
    # CMake puts the name on a line of its own.
    return bool(complaints) and any(stem(p) in words or paths.split(p)[1] in output for p in files)


def disturbed(changed: Sequence[str]) -> Doubt:
    cause = (
        f"the workspace kept changing under the run ({listed(changed)}); "
        "let builds there finish, or use a fresh copy"
    )
    return Doubt(reason="workspace_changed", cause=cause)


def to_be_built(run: Observed) -> list[str]:
    """What the run has read, and must have built if its result is to be about that."""
    read = (path for path in run.watched if path not in run.unread and not is_test_path(path))
    return list(filter(builds_in_tree, read))


def blames_any(source: Sequence[str], output: str) -> bool:
    """As a compiler does, by a file's line or its object."""
    return any(re.search(re.escape(paths.split(p)[1]) + r"(\.o|[:(]\d)", output) for p in source)


def unbuilt(source: Sequence[str]) -> Doubt:
    cause = (
        f"the command reads {listed(source)} but builds nothing, and needs the workspace's old "
        "build output; use one that builds what it tests"
    )
    return Doubt(reason="stale_output", cause=cause)


def not_rebuilt(files: Sequence[str]) -> Doubt:
    cause = (
        f"the command uses the workspace's old {listed(files)}, which may have been built before "
        "this change"
    )
    return Doubt(reason="stale_output", cause=cause)


def unconfirmed(run: Observed) -> Doubt | None:
    """For a run that could not be repeated without the old output."""
    if run.defaults:
        cause = f"it changes an option's default in {listed(run.defaults)}, and the workspace's "
        cause += "build keeps the old one"
    elif run.passed and run.deleted:
        cause = f"it deletes {listed(run.deleted)}, and passes only with the workspace's "
        cause += "old build output"
    else:
        return None
    cause += "; use a command that configures its own build"
    return Doubt(reason="stale_output", cause=cause)


def stale_suspects(run: Observed, *, build_tracks_inputs: Callable[[], bool]) -> set[str]:
    """The patterns for names in old output that could have decided the run in the state's place.
    Asking about the build looks into every ignored path, so that comes last."""
    compiled = [path for path in run.deleted if is_compiled(path) and leaves_output(path)]
    # A plain Makefile often knows nothing of headers, or of itself.
    headers = [path for path in run.own if path in run.unread and is_header(path)]
    found = {"*.o"} if headers and not build_tracks_inputs() else set()
    found.update(["CMakeCache.txt", "coredata.dat"] if run.defaults else [])
    if not run.passed:
        # An old list of inputs can ask for what is gone.
        asks = run.misses_deleted_file and compiled
        return found | ({"*"} if asks else set())
    copied = (paths.split(path)[1] for path in run.deleted if not is_compiled(path))
    found.update(re.sub(r"([*?[])", r"[\1]", name) for name in copied)
    untracked = {"*"} if compiled else set()
    untracked.update("*.o" for path in run.changed if _MAKEFILE.search(path))
    return found if not untracked or build_tracks_inputs() else found | untracked
