"""What can go wrong with a store or a disk, as errors that name the cause and the way out."""

import errno
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from aip.core import names
from aip.core.errors import AipError, Code, path_error, plural, printable
from aip.core.model.ids import ObjectId
from aip.shell.system import files

REPAIR = "run `aip repair` to rebuild the index from the packs"
HEAL = (
    "`verify_objects()` lists what is affected, `snapshot(rehash=True)` heals whatever "
    "the workspace still has, and `aip repair` mends the index"
)
_MAKE_ROOM = "free some space (`aip clean` removes old copies) and try again"
_NO_ACCESS = "check that this user can write to the store and its files; if so, run `aip repair`"
_SQLITE_FAULTS: dict[int, tuple[Code, str]] = {
    sqlite3.SQLITE_FULL: ("no-space", _MAKE_ROOM),
    sqlite3.SQLITE_IOERR: ("storage", "check the free space and the system log, and try again"),
    sqlite3.SQLITE_READONLY: ("storage", _NO_ACCESS),
    sqlite3.SQLITE_CANTOPEN: ("storage", _NO_ACCESS),
    sqlite3.SQLITE_BUSY: ("storage", "another program holds it open; try again"),
    sqlite3.SQLITE_PROTOCOL: ("storage", "try again"),
    sqlite3.SQLITE_NOMEM: ("storage", "free some memory; if that is not it, run `aip repair`"),
}
MISREAD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)
"""What a damaged row of the index can lead to. SQLite does not check rows as it reads them."""


def damaged(identity: ObjectId) -> AipError:
    message = f"object {names.short(identity)} is damaged or missing"
    return AipError("damaged", message, HEAL, {"id": identity})


def purged(paths: Collection[str]) -> AipError:
    headline = f"this needs {plural(len(paths), 'file')} whose content was purged"
    hint = "use a state without them; `aip apply` still takes a state's change to other files"
    return path_error("purged", headline, dict.fromkeys(paths, ""), hint)


def read_only(directory: str) -> AipError:
    message = f"the store {printable(directory)} is read-only, and this command must write to it"
    return AipError("storage", message, "make it writable, or pull its states into another")


def closed_to_this_user(directory: str) -> AipError:
    owner = os.stat(directory).st_uid
    why = "may not be entered" if owner == os.geteuid() else f"belongs to another user ({owner})"
    hint = "run AIP as its owner, or change the directory's owner and permissions"
    return AipError("storage", f"the store {printable(directory)} {why}", hint)


@contextmanager
def translated_errors() -> Iterator[None]:
    """No caller of the API sees an `OSError` or a database error."""
    try:
        yield
    except sqlite3.Error as cause:
        number = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        code, hint = _SQLITE_FAULTS.get(number, ("damaged", REPAIR))
        message = f"cannot use the store's index: {printable(str(cause))}"
        if "STRICT" in str(cause):
            code, hint = "unsupported-format", "`aip repair` rebuilds the index for this one"
            message = f"the store's index needs SQLite 3.37, and this is {sqlite3.sqlite_version}"
        if number == sqlite3.SQLITE_IOERR:
            # SQLite does not pass on the errno, and reports most failures for lack of space so.
            message += " (the disk is full or failing)"
        raise AipError(code, message, hint) from cause
    except BrokenPipeError:
        raise
    except OSError as cause:
        if cause.errno in (errno.ENOSPC, errno.EDQUOT):
            raise AipError("no-space", files.describe(cause), _MAKE_ROOM) from cause
        if cause.errno == errno.EBADMSG:
            raise AipError("damaged", "a stored record is damaged", HEAL) from cause
        raise AipError("io", files.describe(cause)) from cause
