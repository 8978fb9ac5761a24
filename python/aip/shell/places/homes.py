"""The private directory where copies of states live, and its cleaning.

Each copy has a home there, which is locked while a command uses it. The copy itself is `work`.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aip.core import names
from aip.core.errors import AipError, printable
from aip.core.model import encoding
from aip.core.results.types import Cleaning, CopyInfo
from aip.shell.system import lock
from aip.shell.system.removal import reclaim, remove_tree
from aip.shell.workspace.materialize import is_inside

POOL = "pool"
_ELSEWHERE = "set AIP_RUN_DIR to a directory of your own outside the repository"


class Home:
    def __init__(self, path: str) -> None:
        self.path = path
        self.work = f"{path}/work"
        self.stamps = f"{path}/stamps"
        self.unsaved = f"{path}/unsaved"
        """Exists while the copy may hold someone's only edits."""
        self.pooled = os.path.basename(path).startswith(POOL)

    def remove(self) -> None:
        remove_tree(self.path)


def parent_of(source: str) -> str:
    """The directory for one repository's copies. Others share the temporary directory, so what
    is already there is trusted only if it is a directory that this user alone can enter."""
    configured = os.environ.get("AIP_RUN_DIR")
    base = os.path.realpath(configured or os.environ.get("TMPDIR") or "/tmp")
    existing = base
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if is_inside(existing, source):
        message = f"copies would be made in {printable(base)}, which is inside the repository"
        raise AipError("invalid-destination", message, _ELSEWHERE)
    os.makedirs(base, 0o700, exist_ok=True)
    path = os.path.join(base, f"aip-{os.geteuid()}")
    for directory in (
        path,
        path := f"{path}/{names.short(encoding.artifact_id(os.fsencode(source)))}",
    ):
        with suppress(FileExistsError):
            os.mkdir(directory, 0o700)
        found = os.lstat(directory)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            message = f"{printable(directory)} is not a private directory of this user"
            raise AipError("invalid-destination", message, _ELSEWHERE)
    return path


def homes(parent: str) -> list[Home]:
    with os.scandir(parent) as entries:
        found = sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return [Home(path) for path in found]


@contextmanager
def held(home: Home) -> Iterator[bool]:
    """Locks a home unless it is busy or gone, and says whether it did."""
    try:
        fd = os.open(home.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        fd = None
    try:
        yield fd is not None and lock.try_lock(fd) and os.path.isdir(home.path)
    finally:
        if fd is not None:
            lock.release(fd)


@contextmanager
def new_home(parent: str, prefix: str) -> Iterator[Home]:
    while True:
        home = Home(f"{parent}/{prefix}-{os.urandom(4).hex()}")
        os.mkdir(home.path, 0o700)
        with held(home) as locked:
            # Otherwise a concurrent `clean` took it for an abandoned one.
            if locked:
                yield home
                return


@contextmanager
def temporary(source: str) -> Iterator[str]:
    """A private directory for the length of a block. After a crash, `clean` removes it."""
    with new_home(parent_of(source), "transfer") as home:
        try:
            yield home.path
        finally:
            with suppress(OSError):
                home.remove()


def clean(source: str, older_than: float, dry_run: bool, unsaved: bool) -> Cleaning:
    removed, skipped = [], []
    for home in homes(parent_of(source)):
        with held(home) as locked:
            if not locked:
                skipped += [CopyInfo(home.work, None, "in use")] if os.path.isdir(home.path) else []
            elif older_than and time.time() - os.stat(home.path).st_mtime < older_than:
                continue
            elif os.path.exists(home.unsaved) and not unsaved:
                skipped.append(CopyInfo(home.work, None, "may hold unsaved edits"))
            else:
                removed.append(CopyInfo(home.work, reclaim(home.path, dry_run=dry_run), None))
    return Cleaning(removed, skipped, sum(copy.bytes or 0 for copy in removed), dry_run)
