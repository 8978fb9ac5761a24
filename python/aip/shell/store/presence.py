"""Lets a command that deletes have the store to itself.

Every command holds a shared `flock` on the packs' directory, but lets go of it while it waits for
a program that it runs. For that time it holds another, which says that it will be back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from aip.shell.store.layout import Layout
from aip.shell.system import files, lock

_TRIES_AT_THE_GATE = 100
"""About two seconds' worth. Whoever is inside may be waiting for a helper that is not."""


class Presence:
    """`fd` is the packs' directory. The store's own is a gate, which keeps a stream of new commands
    from starving one that waits to be alone."""

    def __init__(self, layout: Layout, fd: int) -> None:
        self._layout, self._fd = layout, fd

    def enter(self) -> None:
        with files.open_directory(self._layout.directory) as gate:
            lock.wait_until(lambda: lock.try_lock(gate, shared=True))
            lock.unlock(gate)
        lock.wait_until(lambda: lock.try_lock(self._fd, shared=True))

    def leave(self) -> None:
        lock.unlock(self._fd)

    @contextmanager
    def away(self) -> Iterator[None]:
        """The caller keeps no place of a record across this."""
        running = lock.open_lock(self._layout.running)
        try:
            lock.take(running, shared=True)
            self.leave()
            try:
                yield
            finally:
                # What a run has found must not be lost to a timeout.
                lock.take(self._fd, shared=True)
        finally:
            lock.release(running)

    def be_alone(self, *, beside_runs: bool) -> bool:
        """Until the store is closed. Says whether any command is away."""
        self.leave()
        with files.open_directory(self._layout.directory) as gate:
            tries = count()

            def is_alone() -> bool:
                is_closing = next(tries) // _TRIES_AT_THE_GATE % 2 == 0
                if not (is_closing and lock.try_lock(gate)):
                    lock.unlock(gate)
                if not lock.try_lock(self._fd):
                    return False
                if beside_runs or not lock.is_held(self._layout.running, even_shared=True):
                    return True
                self.leave()
                lock.unlock(gate)
                return False

            try:
                lock.wait_until(is_alone)
            finally:
                lock.unlock(gate)
        return lock.is_held(self._layout.running, even_shared=True)
