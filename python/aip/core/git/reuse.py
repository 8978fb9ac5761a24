"""Which files of the workspace are already what a checkout of some commit would write."""

import re
from collections.abc import Sequence, Set

from msgspec import Struct

from aip.core import paths
from aip.core.errors import AipError
from aip.core.git.entries import (
    KINDS,
    LINK,
    SUBMODULE,
    GitChanges,
    GitEntry,
    Listing,
    is_attributes,
)

_PLAIN = tuple(f"H {mode}" for mode in KINDS)
_DEBUG = re.compile(r"\0(?:  [^s].*\n)*+  size: (\d+).*\n")
_ID_START = len("H 100644 ")


class IndexRows:
    """The output of `git ls-files -z -v --stage --debug`. A row is cut up only when it matters, as
    most of a large index never does."""

    def __init__(self, listing: str) -> None:
        *parts, rest = _DEBUG.split(listing)
        if rest:
            raise AipError(
                "git-failed", "this Git lists its index in a form that AIP does not know"
            )
        self.rows, self.disk_sizes = parts[::2], parts[1::2]
        start = listing.find("\t") + 1
        self._id_end = start - len(" 0\t")
        self.paths = [row[start:] for row in self.rows]

    def entry(self, row: str) -> GitEntry:
        return GitEntry(row[2 : _ID_START - 1], row[_ID_START : self._id_end])

    def plain_ids(self) -> list[str]:
        """Blank for what is no file that Git keeps an eye on, which a partial clone may lack."""
        end = self._id_end
        return [row[_ID_START:end] if row.startswith(_PLAIN) else "" for row in self.rows]

    def attributes(self, changes: GitChanges) -> Listing:
        """The `.gitattributes` files of the commit from which `changes` lead to this index."""
        likely = (row for row in self.rows if row.endswith(paths.GIT_ATTRIBUTES_FILE))
        found = {row.partition("\t")[2]: self.entry(row) for row in likely}
        both = found | {path: old for path, (old, _) in changes.items()}
        return {
            p: each for p, each in both.items() if each and each.mode in KINDS and is_attributes(p)
        }


class Indexed(Struct, frozen=True, kw_only=True):
    """`changes` lead from a commit to the index. For each row there is the size of its blob."""

    index: IndexRows
    changes: GitChanges
    blob_sizes: Sequence[str]


def sort_out(
    indexed: Indexed, *, found: set[str], doubtful: Set[str], large: Set[str], writes_links: bool
) -> tuple[set[str], Listing]:
    """Those of the files `found` that are right, and the commit's other entries. `doubtful` are
    those that are edited or that a checkout converts, but for the `large` ones of LFS.

    A file that Git takes for unedited may still have other line endings than its blob, from an
    editor or from former settings. Its size then differs. One of LFS differs once it has been
    fetched.
    """
    index, changes = indexed.index, indexed.changes
    sizes = zip(index.paths, index.rows, indexed.blob_sizes, index.disk_sizes, strict=True)
    unlike = {path: row for path, row, blob, disk in sizes if blob != disk}
    fetched = {path for path in large & unlike.keys() if unlike[path].startswith(_PLAIN)}
    right = found.intersection(index.paths)
    right.difference_update(unlike.keys() - fetched, large - fetched, doubtful, changes)
    rows = zip(index.paths, index.rows, strict=True)
    others = {
        path: index.entry(row)
        for path, row in rows
        if (path not in right or (not writes_links and row.startswith(LINK, 2)))
        and path not in changes
    }
    right.difference_update(others)
    return right, others | {path: old for path, (old, _) in changes.items() if old}


def submodules_in(entries: Listing) -> Listing:
    return {path: entry for path, entry in entries.items() if entry.mode == SUBMODULE}
