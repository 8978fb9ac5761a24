"""Rebuilds a state in a new directory: verify, claim, write, read back."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aip.core import paths
from aip.core.errors import AipError, Code, path_error, printable
from aip.core.model.objects import Entry
from aip.core.model.trees import Contents
from aip.core.results.types import Materialization
from aip.shell.store.graph import Graph
from aip.shell.store.store import Store, damaged
from aip.shell.system import engine, files
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.workspace.read_back import read_back
from aip.shell.workspace.workspace import Workspace

_MODES = {"file": 0o644, "exec": 0o755, "link": 0}
_NAMES = "the filesystem may fold case or normalize Unicode, or not allow such a name"


class Verified(NamedTuple):
    """A state whose whole graph has been checked: its directories, and where its files lie."""

    tree: str
    listing: Mapping[str, Contents]
    artifacts: engine.Artifacts


def verify_graph(store: Store, state: str) -> Verified:
    """Checks every reachable object, ancestors included. For artifacts that is the checksum of
    their stored bytes; reading the destination back then checks the hashes."""
    graph, tree = Graph(store), store.tree_of(state)
    graph.visit([tree], "tree", keep_trees=True)
    audit = graph.artifacts.audit(store.packs, False)
    graph.visit([state], "state")
    listing = {} if graph.faults else dict(sorted(store.forest.directories(tree)))
    graph.finish_audit(audit)
    graph.finish_audit(graph.artifacts.audit(store.packs, False))
    if graph.faults:
        from aip.shell.store.integrity import require_sound

        require_sound(graph)
    return Verified(tree, listing, graph.artifacts)


def materialize(store: Store, state: str, destination: str) -> Materialization:
    destination = _resolve(destination, store.layout.root)
    verified = verify_graph(store, state)
    written = write_out(store, verified, Workspace(destination, None, persistent=False))
    return Materialization(state, destination, sum(map(len, written.values())))


def is_inside(directory: str, root: str) -> bool:
    """By identity, not by spelling. `directory` has no links in it."""
    inside = os.stat(root)
    while not os.path.samestat(os.stat(directory), inside):
        if directory == (directory := os.path.dirname(directory)):
            return False
    return True


def _resolve(destination: str, source: str) -> str:
    shown = printable(destination)
    if not destination or "\0" in destination:
        raise AipError("invalid-destination", f"'{shown}' is not a path")
    parent, name = os.path.split(destination.rstrip("/") or "/")
    if not os.path.isdir(parent or "."):
        message = f"the parent of {shown} is not an existing directory"
        raise AipError("invalid-destination", message, "create the parent first")
    parent = os.path.realpath(parent or ".")
    resolved = os.path.join(parent, name)
    if is_inside(parent, source) and name != "..":
        hint = f"choose a directory outside {printable(source)}"
        raise AipError("invalid-destination", f"{shown} is inside the repository", hint)
    if os.path.lexists(resolved):
        raise _exists(resolved)
    return resolved


def _exists(destination: str) -> AipError:
    message = f"{printable(destination)} already exists"
    return AipError("destination-exists", message, "name a directory that does not exist yet")


def write_out(store: Store, verified: Verified, copy: Workspace) -> dict[str, list[Entry]]:
    """Creates the root of `copy` and fills it. Returns the files of each directory."""
    contents = {path: entries for path, (entries, _) in verified.listing.items()}
    sizes = [entry.size for entries in contents.values() for entry in entries]
    require_space(os.path.dirname(copy.root), sizes, len(contents))
    try:
        os.mkdir(copy.root, 0o700)
    except FileExistsError:
        raise _exists(copy.root) from None
    claimed = os.lstat(copy.root)
    # The open descriptor keeps the inode's number from passing to a replacement.
    with files.descriptor(_open_claimed(copy.root)) as root:
        try:
            unpack(store, root, contents, verified.artifacts, rehash=False)
            seen, differing = read_back(root, verified.listing, copy.clock())
            if unread := {path: remark for path, remark in differing.items() if remark}:
                raise path_error("materialize-failed", "cannot read what was written", unread)
            if differing:
                headline = "what was written does not read back as the state"
                raise path_error("materialize-failed", headline, differing, _NAMES)
            copy.adopt(verified.tree, seen)
            if not _still_claimed(copy.root, claimed):
                raise AipError("materialize-failed", "the destination did not stay in place")
        except BaseException as failure:
            _clean_up(copy.root, claimed, failure)
            raise
    return contents


def _open_claimed(path: str) -> int:
    try:
        os.chmod(path, 0o700)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except BaseException:
        os.rmdir(path)
        raise


def require_space(directory: str, sizes: Sequence[int], directories: int = 0) -> None:
    free = os.statvfs(directory)
    block = min(free.f_frsize, 4096) or 1
    needed = (sum([-(-size // block) for size in sizes]) + directories) * block
    available = free.f_bavail * free.f_frsize
    if free.f_blocks and needed > available:
        lack = f"needs {needed / 1e6:,.1f} MB, and {available / 1e6:,.1f} MB are free"
    elif free.f_files and len(sizes) + directories > free.f_favail:
        lack = f"needs {len(sizes) + directories:,} inodes, and {free.f_favail:,} are free"
    else:
        return
    hint = "free some space (`aip clean` removes old copies), or set AIP_RUN_DIR to another disk"
    raise AipError("no-space", f"writing to {printable(directory)} {lack}", hint)


def unpack(
    store: Store,
    root: int,
    contents: Mapping[str, Sequence[Entry]],
    artifacts: engine.Artifacts,
    *,
    rehash: bool,
    aliases: Mapping[str, str] | None = None,
) -> None:
    """Creates each entry, exclusively, and any directory that it needs. `aliases` has the paths
    that errors should give for temporary names."""
    jobs = [
        (
            path,
            [e.name for e in entries],
            [_MODES[e.kind] for e in entries],
            [e.id for e in entries],
        )
        for path, entries in contents.items()
    ]
    with phase("writing files", sum(map(len, contents.values()))) as tick:
        failed = engine.unpack_files(store.packs, root, jobs, artifacts, rehash, tick)
    if failed:
        directory, name, (_, number) = failed
        if not number:
            raise damaged(next(entry.id for entry in contents[directory] if entry.name == name))
        path = paths.join(directory, name)
        raise _unwritable((aliases or {}).get(path, path), number)


def _unwritable(path: str, number: int) -> AipError:
    code: Code = "no-space" if number in (errno.ENOSPC, errno.EDQUOT) else "materialize-failed"
    hint = (
        _NAMES if number in (errno.EEXIST, errno.EILSEQ, errno.EINVAL, errno.ENAMETOOLONG) else None
    )
    remark = {path: f": {os.strerror(number)}"}
    return path_error(code, "cannot write", remark, hint)


def _still_claimed(path: str, claimed: os.stat_result) -> bool:
    return os.path.lexists(path) and os.path.samestat(os.lstat(path), claimed)


def _clean_up(path: str, claimed: os.stat_result, failure: BaseException) -> None:
    cause = files.describe(failure) if isinstance(failure, OSError) else str(failure)
    if not _still_claimed(path, claimed):
        message = f"{printable(path)} was replaced while being written, so nothing was removed"
        raise AipError("materialize-failed", message, details={"cause": cause}) from failure
    try:
        remove_tree(path)
    except OSError as error:
        message = f"{cause}\nand the partial output could not be removed: {files.describe(error)}"
        hint = f"inspect and remove {printable(path)}"
        raise AipError("materialize-failed", message, hint) from failure
