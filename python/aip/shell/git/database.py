"""A Git repository's commits, trees and settings. Paths count from its checkout's top."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property

from aip.core.git import entries
from aip.core.git.entries import KINDS, GitChanges, GitEntry, Listing
from aip.shell.git import program

BLOBS = "--batch=%(objectsize)"
_MOST_ARGUMENTS = 500
_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")


class Database:
    """Serves one command."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.commit, self.changes = cache(self._commit), cache(self._changes)
        self.merge_base = cache(self._merge_base)
        self._entries: dict[str, dict[str, GitEntry | None]] = {}

    def ask(self, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> str:
        return program.ask(self.top, *arguments, stdin=stdin, may_find_nothing=may_find_nothing)

    @cached_property
    def directory(self) -> str:
        """Git has found it by itself, and so has checked who owns it."""
        return self.ask("rev-parse", "--absolute-git-dir").removesuffix("\n")

    @cached_property
    def settings(self) -> dict[str, str]:
        pairs = (row.partition("\n") for row in self.ask("config", "--list", "-z").split("\0")[:-1])
        return {key: value if has_value else "true" for key, has_value, value in pairs}

    def is_on(self, setting: str, default: bool = False) -> bool:
        value = self.settings.get(setting)
        return default if value is None else value.lower() in ("true", "yes", "on", "1")

    @property
    def writes_links(self) -> bool:
        return self.is_on("core.symlinks", True)

    @property
    def hash_name(self) -> str:
        return self.settings.get("extensions.objectformat", "sha1")

    @property
    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository").strip() == "true"

    def _commit(self, revision: str) -> str | None:
        """The commit that any of Git's names for one means."""
        if not revision or revision.startswith(("-", "^")) or "\0" in revision:
            return None
        # A name such as `:/text` would take a suffix for a part of itself.
        for suffix in ("", "^{commit}") if ":" in revision else ("^{commit}",):
            answer = program.run(self.top, ["rev-parse", "--verify", "--quiet", revision + suffix])
            if answer.status:
                _ = self.directory
                return None
            revision = answer.text.strip()
        return revision

    def subject(self, commit: str) -> str:
        options = ("--max-count=1", "--encoding=UTF-8", "--format=%s")
        return self.ask("rev-list", *options, commit, "--").split("\n")[1]

    def _merge_base(self, *commits: str) -> str | None:
        if len(set(commits)) == 1:
            return commits[0]
        found = self.ask("merge-base", "--octopus", *commits, may_find_nothing=True)
        return found.strip() or None

    def between(self, goods: Sequence[str], bad: str) -> list[str]:
        """The commits that `bad` has and no good one does; first those that best halve them."""
        options = ("--bisect-all", bad, "--not", *goods, "--")
        return [row.partition(" ")[0] for row in self.ask("rev-list", *options).split("\n")[:-1]]

    def first_known(self, commits: Sequence[str]) -> str | None:
        asked = program.listed(commits, "\n")
        rows = self.ask("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
        return next((row for row in rows if " " not in row), None)

    def _changes(self, old: str | None, new: str | None) -> GitChanges:
        if old == new:
            return {}
        sides = (side or self.empty_tree() for side in (old, new))
        return entries.parse_changes(self.ask("diff-tree", "-r", *_RAW, *sides))

    def staged_since(self, commit: str, below: str) -> GitChanges:
        options = ("--cached", "--ita-visible-in-index", *_RAW, commit, *only(below))
        return entries.parse_changes(self.ask("diff-index", *options))

    def empty_tree(self) -> str:
        return self.ask("hash-object", "-t", "tree", "--stdin").strip()

    def uncommitted(self) -> dict[str, bool]:
        """The paths that `git status` shows, each with whether it is tracked."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        rows = self.ask("status", *options).split("\0")[:-1]
        return {row[3:].removesuffix("/"): row[0] != "?" for row in rows}

    def entries(self, commit: str | None, wanted: Collection[str]) -> Listing:
        """Those at these paths, directories included."""
        if not commit:
            return {}
        known = self._entries.setdefault(commit, {})
        if new := [path for path in wanted if path not in known]:
            known |= dict.fromkeys(new) | self._ls_tree(commit, new)
        return {path: entry for path in wanted if (entry := known[path])}

    def files(self, commit: str | None, wanted: Collection[str]) -> Listing:
        return {
            path: each for path, each in self.entries(commit, wanted).items() if each.mode in KINDS
        }

    def listing(self, commit: str, directories: Collection[str]) -> Listing:
        """At least what lies directly in these."""
        return self._ls_tree(commit, [f"{directory or '.'}/" for directory in directories])

    def _ls_tree(self, commit: str, wanted: Sequence[str]) -> Listing:
        options = ["-r", commit] if len(wanted) > _MOST_ARGUMENTS else [commit, "--", *wanted]
        return entries.parse_tree(self.ask("--literal-pathspecs", "ls-tree", "-z", "-t", *options))

    def read(self, blobs: Iterable[str]) -> list[bytes]:
        asked = program.listed(blobs, "\n")
        return entries.parse_blobs(self.ask("cat-file", BLOBS, stdin=asked)) if asked else []


def only(directory: str) -> list[str]:
    """A pathspec, unless the directory is the top."""
    return ["--", f":(literal){directory}"] if directory else []
