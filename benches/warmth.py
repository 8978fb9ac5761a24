"""Keeps files in the page cache. Some virtual machines drop an idle page within seconds, which is
less than it takes to read a million files once. Without the right to lock memory it only reads."""

import ctypes
import mmap
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_FILES_PER_PROCESS = 30_000
"""A process may have only about 65,000 mappings."""
_TOUCHED_BYTES = 2500 << 20


@contextmanager
def held(*directories: Path) -> Iterator[None]:
    paths = [
        f"{at}/{name}" for top in directories for at, _, names in os.walk(top) for name in names
    ]
    with ExitStack() as stack:
        holders = []
        for start in range(0, len(paths), _FILES_PER_PROCESS):
            argv, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
            holder = stack.enter_context(subprocess.Popen(argv, stdin=pipe, stdout=pipe))
            listing = os.fsencode("\0".join(paths[start : start + _FILES_PER_PROCESS]))
            holder.stdin.write(b"%d\n%s" % (len(listing), listing))
            holder.stdin.flush()
            holders.append(holder)
        for holder in holders:
            assert holder.stdout.readline(), "a process that holds pages has failed"
        yield


def touch_free_memory() -> None:
    """A virtual machine gives free pages back to its host, and whoever uses them next waits for
    them. That doubled the time to write a tree, for any tool, in some runs and not in others."""
    if sys.platform == "linux":
        size = min(_TOUCHED_BYTES, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2)
        subprocess.run([sys.executable, "-I", "-S", "-c", f"b'.' * {size}"], check=True)


def _hold() -> None:
    libc, number = ctypes.CDLL(None), ctypes.c_long
    libc.mmap.restype = ctypes.c_void_p
    for path in sys.stdin.buffer.read(int(sys.stdin.buffer.readline())).split(b"\0"):
        if os.path.isfile(path) and (size := os.path.getsize(path)):
            with open(path, "rb", buffering=0) as file:
                flags = mmap.PROT_READ, mmap.MAP_SHARED
                start = libc.mmap(None, number(size), *flags, file.fileno(), number(0))
                if libc.mlock(ctypes.c_void_p(start), number(size)):
                    while file.read(1 << 20):
                        pass
    print(flush=True)
    sys.stdin.buffer.read()


if __name__ == "__main__":
    _hold()
