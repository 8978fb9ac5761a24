"""Works out the files that a checkout of a commit would write. Git writes out only those that
neither a revision which is stored nor the workspace has."""

import os
import time
from collections.abc import Callable, Set
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import AipError, printable, storable
from aip.core.git import entries, reuse
from aip.core.git.entries import KINDS, LINK, SUBMODULE, Listing
from aip.core.git.reuse import Indexed, IndexRows
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID, edits_from
from aip.core.workspace.observation import misnamed_refused
from aip.shell.git import program
from aip.shell.git.conversion import Conversion, Workbench
from aip.shell.git.database import Database, only
from aip.shell.interop.drafts import Draft, Source
from aip.shell.interop.site import Site
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.system.git_directories import git_directory
from aip.shell.system.progress import phase
from aip.shell.workspace import scan

_FAR = 2000
"""Beyond this many changes, the workspace is likely to be of more use than a revision."""
_CLOCK_TICK_NS = 20_000_000
_STRICT = (
    "core.trustctime=true",
    "core.checkStat=default",
    "core.fileMode=true",
    "core.symlinks=true",
)


class _Mount(NamedTuple):
    """A commit of the checkout or of a submodule. In its paths, `add` takes the place of
    `strip`."""

    git: Database
    commit: str
    strip: str
    add: str

    def own(self, path: str) -> str:
        return self.add + path[len(self.strip) :]

    def of_git(self, found: set[str]) -> set[str]:
        if not (self.strip or self.add):
            return found
        return {self.strip + path[len(self.add) :] for path in found if path.startswith(self.add)}


class Scanned(NamedTuple):
    """The workspace's `tree` and its `files`. The `doubtful` ones are not to be used."""

    tree: TreeId
    files: set[str]
    doubtful: set[str]


NOTHING = Scanned(EMPTY_ID, set(), set())


