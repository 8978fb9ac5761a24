"""Which files of the workspace are already what a checkout of some commit would write."""

from collections.abc import Collection, Container, Mapping, Sequence

from msgspec import Struct

from aip.core.git.entries import KINDS, SUBMODULE, GitChanges, GitEntry, Listing, is_attributes
from aip.core.model.objects import Entry

_PLAIN_ROWS = {f"H {mode}": kind for mode, kind in KINDS.items()}
_ID_START = len("H 100644 ")


class IndexRows:
    """The output of `git ls-files -z -v --stage`. A row is cut up only when it matters, which
    halves the time for a large index."""

    def __init__(self, listing: str) -> None:
        self.rows = listing.split("\0")[:-1]
        start = listing.find("\t") + 1
        self._id_end = start - len(" 0\t")
        self.paths = [row[start:] for row in self.rows]

    def entry(self, row: str) -> GitEntry:
        return GitEntry(row[2 : _ID_START - 1], row[_ID_START : self._id_end])

    def plain_ids(self) -> list[str]:
        """Of the files that Git keeps an eye on. A partial clone may lack the others."""
        end = self._id_end
        return [row[_ID_START:end] for row in self.rows if row[:8] in _PLAIN_ROWS]

    def attributes(self, changes: GitChanges) -> Listing:
        """The `.gitattributes` files of the commit from which `changes` lead to this index."""
        pairs = zip(self.paths, self.rows, strict=True)
        found = {path: self.entry(row) for path, row in pairs if is_attributes(path)}
        both = found | {path: old for path, (old, _) in changes.items() if is_attributes(path)}
        return {path: entry for path, entry in both.items() if entry and entry.mode in KINDS}


class Evidence(Struct, frozen=True, kw_only=True):
    """`sizes` go with the index's `plain_ids`, and `changes` lead from the commit to the index. Git
    takes the files in `dirty` for edited, and converts those in `converted` when it writes them.
    Those in `large` it fetches from LFS. Unless it `writes_links`, a link becomes a file."""

    index: IndexRows
    sizes: Sequence[str]
    changes: GitChanges
    dirty: Collection[str]
    converted: Container[str]
    large: Container[str]
    writes_links: bool


def sort_out(
    evidence: Evidence, files: Mapping[str, Entry], strip: str, add: str
) -> tuple[list[str], Listing]:
    """The paths of `files` that are right, and the commit's other entries. To get a file's path,
    `add` takes the place of `strip`.

    A file that Git takes for unedited may still have other line endings than its blob, from an
    editor or from former settings. Its size then differs.
    """
    index, changes, sizes = evidence.index, evidence.changes, iter(evidence.sizes)
    right: list[str] = []
    others = {path: old for path, (old, _) in changes.items() if old}
    for path, row in zip(index.paths, index.rows, strict=True):
        kind = _PLAIN_ROWS.get(row[:8])
        size = next(sizes) if kind else ""
        if path in changes:
            continue
        entry = files.get(own := add + path[len(strip) :])
        is_alike = entry and entry.kind == kind and (evidence.writes_links or kind != "link")
        if entry and is_alike and path not in evidence.dirty:
            # An LFS file of its pointer's size has not been fetched.
            is_blob = str(entry.size) == size
            if (
                not is_blob
                if path in evidence.large
                else is_blob and path not in evidence.converted
            ):
                right.append(own)
                continue
        others[path] = index.entry(row)
    return right, others


def submodules_in(entries: Listing) -> Listing:
    return {path: entry for path, entry in entries.items() if entry.mode == SUBMODULE}
