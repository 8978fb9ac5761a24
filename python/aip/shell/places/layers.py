"""Private layers: overlays that show a directory, and take every write to it."""

import os
import re
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress

from aip.core import paths
from aip.core.run.placement import Mount
from aip.shell.system import engine, files
from aip.shell.system.git_directories import upward
from aip.shell.system.removal import remove_tree


class Layer:
    """Over `target`, with its own files in the new directory `home`. It shows `lower`, by default
    the target itself. Paths count from `root`, which is the target or lies in it."""

    def __init__(
        self, target: str, home: str, *, lower: str | None = None, root: str | None = None
    ) -> None:
        self.target, self.root = target, root or target
        self._home, self._lower, self._mounted = home, lower or target, 0
        self.upper = self.written_to(self.root)
        self._make_way_to(self.root)
        try:
            # Only the real root may set this, and then directories can be renamed too.
            os.setxattr(home, "trusted.overlay.opaque", b"n")
            self._opaque, self._options = "trusted.overlay.opaque", "redirect_dir=on,metacopy=off"
        except OSError:
            os.setxattr(home, "user.overlay.opaque", b"n")
            self._opaque, self._options = "user.overlay.opaque", "userxattr"

    def mount(self, over: Sequence[Layer] = ()) -> Mount:
        """`volatile` spares unmounting a sync of the whole disk, and uses up the work directory."""
        self._mounted += 1
        os.mkdir(work := f"{self._home}/work{self._mounted}")
        lower = [*(layer.written_to(self.target) for layer in over), self._lower]
        options = f"{self._options},index=off,volatile"
        return Mount(self.target, (*lower, self.written_to(self.target), work), options)

    def make_directory(self, path: str) -> None:
        for directory in [*paths.ancestors(path), path] if path else ():
            full = f"{self.upper}/{directory}"
            if os.path.isdir(full) and not os.path.islink(full):
                continue
            if replaces := os.path.lexists(full):
                os.unlink(full)
            os.mkdir(full)
            self._resemble(f"{self.root}/{directory}")
            if replaces:
                self.make_opaque(directory)

    def freeze_file(self, path: str) -> None:
        """Keeps an absolute path as it is now, if there is such a file."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISREG(os.lstat(path).st_mode):
                shutil.copy2(path, self.room_for(path))

    def room_for(self, path: str) -> str:
        """Like `written_to`, with the directories above it made."""
        self._make_way_to(os.path.dirname(path))
        return self.written_to(path)

    def make_opaque(self, directory: str) -> None:
        os.setxattr(f"{self.upper}/{directory}", self._opaque, b"y")

    def is_opaque(self, directory: str) -> bool:
        with suppress(OSError):
            return os.getxattr(f"{self.upper}/{directory}", self._opaque) == b"y"
        return False

    def hide(self, path: str) -> None:
        self.clear(path)
        os.mknod(f"{self.upper}/{path}", stat.S_IFCHR, 0)

    def clear(self, path: str) -> None:
        """Makes room for a new entry."""
        self.make_directory(paths.split(path)[0])
        with suppress(FileNotFoundError):
            remove_tree(f"{self.upper}/{path}")

    def drop(self) -> None:
        """Removes most of it without the GIL, for which the next run would otherwise wait."""
        engine.try_remove(self.written_to(self.target))

    def written_to(self, path: str) -> str:
        """Where a write to an absolute path below the target goes."""
        return f"{self._home}/upper{path[len(self.target) :]}"

    def _make_way_to(self, directory: str) -> None:
        os.makedirs(self.written_to(directory), exist_ok=True)
        for each in upward(directory):
            if paths.within(each, self.target):
                self._resemble(each)

    def _resemble(self, directory: str) -> None:
        """A directory of the layer stands for the one below, with its owner and mode."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISDIR((below := os.lstat(directory)).st_mode):
                os.chmod(self.written_to(directory), stat.S_IMODE(below.st_mode) | 0o700)
                files.own_like(below, self.written_to(directory))


def mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    octal = re.compile(rb"\\(\d{3})")
    return [os.fsdecode(octal.sub(lambda n: bytes([int(n[1], 8)]), each)) for each in escaped]
