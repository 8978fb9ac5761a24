"""A transaction whose records go to a file of its own, and join the packs when it ends."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.store.packs import Packs
from aip.shell.store.transaction import Tail, Transaction, choose_pack, open_tail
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
            pack, start = choose_pack(layout, index, packs, empty=is_large)
            if is_large:
                os.rename(spool.path, layout.pack(pack))
            with open_tail(layout, pack, start) as tail:
                with tail.cut_back_on_failure():
                    if not is_large:
                        _copy(spool, tail, size)
                    note = txn.seal(tail)
                txn.commit(tail, note)


@contextmanager
def _open_spool(layout: Layout) -> Iterator[Tail]:
    """It is locked for as long as its writer lives."""
    _sweep(layout)
    path = f"{layout.packs}/{os.urandom(8).hex()}{_SUFFIX}"
    with files.descriptor(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)) as fd:
        try:
            lock.try_lock(fd)
            yield Tail(path=path, fd=fd, pack=0, start=0)
        finally:
            with suppress(OSError):
                os.unlink(path)


def _sweep(layout: Layout) -> None:
    """Removes what killed writers left. An empty spool may be about to be locked."""
    for name in os.listdir(layout.packs):
        if name.endswith(_SUFFIX):
            path = f"{layout.packs}/{name}"
            with suppress(OSError), open(path, "rb") as file:
                if file.read(1) and lock.try_lock(file.fileno()):
                    os.unlink(path)


def _copy(spool: Tail, tail: Tail, size: int) -> None:
    with (
        files.naming(tail.path),
        open(spool.fd, "rb", closefd=False) as source,
        open(tail.fd, "wb", closefd=False) as target,
    ):
        target.seek(tail.start)
        target.write(source.read(size))
