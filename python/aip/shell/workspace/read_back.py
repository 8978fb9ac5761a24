"""Checks that a directory which was just written holds exactly a state's paths, bytes and modes."""

import os
from collections.abc import Mapping

from aip.core import paths
from aip.core.model.trees import Contents
from aip.shell.system import engine
from aip.shell.system.progress import phase
from aip.shell.workspace import listings, scan
from aip.shell.workspace.listings import CachedDirectory
from aip.shell.workspace.unpacking import Columns


def read_back(
    root: int,
    expected: Mapping[str, Contents],
    columns: Mapping[str, Columns],
    clock: engine.Clock | None,
) -> tuple[dict[str, CachedDirectory], dict[str, str]]:
    """What was seen, as the stamp cache holds it, and each path that differs or, with a remark,
    cannot be read."""
    jobs = [(path, files.names) for path, files in columns.items()]
    with phase("listing directories", len(jobs)) as tick:
        listed = engine.list_dirs(root, list(columns), clock, tick)
    with phase("reading files", sum(len(names) for _, names in jobs)) as tick:
        readings = engine.read_files(root, jobs, clock, None, tick)
    seen, differing = {}, {}
    for (path, names), listing, reading in zip(jobs, listed, readings, strict=True):
        (own, groups), fault = listing
        stamps, kinds, ids, _, failed = reading
        subdirectories = expected[path].subdirectories
        seen[path] = listings.cached(own, names, stamps, subdirectories)
        if fault:
            differing[path or "."] = _remark(fault)
            continue
        # A name of the wrong type fails to be read or listed, so only the names are compared.
        odd = {*names, *subdirectories}.symmetric_difference(listings.split(b"".join(groups)))
        found = Columns(names=names, kinds=kinds, ids=ids)
        if odd or failed or found != columns[path]:
            remarks = dict.fromkeys([*odd, *_altered(columns[path], found)], "")
            remarks |= {names[number]: _remark(cause) for number, cause in failed}
            differing |= {paths.join(path, name): remark for name, remark in remarks.items()}
    return seen, differing


def _altered(written: Columns, found: Columns) -> list[str]:
    return [
        name
        for at, name in enumerate(written.names)
        if (written.kinds[at], written.ids[at]) != (found.kinds[at], found.ids[at])
    ]


def _remark(fault: engine.Fault) -> str:
    number = scan.errno_of(fault)
    return "" if number in scan.MOVED else f": {os.strerror(number)}"
