"""One Git checkout, and what it ignores. Paths count from AIP's root, and are marked."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property

from msgspec import Struct

from aip.core import paths
from aip.core.rules import git_index
from aip.core.rules.git_index import GitIndex, IndexFacts
from aip.shell.git import program
from aip.shell.system.git_directories import common_directory, git_directory
from aip.shell.system.removal import remove_tree

_MANY = 1000
"""Of more names than this, most are likely to be tracked, which is quicker to find out."""
_SETTINGS = r"^(include(if\..*)?\.path|core\.excludesfile)$"


class Match(Struct, frozen=True, kw_only=True):
    """The pattern that ignores a path. All are None if something else hides it from Git."""

    source: str | None = None
    line: int | None = None
    pattern: str | None = None


class Elsewhere(Struct, frozen=True, kw_only=True):
    """Takes the `.gitignore` files from a copy or a state. `read` gives the bytes at a path, if
    there are any. `scratch` is a private directory."""

    read: Callable[[str], bytes | None]
    scratch: str
    uses_index: bool


class _Setting(Struct, frozen=True, kw_only=True):
    origin: str | None
    key: str
    path: str


class Checkout:
    """`directory` is where its top lies below AIP's root. If it lies above, that is empty.
    `stack` ends any process that this starts."""

    def __init__(
        self, root: str, top: str, git: str, elsewhere: Elsewhere | None, stack: ExitStack
    ) -> None:
        self._root = root
        self.top, self.git, self.index_file = top, git, f"{git}/index"
        is_above = len(top) < len(root)
        self.directory = top[len(root) :].lstrip("/")
        # The way from the top down to the root, and from the root down to the top.
        self._way = os.path.relpath(root, top) + "/" if is_above else ""
        self._start = paths.join(self.directory, "")
        self._elsewhere, self._stack = elsewhere, stack
        self._uses_index = elsewhere is None or elsewhere.uses_index
        self._mirrored: set[str] = set()
        self.known_facts: IndexFacts | None = None
        """Set by a caller who knows that the index is as it was, to save reading it."""

    @cached_property
    def index(self) -> GitIndex:
        listing = self._list("-t", "--stage")
        return git_index.parse(listing, strip=self._way, add=self._start)

    @property
    def ignores_root(self) -> bool:
        return self.matches_root and not self.index.tracked

    @cached_property
    def matches_root(self) -> bool:
        if not self._way:
            return False
        with closing(program.Matcher(self.top, self.top)) as matcher:
            [(_, _, pattern)] = matcher.match([self._way.removesuffix("/")])
        return _excludes(pattern)

    def ignored(self, names: Sequence[str]) -> dict[str, Match]:
        """Those that `git ls-files --cached --others --exclude-standard` would show nothing of."""
        if not self._uses_index:
            return self.matches(names)
        facts = self.known_facts or self.index.facts
        if len(names) > _MANY or "index" in vars(self):
            names = self._untracked(names)
        # A submodule that is checked out has a `Checkout` of its own, so these are not.
        absent = tuple(path + "/" for path in facts.submodules)
        found = {name: Match() for name in names if name.removesuffix("/").startswith(absent)}
        blind = () if self._elsewhere else tuple(paths.join(path, "") for path in facts.blind)
        unseen = {name for name in names if name.removesuffix("/").startswith(blind)}
        # Git lists no directory but another checkout, so the others there are all entered.
        listable = {n for n in unseen if n[-1] != "/" or git_directory(f"{self._root}/{n}")}
        if listable:
            found |= dict.fromkeys(listable - self._others, Match())
        found |= self.matches([name for name in names if name not in unseen])
        return {name: found[name] for name in self._untracked(list(found))}

    def matches(self, names: Sequence[str]) -> dict[str, Match]:
        """Those that a pattern excludes, tracked or not."""
        if not names:
            return {}
        local = [self._way + name[len(self._start) :] for name in names]
        if self._elsewhere:
            self._mirror(local, self._elsewhere)
        # Git sees for itself what is a directory. One that does not exist keeps its mark.
        asked = [
            name[:-1]
            if name[-1] == "/" and os.path.lexists(f"{self._work_tree}/{name[:-1]}")
            else name
            for name in local
        ]
        answers = zip(names, self._matcher.match(asked), strict=True)
        return {
            name: Match(source=self._shown(source), line=int(line), pattern=pattern)
            for name, (source, line, pattern) in answers
            if _excludes(pattern)
        }

    def rule_files(self) -> list[str]:
        """Every file that decides what is ignored, there or not, but for those below AIP's root."""
        common, environ = common_directory(self.git), os.environ
        home = environ.get("HOME", "")
        user = os.path.join(environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "git")
        found = [f"{common}/info/exclude", f"{common}/config", f"{self.git}/config.worktree"]
        found += [f"{user}/ignore", f"{user}/config", f"{home}/.gitconfig", "/etc/gitconfig"]
        found += [environ.get("GIT_CONFIG_GLOBAL", ""), environ.get("GIT_CONFIG_SYSTEM", "")]
        found += [
            os.path.join(os.path.dirname(entry), "etc/gitconfig")
            for entry in os.get_exec_path()
            if os.path.exists(f"{entry}/git")
        ]
        for setting in self._settings:
            found += [setting.origin or "", setting.path]
            if setting.key.startswith("includeif.onbranch:"):
                found.append(f"{self.git}/HEAD")
        found += [paths.join(above, paths.GIT_RULES_FILE) for above in self._above_root()]
        if self.matches_root:
            found.append(self.index_file)
        return sorted({os.path.join(self.top, path) for path in found if path})

    def _list(self, *options: str) -> str:
        only = ["--", f":(literal){self._way}"] if self._way else []
        return program.ask(self.top, "ls-files", "-z", *options, *only)

    def _above_root(self) -> list[str]:
        return ["", *paths.ancestors(self._way)[:-1]] if self._way else []

    def _untracked(self, names: Sequence[str]) -> list[str]:
        tracked = self.index.tracked if names else frozenset()
        return [name for name in names if name not in tracked]

    @cached_property
    def _others(self) -> set[str]:
        listing = self._list("--others", "--exclude-standard")
        return {self._start + path[len(self._way) :] for path in listing.split("\0")[:-1]}

    @cached_property
    def _settings(self) -> list[_Setting]:
        options = ("--show-origin", "--type=path", "-z", "--get-regexp", _SETTINGS)
        fields = iter(
            program.ask(self.top, "config", *options, may_find_nothing=True).split("\0")[:-1]
        )
        settings = []
        for where, setting in zip(fields, fields, strict=True):
            key, _, path = setting.partition("\n")
            origin = where.removeprefix("file:") if where.startswith("file:") else None
            if key.startswith("include"):
                path = os.path.join(os.path.dirname(origin or ""), path)
            settings.append(_Setting(origin=origin, key=key, path=path))
        return settings

    @cached_property
    def _work_tree(self) -> str:
        """For rules from elsewhere, a directory that holds only their files and directories."""
        if self._elsewhere is None:
            return self.top
        path = f"{self._elsewhere.scratch}/rules-{os.urandom(4).hex()}"
        os.mkdir(path, 0o700)
        self._stack.callback(_discard, path)
        return path

    @cached_property
    def _matcher(self) -> program.Matcher:
        settings = []
        for setting in self._settings if self._elsewhere else []:
            if setting.key == "core.excludesfile":
                # A relative path would count from the stand-in.
                path = setting.path and os.path.join(self.top, setting.path)
                settings += ["-c", f"core.excludesFile={path}"]
        matcher = program.Matcher(self.top, self._work_tree, settings)
        return self._stack.enter_context(closing(matcher))

    def _mirror(self, local: Sequence[str], elsewhere: Elsewhere) -> None:
        wanted = {above for name in local for above in ["", *paths.ancestors(name)]}
        outer = self._above_root()
        for directory in sorted(wanted - self._mirrored):
            path = paths.join(directory, paths.GIT_RULES_FILE)
            if directory in outer:
                content = read_rules(f"{self.top}/{path}")
            else:
                content = elsewhere.read(self._start + path[len(self._way) :])
            try:
                os.makedirs(_raw(f"{self._work_tree}/{directory}"), exist_ok=True)
                if content:
                    with open(_raw(f"{self._work_tree}/{path}"), "wb") as file:
                        file.write(content)
            except OSError as cause:
                # Git cannot read rules at such a depth either.
                if cause.errno != errno.ENAMETOOLONG:
                    raise
        self._mirrored |= wanted

    def _shown(self, source: str) -> str:
        if os.path.isabs(source):
            return source
        return os.path.relpath(f"{self.top}/{source}", self._root)


def read_rules(path: str) -> bytes | None:
    """Git follows no link to a `.gitignore`."""
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read()


def _excludes(pattern: str) -> bool:
    return pattern != "" and not pattern.startswith("!")


def _raw(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def _discard(path: str) -> None:
    with suppress(OSError):
        remove_tree(path)
