"""Creates files from stored artifacts."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from aip.core import paths
from aip.core.errors import AipError, Code, path_error
from aip.core.model.ids import ObjectId
from aip.core.model.objects import Entry, Kind
from aip.shell.store.faults import damaged
from aip.shell.store.store import Store
from aip.shell.system import engine
from aip.shell.system.progress import phase

ODD_NAMES = "the filesystem may fold case or normalize Unicode, or not allow such a name"
_MODES = {"file": 0o644, "exec": 0o755, "link": engine.LINK_MODE}
_NAME_ERRORS = (errno.EEXIST, errno.EILSEQ, errno.EINVAL, errno.ENAMETOOLONG)


class Columns(NamedTuple):
    """One directory's files, in the form that the engine takes and gives."""

    names: list[str]
    kinds: list[Kind]
    ids: list[ObjectId]

    @classmethod
    def of(cls, files: Sequence[Entry]) -> Columns:
        return cls([e.name for e in files], [e.kind for e in files], [e.id for e in files])


def unpack(
    store: Store,
    root: int,
    directories: Mapping[str, Columns],
    artifacts: engine.Artifacts,
    *,
    rehash: bool,
    aliases: Mapping[str, str] | None = None,
) -> None:
    """Creates each file, exclusively, and any directory that it needs. `aliases` has the paths
    that errors should give for temporary names."""
    jobs = [
        (path, files.names, [_MODES[kind] for kind in files.kinds], files.ids)
        for path, files in directories.items()
    ]
    with phase("writing files", sum(len(files.names) for files in directories.values())) as tick:
        failed = store.unpack(root, jobs, artifacts, rehash=rehash, tick=tick)
    if failed:
        directory, name, (_, number) = failed
        if not number:
            files = directories[directory]
            raise damaged(files.ids[files.names.index(name)])
        path = paths.join(directory, name)
        raise _unwritable((aliases or {}).get(path, path), number)


def _unwritable(path: str, number: int) -> AipError:
    code: Code = "no-space" if number in (errno.ENOSPC, errno.EDQUOT) else "materialize-failed"
    hint = ODD_NAMES if number in _NAME_ERRORS else None
    return path_error(code, "cannot write", {path: f": {os.strerror(number)}"}, hint)
