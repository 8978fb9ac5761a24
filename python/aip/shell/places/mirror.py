"""Makes directories of a copy's home equal others, at the cost of what differs."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aip.core import paths
from aip.core.errors import AipError
from aip.core.run.ignored_paths import names_its_place
from aip.core.run.path_moves import redirected
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.system.space import require_space

_FICLONE = 0x40049409
_FILES_PER_TASK = 256
_SCRIPT_BYTES = 1 << 20


class Mirror:
    """`moves` gives the twin of each real directory: links and installed scripts are led there.
    `recorded` says what the state has at a path of the copy, which then stays."""

    def __init__(self, moves: Mapping[str, str], recorded: Callable[[str], str | None]) -> None:
        self._moves, self._recorded = moves, recorded
        self._files: list[tuple[str, str, os.stat_result]] = []
        self._began = self._ended = 0

    def reflect(self, twins: Mapping[str, str], marker: str) -> None:
        """A file is kept only if neither side has changed since the last time. The mtime of the
        file `marker` is when that began, and its ctime when it ended."""
        with suppress(FileNotFoundError):
            self._began, self._ended = os.stat(marker).st_mtime_ns, os.stat(marker).st_ctime_ns
            os.unlink(marker)
        with open(marker + ".new", "wb") as file:
            began = os.fstat(file.fileno()).st_ctime_ns
        self._reflect(twins)
        os.utime(marker + ".new", ns=(began, began))
        os.rename(marker + ".new", marker)

    def _reflect(self, twins: Mapping[str, str]) -> None:
        with phase("comparing dependencies") as tick:
            for origin, target in twins.items():
                os.makedirs(os.path.dirname(target), exist_ok=True)
                old = os.lstat(target) if os.path.lexists(target) else None
                pending = [(origin, target, os.lstat(origin), old, True)]
                while pending:
                    pending += self._step(*pending.pop())
                    tick(len(self._files))
        if files := self._files:
            require_space(os.path.dirname(files[0][1]), [found.st_size for _, _, found in files])
            tasks = [
                files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)
            ]
            with phase("copying dependencies", len(files)) as tick:
                pool = ThreadPoolExecutor(os.cpu_count())
                try:
                    for number, _ in enumerate(pool.map(self._copy_files, tasks), 1):
                        tick(min(number * _FILES_PER_TASK, len(files)))
                finally:
                    pool.shutdown(cancel_futures=True)

    def _step(
        self,
        origin: str,
        target: str,
        found: os.stat_result,
        old: os.stat_result | None,
        may_be_recorded: bool,
    ) -> list[tuple[str, str, os.stat_result, os.stat_result | None, bool]]:
        """Mirrors one path, and gives the arguments for what lies directly inside it."""
        kind, is_directory = may_be_recorded and self._recorded(target), stat.S_ISDIR(found.st_mode)
        if kind and not (kind == "dir" and is_directory):
            return []
        if old and not (is_directory and stat.S_ISDIR(old.st_mode)):
            is_untouched = found.st_ctime_ns < self._began and old.st_ctime_ns <= self._ended
            if stat.S_ISREG(found.st_mode) and is_untouched and _metadata(old) == _metadata(found):
                return []
            remove_tree(target)
            old = None
        if stat.S_ISLNK(found.st_mode):
            os.symlink(self._link_text(origin, target), target)
        elif stat.S_ISREG(found.st_mode):
            self._files.append((origin, target, found))
        if not is_directory:
            return []
        if paths.within(target, origin):
            raise AipError("invalid-argument", f"the copy lies inside {origin}")
        if not old:
            os.mkdir(target, 0o755)
        wanted, there = _listing(origin), _listing(target) if old else {}
        for name in there.keys() - wanted:
            if not (kind and self._recorded(f"{target}/{name}")):
                remove_tree(f"{target}/{name}")
        return [
            (f"{origin}/{name}", f"{target}/{name}", each, there.get(name), bool(kind))
            for name, each in wanted.items()
        ]

    def _link_text(self, origin: str, target: str) -> str:
        """A link to anything that has a twin leads there; any other, where it led."""
        leads = os.path.normpath(os.path.join(os.path.dirname(origin), os.readlink(origin)))
        above, name = os.path.split(leads)
        for spelling in (leads, os.path.join(os.path.realpath(above), name)):
            for original in sorted(self._moves, key=len, reverse=True):
                if paths.within(spelling, original):
                    twin = self._moves[original] + spelling[len(original) :]
                    return os.path.relpath(twin, os.path.dirname(target))
        return leads

    def _copy_files(self, files: list[tuple[str, str, os.stat_result]]) -> None:
        for origin, target, found in files:
            # A tool may be at work in the workspace.
            with suppress(FileNotFoundError):
                relocated = found.st_size < _SCRIPT_BYTES and self._relocate(origin, target)
                if not relocated and not _clone(origin, target):
                    shutil.copyfile(origin, target)
                os.chmod(target, stat.S_IMODE(found.st_mode))
                if not relocated:
                    os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))

    def _relocate(self, origin: str, target: str) -> bool:
        if not names_its_place(origin):
            return False
        with open(origin, "rb") as file:
            text = os.fsdecode(file.read())
        if "\0" in text or (moved := redirected(text, self._moves)) == text:
            return False
        with open(target, "xb") as file:
            file.write(os.fsencode(moved))
        return True


def _listing(directory: str) -> dict[str, os.stat_result]:
    found = {}
    with suppress(FileNotFoundError), os.scandir(directory) as listing:
        for entry in listing:
            with suppress(FileNotFoundError):
                found[entry.name] = entry.stat(follow_symlinks=False)
    return found


def _metadata(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_mode, found.st_size, found.st_mtime_ns


def _clone(origin: str, target: str) -> bool:
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(os.fsencode(origin), os.fsencode(target), 0)
    if sys.platform == "linux":
        with open(origin, "rb", 0) as source, open(target, "xb", 0) as copy, suppress(OSError):
            fcntl.ioctl(copy, _FICLONE, source.fileno())
            return True
    return False
