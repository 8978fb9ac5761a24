"""Creates a store."""

import os
from contextlib import suppress

from aip.core import names
from aip.core.errors import AipError, printable
from aip.core.model import effects
from aip.core.model.ids import StateId
from aip.core.model.trees import EMPTY
from aip.shell.store.index import Index
from aip.shell.store.layout import FORMAT, Layout
from aip.shell.store.store import store_over
from aip.shell.store.transaction import Transaction
from aip.shell.system import files
from aip.shell.system.lock import WriterLock
from aip.shell.system.removal import remove_tree


def refuse_existing(layout: Layout) -> None:
    if layout.exists():
        where = f"is already a repository, stored in {printable(layout.directory)}"
        raise AipError("already-initialized", f"{printable(layout.root)} {where}")


def create(layout: Layout, *, bare_rules: bool) -> None:
    """The format file comes last, so that a store that has one is complete."""
    parent = os.path.dirname(layout.directory)
    os.makedirs(parent, exist_ok=True)
    with suppress(FileExistsError):
        os.mkdir(layout.directory, 0o700)
    if os.path.islink(layout.directory) or not os.path.isdir(layout.directory):
        message = f"{printable(layout.directory)} exists and is not a directory"
        raise AipError("invalid-destination", message)
    with WriterLock(layout.lock):
        refuse_existing(layout)
        os.chmod(layout.directory, 0o700)
        os.mkdir(layout.packs)
    try:
        if bare_rules:
            files.write_atomically(layout.bare_rules, b"")
        with (
            store_over(layout, Index(layout.index, create=True)) as store,
            store.transaction() as txn,
        ):
            txn.set_name(names.HEAD, put_root(txn))
        mark(layout)
        files.sync_directory(parent)
    except BaseException:
        with suppress(OSError):
            remove_tree(layout.directory)
        raise


def put_root(txn: Transaction) -> StateId:
    txn.put(EMPTY)
    return StateId(txn.put(effects.ROOT))


def mark(layout: Layout) -> None:
    files.write_atomically(f"{layout.directory}/.gitignore", b"*\n")
    files.write_atomically(layout.format, b"%d\n" % FORMAT)
