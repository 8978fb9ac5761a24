"""Checks for room on a disk before much is written to it."""

import os
from collections.abc import Sequence

from aip.core.errors import AipError, printable


def require_space(directory: str, sizes: Sequence[int], directories: int = 0) -> None:
    free = os.statvfs(directory)
    block = min(free.f_frsize, 4096) or 1
    needed = (sum([(size + block - 1) // block for size in sizes]) + directories) * block
    available = free.f_bavail * free.f_frsize
    if free.f_blocks and needed > available:
        lack = f"needs {needed / 1e6:,.1f} MB, and {available / 1e6:,.1f} MB are free"
    elif free.f_files and len(sizes) + directories > free.f_favail:
        lack = f"needs {len(sizes) + directories:,} inodes, and {free.f_favail:,} are free"
    else:
        return
    hint = "free some space (`aip clean` removes old copies), or set AIP_RUN_DIR to another disk"
    raise AipError("no-space", f"writing to {printable(directory)} {lack}", hint)
