"""Looks for what a compiler leaves behind."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress

from aip.core import paths
from aip.core.run.ignored_paths import is_litter
from aip.shell.places.redirection.search_paths import read_text

_OBJECT = re.compile(r".*\.(o|obj|a|so|dylib|dll|rlib|rmeta|class|jar|mod|hi|cm[iox]|pch|gch|wasm)")


def has_binary(tops: Iterable[str], *, since: int = 0) -> bool:
    """At or below these paths, written after that time in nanoseconds."""
    pending = list(tops)
    while pending:
        name = os.path.basename(path := pending.pop())
        if name == paths.GIT_DIR or is_litter(name):
            continue
        with suppress(OSError):
            found = os.lstat(path)
            if stat.S_ISDIR(found.st_mode):
                pending += [f"{path}/{each}" for each in os.listdir(path)]
            elif found.st_ctime_ns > since and _is_binary(path, found.st_mode):
                return True
    return False


def _is_binary(path: str, mode: int) -> bool:
    if not stat.S_ISREG(mode):
        return False
    return bool(_OBJECT.fullmatch(path) or (mode & 0o111 and read_text(path, 2) != "#!"))
