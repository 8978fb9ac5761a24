"""Looks for what a compiler leaves behind, and reads what that says of its origin."""

import mmap
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from aip.core import paths
from aip.core.judge import products
from aip.core.run.ignored_paths import is_litter
from aip.shell.places.redirection import search_paths
from aip.shell.places.redirection.search_paths import read_text as read_text

_OBJECT = re.compile(r".*\.(o|obj|a|so|dylib|dll|rlib|rmeta|class|jar|mod|hi|cm[iox]|pch|gch|wasm)")
_CARGOS_OWN = ("deps", "build", "incremental", ".fingerprint")


def files_below(top: str, *, without_cargos: bool = False) -> Iterable[str]:
    """At or below it. Cargo has directories of its own, from which it uses nothing stale."""

    def skips(directory: str) -> bool:
        above, name = os.path.split(directory)
        if without_cargos and name in _CARGOS_OWN and os.path.exists(f"{above}/.fingerprint"):
            return True
        return name == paths.GIT_DIR or is_litter(name)

    return [top] if os.path.isfile(top) else search_paths.files_below(top, skips, links=False)


def is_newer(path: str, since: int) -> bool:
    """Whether it is a file that was written after that time in nanoseconds."""
    with suppress(OSError):
        found = os.lstat(path)
        return stat.S_ISREG(found.st_mode) and found.st_ctime_ns > since
    return False


def is_binary(path: str) -> bool:
    return bool(_OBJECT.fullmatch(path)) or is_linked(path)


def is_linked(path: str) -> bool:
    """Whether it is a program or a shared library."""
    return products.is_library(path) or (os.access(path, os.X_OK) and "\0" in read_text(path, 16))


def contains(path: str, texts: Iterable[str]) -> bool:
    with _mapped(path) as data:
        return any(data.find(os.fsencode(text)) >= 0 for text in texts)


def members_contain(archive: str, texts: Collection[str]) -> bool:
    import zipfile
    import zlib

    unreadable = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
    with suppress(*unreadable), zipfile.ZipFile(archive) as opened:
        classes = (opened.read(name) for name in opened.namelist() if texts)
        return any(os.fsencode(text) in data for data in classes for text in texts)
    return False


def go_package_of(path: str) -> str | None:
    """The main one, as `go version -m` shows it."""
    with _mapped(path) as data:
        found = re.search(rb"path\t(\S+)\n(mod|dep|build)\t", data)
        return os.fsdecode(found[1]) if found else None


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap | bytes]:
    """A file that is gone or empty has no bytes."""
    with ExitStack() as stack:
        data: mmap.mmap | bytes = b""
        with suppress(OSError, ValueError), open(path, "rb") as file:
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        yield data


def symbols_of(path: str) -> list[str]:
    """There are none in a stripped file."""
    return _strings(path, ".strtab")


def compilers_of(path: str) -> set[str]:
    """With their exact versions. Stripping keeps these."""
    return set(filter(None, _strings(path, ".comment")))


def _strings(path: str, section: str) -> list[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError), open(path, "rb") as file:
        if found := ELFFile(file).get_section_by_name(section):
            return os.fsdecode(found.data()).split("\0")
    return []
