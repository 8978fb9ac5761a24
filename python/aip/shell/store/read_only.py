"""Opens the index of a store that cannot be written. SQLite needs files of its own beside one."""

import os
import shutil
from contextlib import ExitStack, closing, suppress
from tempfile import TemporaryDirectory

from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.system import files, lock


def copy_of_index(layout: Layout) -> Index:
    """In memory. Somebody else may be able to write the store, and is kept out while it is
    taken."""
    with TemporaryDirectory(prefix="aip-index-") as directory, ExitStack() as stack:
        with suppress(FileNotFoundError):
            fd = stack.enter_context(files.descriptor(os.open(layout.lock, os.O_RDONLY)))
            lock.wait_until(lambda: lock.try_lock(fd, shared=True))
        # The log goes first, since a checkpoint empties it into the other file.
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{layout.index}-wal", f"{directory}/index-wal")
        shutil.copyfile(layout.index, f"{directory}/index")
        copy = Index(None)
        with closing(Index(f"{directory}/index")) as index:
            index.copy_to(copy)
        return copy
