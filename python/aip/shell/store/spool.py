"""A transaction whose records go to a file of its own, and join the packs when it ends."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count

from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.store.notes import GENERATION
from aip.shell.store.packs import Packs
from aip.shell.store.transaction import Tail, Transaction, choose_pack, open_tail, rebuilt_meanwhile
from aip.shell.system import files, lock
from aip.shell.system.progress import phase

_SUFFIX = ".spool"
_COPIED_BYTES = 8 << 20
"""A spool of more becomes a pack."""


@contextmanager
def begin_spooled(
    layout: Layout,
    index: Index,
    packs: Packs,
    store_lock: AbstractContextManager[None],
    *,
    heal: bool,
) -> Iterator[Transaction]:
    generation = index.name(GENERATION)
    with _open_spool(layout) as spool:
        txn = Transaction(index, packs, spool, heal=heal)
        yield txn
        txn.flush()
        if txn.is_empty:
            return
        size = txn.appender.end
        if is_large := size > _COPIED_BYTES:
            with files.naming(spool.path), phase("syncing the spool", bytes=size):
                files.sync(spool.fd)
        with store_lock:
            if index.name(GENERATION) != generation:
                raise rebuilt_meanwhile()
            pack, start = choose_pack(layout, index, packs, empty=is_large)
            if is_large:
                os.rename(spool.path, layout.pack(pack))
            with open_tail(layout, pack, start) as tail:
                with tail.cut_back_on_failure():
                    if not is_large:
                        _copy(spool, tail, size)
                    note = txn.seal(tail)
                txn.commit(tail, note)


def sweep(layout: Layout) -> None:
    """Removes the spools of killed writers."""
    for name in os.listdir(layout.packs):
        if name.endswith(_SUFFIX):
            with _claimed(f"{layout.packs}/{name}"):
                pass


@contextmanager
def _open_spool(layout: Layout) -> Iterator[Tail]:
    """It is locked for as long as its writer lives, so what a killed one left can be told."""
    sweep(layout)
    for number in count():
        with _claimed(path := f"{layout.packs}/{number}{_SUFFIX}") as fd:
            if fd is not None:
                yield Tail(path=path, fd=fd, pack=0, start=0)
                return


@contextmanager
def _claimed(path: str) -> Iterator[int | None]:
    """A descriptor, unless another writer has the spool. It is removed at the end."""
    fd = lock.open_lock(path)

    def is_named() -> bool:
        """It may have become a pack, and the name another writer's."""
        found = files.identity(path)
        return found is not None and found.inode == os.fstat(fd).st_ino

    try:
        is_mine = lock.try_lock(fd) and is_named()
        try:
            yield fd if is_mine else None
        finally:
            with suppress(OSError):
                if is_mine and is_named():
                    os.unlink(path)
    finally:
        lock.release(fd)


def _copy(spool: Tail, tail: Tail, size: int) -> None:
    with (
        files.naming(tail.path),
        open(spool.fd, "rb", closefd=False) as source,
        open(tail.fd, "wb", closefd=False) as target,
    ):
        target.seek(tail.start)
        target.write(source.read(size))
