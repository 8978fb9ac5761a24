"""Keeps a scan's listings in step with Git, and starts no process while nothing has changed.

Git's answer about a name stands for as long as the files that it read are the same: ignore files,
configuration and the index. Each has a fingerprint in the stamp cache, taken before Git was asked.
"""

import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import asdict

from aip.core import paths
from aip.shell.system import engine
from aip.shell.system.git_directories import git_directory, upward
from aip.shell.workspace import listings
from aip.shell.workspace.listings import CachedDirectory, Listing
from aip.shell.workspace.stamps import StampCache

if TYPE_CHECKING:
    from aip.core.rules.ignore import Rules
    from aip.shell.git.checkout import Checkout
    from aip.shell.git.rules import GitRules

Fingerprint = tuple[tuple[int, ...], bytes]
"""A file's identity, or none if it is too recent to trust; and a digest of what is there."""

_UNSEEN: Fingerprint = ((), b"")
_SETTLED_NS = 2 * 10**9
_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_")


def git_identity(root: str) -> str:
    """Whatever bears on Git's answers, and is in no file."""
    variables = [f"{name}={os.environ[name]}" for name in os.environ if name.startswith(_VARIABLES)]
    return "\0".join([root, *sorted(variables)])


def fingerprint(path: str, known: Fingerprint) -> Fingerprint:
    try:
        found = os.stat(path)
        identity = (found.st_ino, found.st_dev, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if identity == known[0]:
            return known
        if not stat.S_ISREG(found.st_mode):
            return (), b"not a file"
        with open(path, "rb") as file:
            digest = engine.checksum(file.read(), 0) + (b"link" if os.path.islink(path) else b"")
    except OSError as cause:
        return (), b"errno %d" % (cause.errno or 0)
    return identity if found.st_ctime_ns < time.time_ns() - _SETTLED_NS else (), digest


class GitFollower:
    """Serves one scan of `root`, which is `source` or a copy of it.

    `_files` has the fingerprints, under the directory whose whole subtree they bear on. `_indexes`
    has, under its directory, what was read from each checkout's index. `_root_ignored` is None
    until Git was asked that.
    """

    def __init__(
        self, *, root: str, source: str, scratch: str, cache: StampCache, stack: ExitStack
    ) -> None:
        self._root, self._source, self._scratch, self._stack = root, source, scratch, stack
        self._cached, known = cache.directories, cache.git
        self._files: dict[str, dict[str, Fingerprint]] = dict(known.get("files", {}))
        self._indexes: dict[str, dict[str, Any]] = dict(known.get("indexes", {}))
        self._configured: set[str] = set(known.get("configured", ()))
        self._root_ignored: bool | None = known.get("root_ignored")
        self._doubted: set[str] = set()
        self._forgotten: set[str] = set()
        self._first_looks: dict[str, Fingerprint] = {}
        self._asked = False

    def memory(self, directories: Mapping[str, CachedDirectory]) -> dict[str, Any]:
        """What the next scan needs, given the directories that are left."""
        return {
            "files": {path: each for path, each in self._files.items() if path in directories},
            "indexes": {path: each for path, each in self._indexes.items() if path in directories},
            "configured": sorted(self._configured.intersection(directories)),
            "root_ignored": self._root_ignored,
        }

    def outdated(self) -> set[str]:
        """The cached directories about whose names Git may have changed its mind."""
        for directory in self._revise_fingerprints(self._first_look):
            self._doubt_below(directory)
        for directory in sorted(self._indexes):
            if directory in self._indexes:
                self._revise_index(directory)
        return set(self._doubted)

    def indexes_stand(self) -> bool:
        """Whether each is as it was well before the last scan. Git cannot tell by its stamps what
        happened to a file in the second that it wrote the index."""
        known = {each["file"]: each["fingerprint"] for each in self._indexes.values()}
        return "" in self._indexes and all(
            old[0] and fingerprint(path, old) == old for path, old in known.items()
        )

    def doubt_all(self) -> None:
        self._doubt_below("")

    def notice(self, directory: str, listing: Listing) -> set[str]:
        """Takes in the files of a listing that bear on Git's rules. If any is new, gives the cached
        directories that must be listed again."""
        wanted = []
        if listing.holds(b".gitignore"):
            wanted.append(os.path.join(self._root, directory, paths.GIT_RULES_FILE))
        if not directory or listing.holds(b".git"):
            tops = [os.path.join(self._root, directory)] if directory else self._tops_above()
            wanted += [f"{top}/.git{inside}" for top in tops for inside in ("", "/config")]
        if self._files.get(directory, {}).keys() >= set(wanted):
            return set()
        again = self._doubt_below(directory) if directory in self._cached else set()
        self._watch(directory, wanted)
        return again

    def is_in_checkout(self, directory: str) -> bool:
        return self._checkout(directory) is not None

    def ignored(self, names: Mapping[str, Sequence[str]], own: Rules) -> dict[str, set[str]]:
        """Of each directory's marked names, those that Git ignores."""
        found: dict[str, set[str]] = {}
        asked = {}
        for directory, marked in names.items():
            found[directory] = set()
            if directory in self._cached and directory not in self._doubted:
                cached = self._cached[directory]
                found[directory] = set(listings.ignored_in(cached)).intersection(marked)
                known = found[directory].union(listings.observed_in(cached))
                marked = [name for name in marked if name not in known]
            if marked and self._checkout(directory):
                asked[directory] = marked
        if asked:
            self._asked = True
            for path in self._rules.ignored(asked, own):
                directory, _ = paths.split(path.removesuffix("/"))
                found[directory].add(path[len(paths.join(directory, "")) :])
        return found

    def changed_meanwhile(self) -> list[str]:
        """The directories whose rules changed while Git was being asked."""
        return self._revise_fingerprints(fingerprint) if self._asked else []

    def from_indexes(self, fact: Literal["absent", "submodules"]) -> list[str]:
        """Those `IndexFacts` of every checkout."""
        return sorted(path for each in self._indexes.values() for path in each["facts"][fact])

    @cached_property
    def _rules(self) -> GitRules:
        from aip.shell.git.checkout import Elsewhere, read_rules
        from aip.shell.git.rules import GitRules

        elsewhere = None
        if self._root != self._source:
            elsewhere = Elsewhere(
                read=lambda path: read_rules(f"{self._root}/{path}"),
                scratch=self._scratch,
                uses_index=False,
            )
        rules = GitRules(self._source, self._stack, elsewhere)
        if self._root_ignored is not None:
            rules.assume_root(is_ignored=self._root_ignored)
        return rules

    @cached_property
    def _is_below_a_checkout(self) -> bool:
        return any(map(git_directory, upward(self._source)))

    def _tops_above(self) -> list[str]:
        """Where a checkout that holds the root is, or could appear."""
        tops = []
        for top in upward(self._source):
            tops.append(top)
            if git_directory(top):
                break
        return tops

    def _checkout(self, directory: str) -> Checkout | None:
        """Fingerprints what it reads, the first time that it is met."""
        if not self._is_below_a_checkout and not self._has_checkout_on_way(directory):
            return None
        if "" not in self._configured and (enclosing := self._rules.enclosing):
            self._configure(enclosing)
            self._root_ignored = enclosing.ignores_root
            self._rules.assume_root(is_ignored=self._root_ignored)
        checkout = self._rules.checkout_of(directory)
        if checkout and checkout.directory not in self._configured:
            self._configure(checkout)
        if checkout and self._root == self._source:
            self._read_index(checkout)
        return checkout

    def _has_checkout_on_way(self, directory: str) -> bool:
        """Spares a plain directory the loading of all that talks to Git."""
        way = [*paths.ancestors(directory), directory]
        if self._root != self._source:
            return any(git_directory(f"{self._source}/{path}") for path in way)
        return any(
            os.path.join(self._root, path, ".git") in self._files.get(path, ()) for path in way
        )

    def _configure(self, checkout: Checkout) -> None:
        self._configured.add(checkout.directory)
        self._watch(checkout.directory, checkout.rule_files())

    def _read_index(self, checkout: Checkout) -> None:
        if checkout.known_facts and checkout.directory in self._indexes:
            return
        from aip.core.rules.git_index import IndexFacts

        if checkout.directory not in self._indexes:
            taken = self._first_look(checkout.index_file)
            self._indexes[checkout.directory] = {
                "file": checkout.index_file,
                "fingerprint": taken,
                "paths": checkout.index.digest,
                "facts": asdict(checkout.index.facts),
            }
        checkout.known_facts = IndexFacts(**self._indexes[checkout.directory]["facts"])

    def _revise_index(self, directory: str) -> None:
        old = self._indexes[directory]
        now = self._first_look(old["file"], old["fingerprint"])
        if now[1] == old["fingerprint"][1]:
            self._indexes[directory] = old | {"fingerprint": now}
            return
        del self._indexes[directory]
        checkout = self._checkout(directory)
        if checkout is None or checkout.index.facts.digest != old["facts"]["digest"]:
            self._doubt_below(directory)
        elif checkout.index.digest != old["paths"]:
            self._doubted.update(self._touched_by(checkout))

    def _touched_by(self, checkout: Checkout) -> Iterable[str]:
        """Tracking a name only ever shows it. So a new index can matter only where a name that is
        observed is not tracked, or one that is ignored is."""
        tracked, top = checkout.index.tracked, checkout.directory
        inner = tuple(f"{path}/" for path in self._indexes if len(path) > len(top))
        for directory, cached in self._cached.items():
            start = paths.join(directory, "")
            if paths.within(directory, top) and not start.startswith(inner):
                observed = [start + name for name in listings.observed_in(cached)]
                ignored = [start + name for name in listings.ignored_in(cached)]
                if not (tracked.issuperset(observed) and tracked.isdisjoint(ignored)):
                    yield directory

    def _first_look(self, path: str, known: Fingerprint = _UNSEEN) -> Fingerprint:
        if path not in self._first_looks:
            self._first_looks[path] = fingerprint(path, known)
        return self._first_looks[path]

    def _watch(self, directory: str, files: Iterable[str]) -> None:
        known = self._files.get(directory, {})
        self._files[directory] = {path: self._first_look(path) for path in files} | known

    def _revise_fingerprints(self, look: Callable[[str, Fingerprint], Fingerprint]) -> list[str]:
        """Gives the directories that have a file whose content changed."""
        changed = []
        for directory, old in self._files.items():
            new = {path: look(path, known) for path, known in old.items()}
            if new != old:
                self._files[directory] = new
                if any(new[path][1] != digest for path, (_, digest) in old.items()):
                    changed.append(directory)
        return changed

    def _doubt_below(self, top: str) -> set[str]:
        """Forgets all that was known of a subtree, and gives its cached directories."""
        if not self._forgotten.isdisjoint(["", *paths.ancestors(top), top]):
            return set()
        self._forgotten.add(top)
        for known in (self._files, self._indexes):
            for directory in [each for each in known if paths.within(each, top)]:
                del known[directory]
        self._configured = {each for each in self._configured if not paths.within(each, top)}
        if not top:
            self._root_ignored = None
        below = {directory for directory in self._cached if paths.within(directory, top)}
        self._doubted |= below
        return below
