"""Rebuilds a state in a new directory: verify, claim, write, read back."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from aip.core import paths
from aip.core.errors import AipError, path_error, printable
from aip.core.model.ids import StateId, TreeId
from aip.core.model.trees import Contents
from aip.core.results.types import Materialization
from aip.shell.store.faults import purged
from aip.shell.store.store import Store
from aip.shell.system import engine, files
from aip.shell.system.removal import remove_tree
from aip.shell.system.space import require_space
from aip.shell.workspace.read_back import read_back
from aip.shell.workspace.unpacking import ODD_NAMES, Columns, unpack
from aip.shell.workspace.workspace import Workspace


class CheckedState(NamedTuple):
    """A state that has been checked: its directories, and where its files lie."""

    tree: TreeId
    listing: Mapping[str, Contents]
    artifacts: engine.Artifacts


def verify_graph(store: Store, state: StateId, *, with_history: bool) -> CheckedState:
    """Checks the state's files, and `with_history` every reachable object. For artifacts that is
    the checksum of their stored bytes; reading the destination back then checks the hashes."""
    graph, tree = store.graph(), store.tree_of(state)
    graph.visit([tree], "tree", keep_trees=True)
    audit, parted = graph.start_audit(rehash=False), graph.artifacts.parted()
    if lacking := set(graph.lacking):
        below = store.forest.directories(tree)
        raise purged(
            [paths.join(at, e.name) for at, each in below for e in each.files if e.id in lacking]
        )
    if with_history:
        graph.visit([state], "state")
    listing = {} if graph.faults else dict(sorted(store.forest.directories(tree)))
    graph.finish_audit(audit)
    graph.finish_audit(graph.start_audit(rehash=False))
    if graph.faults:
        from aip.shell.store.integrity import require_sound

        require_sound(store, graph)
    graph.attach_chunks(parted)
    return CheckedState(tree=tree, listing=listing, artifacts=graph.artifacts)


def materialize(store: Store, state: StateId, destination: str) -> Materialization:
    destination = _resolve(destination, store.layout.root)
    checked = verify_graph(store, state, with_history=True)
    write_out(store, checked, Workspace(destination, None, persistent=False))
    count = sum(len(contents.files) for contents in checked.listing.values())
    return Materialization(state=state, destination=destination, files=count)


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
    if files.is_inside(parent, source) and name != "..":
        hint = f"choose a directory outside {printable(source)}"
        raise AipError("invalid-destination", f"{shown} is inside the repository", hint)
    if os.path.lexists(resolved):
        raise _exists(resolved)
    return resolved


def _exists(destination: str) -> AipError:
    message = f"{printable(destination)} already exists"
    return AipError("destination-exists", message, "name a directory that does not exist yet")


def write_out(store: Store, checked: CheckedState, copy: Workspace) -> None:
    """Creates the root of `copy` and fills it."""
    columns = {path: Columns.of(contents.files) for path, contents in checked.listing.items()}
    sizes = [entry.size for contents in checked.listing.values() for entry in contents.files]
    require_space(os.path.dirname(copy.root), sizes, len(columns))
    try:
        os.mkdir(copy.root, 0o700)
    except FileExistsError:
        raise _exists(copy.root) from None
    claimed = os.lstat(copy.root)
    # The open descriptor keeps the inode's number from passing to a replacement.
    with files.descriptor(_open_claimed(copy.root)) as root:
        try:
            unpack(store, root, columns, checked.artifacts, rehash=False)
            seen, differing = read_back(root, checked.listing, columns, copy.clock())
            if unread := {path: remark for path, remark in differing.items() if remark}:
                raise path_error("materialize-failed", "cannot read what was written", unread)
            if differing:
                headline = "what was written does not read back as the state"
                raise path_error("materialize-failed", headline, differing, ODD_NAMES)
            copy.adopt(checked.tree, seen)
            if not _still_claimed(copy.root, claimed):
                raise AipError("materialize-failed", "the destination did not stay in place")
        except BaseException as failure:
            _clean_up(copy.root, claimed, failure)
            raise


def _open_claimed(path: str) -> int:
    try:
        os.chmod(path, 0o700)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except BaseException:
        os.rmdir(path)
        raise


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
