"""What hooks remember from one event to the next. All of it can be lost."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from aip.core import limits
from aip.core.errors import AipError
from aip.core.model import encoding
from aip.shell.store.layout import Layout
from aip.shell.system import files
from aip.shell.system.lock import WriterLock

_KEPT_SECONDS = 7 * 24 * 3600


class Memory:
    def __init__(self, layout: Layout) -> None:
        self._directory = layout.turns
        os.makedirs(self._directory, 0o700, exist_ok=True)

    @contextmanager
    def holding(self, key: str) -> Iterator[None]:
        """One event can arrive twice at once. The second waits for as long as the checks take."""
        with WriterLock(f"{self._path(key)}.lock", patient=True):
            os.utime(f"{self._path(key)}.lock")
            yield

    def get[T](self, key: str, shape: type[T], seconds: float = _KEPT_SECONDS) -> T | None:
        with suppress(OSError, AipError, msgspec.DecodeError):
            if _age(path := self._path(key)) < seconds:
                content = files.read_regular(path, limits.REPORT_BYTES, "storage")
                return msgspec.msgpack.decode(content or b"", type=shape)
        return None

    def put(self, key: str, value: object) -> None:
        with suppress(UnicodeEncodeError):
            files.write_disposable(self._path(key), msgspec.msgpack.encode(value))

    def forget(self, prefix: str = "", seconds: float = _KEPT_SECONDS) -> None:
        for name in os.listdir(self._directory):
            with suppress(FileNotFoundError):
                if name.startswith(prefix) and _age(path := f"{self._directory}/{name}") > seconds:
                    os.unlink(path)

    def _path(self, key: str) -> str:
        """A key begins with its kind."""
        digest = encoding.artifact_id(key.encode(errors="replace"))
        return f"{self._directory}/{key.partition(' ')[0]}-{digest}"


def _age(path: str) -> float:
    return time.time() - os.stat(path).st_mtime
