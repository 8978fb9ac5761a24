"""The entries of Git's trees, and its listings of them. Paths count from a checkout's top."""

from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import NamedTuple

from aip.core import paths
from aip.core.errors import AipError
from aip.core.model.objects import Kind

FILE, EXEC, LINK, SUBMODULE, TREE = "100644", "100755", "120000", "160000", "040000"
KINDS: Mapping[str, Kind] = {FILE: "file", EXEC: "exec", LINK: "link"}
MODES = {kind: mode for mode, kind in KINDS.items()}
_TYPES = {SUBMODULE: "commit", TREE: "tree"}


class GitEntry(NamedTuple):
    mode: str
    id: str


Listing = dict[str, GitEntry]
GitChanges = dict[str, tuple[GitEntry | None, GitEntry | None]]


def parse_tree(listing: str) -> Listing:
    """Reads `git ls-tree -z`."""
    return {path: GitEntry(mode, identity) for (mode, _, identity), path in _rows(listing)}


def parse_index(listing: str) -> Listing:
    """Reads `git ls-files -z --stage`."""
    return {path: GitEntry(mode, identity) for (mode, identity, _), path in _rows(listing)}


def parse_changes(listing: str) -> GitChanges:
    """Reads a raw diff, made with `-z` and without renames."""
    fields, changes = iter(listing.split("\0")[:-1]), GitChanges()
    for header, path in zip(fields, fields, strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split(" ")
        changes[path] = (
            GitEntry(old_mode, old) if int(old_mode) else None,
            GitEntry(new_mode, new) if int(new_mode) else None,
        )
    return changes


def parse_blobs(output: str) -> list[bytes]:
    """Reads `git cat-file --batch=%(objectsize)`."""
    stream, found = BytesIO(output.encode(errors="surrogateescape")), []
    while header := stream.readline().decode().strip():
        if not header.isdigit():
            raise AipError("git-failed", f"Git lacks an object: {header}", "run `git fsck`")
        found.append(stream.read(int(header) + 1)[:-1])
    return found


def rows(entries: Mapping[str, GitEntry]) -> list[str]:
    """As `git update-index --index-info` reads them."""
    return [
        f"{mode} {_TYPES.get(mode, 'blob')} {identity}\t{path}"
        for path, (mode, identity) in entries.items()
    ]


def tree_object(entries: Listing) -> bytes:
    """The content of one directory's tree. A subdirectory sorts as if its name ended in "/"."""
    named = {
        paths.marked(name, entry.mode == TREE).encode(errors="surrogateescape"): entry
        for name, entry in entries.items()
    }
    return b"".join(
        b"%o %s\0%s" % (int(mode, 8), name.removesuffix(b"/"), bytes.fromhex(identity))
        for name, (mode, identity) in sorted(named.items())
    )


def is_attributes(path: str) -> bool:
    return paths.split(path)[1] == paths.GIT_ATTRIBUTES_FILE


def _rows(listing: str) -> Iterator[tuple[list[str], str]]:
    for row in listing.split("\0")[:-1]:
        header, _, path = row.partition("\t")
        yield header.split(" "), path