class Checkout:
    """Of one commit, less the paths that `hides` is true of. It writes below `scratch`."""

    def __init__(
        self, store: Store, site: Site, commit: str, hides: Callable[[str], bool], scratch: str
    ) -> None:
        self._store, self._site, self._hides, self._scratch = store, site, hides, scratch
        self._top = _Mount(site.git, commit, paths.join(site.way, ""), "")
        self._edits: dict[str, Entry | None] = {}
        self._sources: dict[str, Source] = {}
        self._present: list[str] = []
        self._vacant: list[str] = []
        self._began = 0

    def from_revision(self, known: str, tree: TreeId, then: Circumstances) -> Draft | None:
        """`tree` is the commit `known`, under the same settings. None if it is of no use."""
        top, wanted = self._top, Listing()
        changes = top.git.changes(known, top.commit)
        if len(changes) > _FAR:
            return None
        for path, sides in changes.items():
            own = self._site.own(path)
            if entries.is_attributes(path) or own in (paths.RULES_FILE, paths.CONFIG_FILE):
                return None
            if own is not None and any(side and side.mode == SUBMODULE for side in sides):
                return None
            if own and not self._hides(own):
                self._edits[own] = None
                wanted |= {path: new} if (new := sides[1]) else {}
        on_the_way = paths.on_the_way(paths.GIT_ATTRIBUTES_FILE, wanted)
        self._write(top, wanted, top.git.files(top.commit, on_the_way) if wanted else {})
        return self._draft(tree, then)

    def from_workspace(self, observe: Callable[[], Scanned], absent: tuple[str, ...]) -> Draft:
        """`absent` is what a sparse checkout leaves out."""
        # What Git says of a file holds for the scan only if its index has stood since before that.
        identity, self._began = _index_identity(self._top.git), time.time_ns() - _CLOCK_TICK_NS
        with ThreadPoolExecutor(2) as pool:
            indexed = pool.submit(_read_index, self._top)
            scanned = observe()
            dirty = pool.submit(_dirty, self._top)
            right = self._gather(self._top, scanned, indexed.result(), dirty.result(), identity)
        self._edits = dict.fromkeys(scanned.files - right) | self._edits
        circumstances = Circumstances(
            absent=tuple(sorted({*absent, *self._vacant})), projects=tuple(sorted(self._present))
        )
        return self._draft(scanned.tree, circumstances)

    def _gather(
        self,
        mount: _Mount,
        scanned: Scanned,
        indexed: Indexed,
        dirty: Set[str],
        identity: files.FileIdentity | None,
    ) -> set[str]:
        """Gives the workspace's files that are right, and writes out the others."""
        if _index_identity(mount.git) != identity:
            raise scan.changed_meanwhile([f"{mount.git.directory}/index"])
        attributes = indexed.index.attributes(indexed.changes)
        outer = paths.on_the_way(paths.GIT_ATTRIBUTES_FILE, [mount.strip]) if mount.strip else ()
        attributes |= mount.git.files(mount.commit, outer)
        converted = self._converted(mount.git, indexed.index, attributes)
        fetches = "GIT_LFS_SKIP_SMUDGE" not in os.environ
        large = {path for path, driver in converted.items() if driver == "lfs" and fetches}
        right, others = reuse.sort_out(
            indexed,
            found=mount.of_git(scanned.files),
            doubtful={*dirty, *mount.of_git(scanned.doubtful), *(converted.keys() - large)},
            large=large,
            writes_links=mount.git.writes_links,
        )
        right = set(map(mount.own, right)) if mount.strip or mount.add else right
        others = {path: each for path, each in others.items() if not self._hides(mount.own(path))}
        for path, (_, commit) in reuse.submodules_in(others).items():
            del others[path]
            if inner := self._submodule(mount.own(path), commit):
                own = _index_identity(inner.git)
                usable = scanned if own and own.changed < self._began else NOTHING
                right |= self._gather(inner, usable, _read_index(inner), _dirty(inner), own)
        self._write(mount, others, attributes)
        return right

    def _converted(self, git: Database, rows: IndexRows, attributes: Listing) -> dict[str, str]:
        conversion = Conversion(git)
        if not conversion.may_convert(git.read(entry.id for entry in attributes.values())):
            return {}
        bench = Workbench(git, self._scratch)
        bench.stage(attributes)
        return bench.converted(rows.paths, writes_crlf=conversion.writes_crlf)

    def _submodule(self, path: str, commit: str) -> _Mount | None:
        top = f"{self._store.layout.root}/{path}"
        if not paths.is_valid(path) or not git_directory(top):
            self._vacant.append(path)
            return None
        if not (git := Database(top)).commit(commit):
            message = f"the submodule {printable(path)} does not have its commit {commit[:10]}"
            raise AipError("not-found", message, "run `git fetch` in it")
        self._present.append(path)
        return _Mount(git, commit, "", path + "/")

    def _write(self, mount: _Mount, wanted: Listing, attributes: Listing) -> None:
        if not wanted:
            return
        own = {path: mount.own(path) for path in wanted}
        if misnamed := [path for path in own.values() if storable(path) != path]:
            raise misnamed_refused(misnamed)
        for path in own.values():
            paths.check_limits(path)
            if not paths.is_valid(path):
                raise AipError("invalid-path", f"no checkout could write {printable(path)}")
        bench = Workbench(mount.git, self._scratch)
        bench.stage(attributes)
        with phase("checking out files", len(wanted)):
            names = bench.check_out(wanted)
        with files.open_directory(bench.top) as fd:
            found = scan.read_patiently(fd, names.values(), None, "reading files")
        for path, (mode, _) in wanted.items():
            is_plain = mode == LINK and not mount.git.writes_links
            entry, kind = found[names[path]], "file" if is_plain else KINDS[mode]
            assert entry
            self._edits[own[path]] = replace(entry, name=paths.split(path)[1], kind=kind)
            self._sources[own[path]] = bench.top, names[path]

    def _draft(self, start: TreeId, circumstances: Circumstances) -> Draft:
        return Draft(
            tree=self._store.forest.edit(start, edits_from(self._edits.items())).root,
            directory=self._store.layout.root,
            elsewhere=self._sources,
            circumstances=replace(circumstances, commit=self._top.commit),
        )


def _index_identity(git: Database) -> files.FileIdentity | None:
    return files.identity(f"{git.directory}/index")


def _read_index(mount: _Mount) -> Indexed:
    git, below = mount.git, mount.strip
    index = IndexRows(git.ask("ls-files", "-z", "-v", "--stage", "--debug", *only(below)))
    asked = program.listed(index.plain_ids(), "\n")
    sizes = git.ask("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=asked)
    return Indexed(
        index=index,
        changes=git.staged_since(mount.commit, below),
        blob_sizes=sizes.splitlines(),
    )


def _dirty(mount: _Mount) -> set[str]:
    strict = [word for setting in _STRICT for word in ("-c", setting)]
    options = ("--name-only", "-z", "--ignore-submodules=all", *only(mount.strip))
    return set(mount.git.ask(*strict, "diff-files", *options).split("\0"))
