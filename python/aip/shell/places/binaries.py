"""Looks for what a compiler leaves behind."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aip.core import paths
from aip.core.run.ignored_paths import is_litter
from aip.shell.places.redirection.search_paths import read_text

_OBJECT = re.compile(r".*\.(o|obj|a|so|dylib|dll|rlib|rmeta|class|jar|mod|hi|cm[iox]|pch|gch|wasm)")
_LIBRARY = re.compile(rb"([^/]+\.(so|dylib))[.\d]*$")


class Program(NamedTuple):
    """An `old` one, where a run would write it `new`, and the ignored directory that holds that."""

    old: str
    new: str
    home: str


def below(tops: Iterable[str], *, since: int = 0) -> Iterator[str]:
    """Those at or below these paths that were written after that time in nanoseconds."""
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
                yield path


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK) and any(below([path]))


def renews(binary: str, programs: Sequence[Program]) -> bool:
    """Whether a new binary is one of them, or a library that one is linked to. One that has built
    a program in another directory is a tool, and not what is tested."""
    if any(binary == program.new for program in programs):
        return True
    if library := _LIBRARY.search(os.fsencode(binary)):
        return any(library[1] in Path(program.old).read_bytes() for program in programs)
    return is_program(binary) and not any(paths.within(binary, each.home) for each in programs)


def _is_binary(path: str, mode: int) -> bool:
    if not stat.S_ISREG(mode):
        return False
    return bool(_OBJECT.fullmatch(path) or (mode & 0o111 and read_text(path, 2) != "#!"))
