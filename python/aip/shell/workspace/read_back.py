"""Checks that a directory which was just written holds exactly a state's paths, bytes and modes."""

import os
from collections.abc import Mapping
from operator import attrgetter

from aip.core import paths
from aip.core.model.objects import Entry
from aip.core.model.trees import Contents
from aip.core.workspace import observation
from aip.core.workspace.observation import Directory
from aip.shell.system import engine
from aip.shell.system.progress import phase
from aip.shell.workspace import scan

_NAME, _KIND, _ID = map(attrgetter, ("name", "kind", "id"))


def read_back(
    root: int, expected: Mapping[str, Contents], clock: engine.Clock | None
) -> tuple[dict[str, Directory], dict[str, str]]:
    """What was seen, as the stamp cache holds it, and each path that differs or, with a remark,
    cannot be read."""
    jobs = [(path, list(map(_NAME, files))) for path, (files, _) in expected.items()]
    with phase("listing directories", len(jobs)) as tick:
        listings = engine.list_dirs(root, list(expected), clock, tick)
    with phase("reading files", sum(len(names) for _, names in jobs)) as tick:
        outcomes = engine.read_files(root, jobs, clock, None, tick)
    seen, differing = {}, {}
    for (path, names), listing, outcome in zip(jobs, listings, outcomes, strict=True):
        (own, groups), fault = listing
        stamps, kinds, ids, _, failed = outcome
        files, subdirectories = expected[path]
        seen[path] = observation.directory(own, names, stamps, subdirectories)
        if fault:
            differing[path or "."] = _remark(fault)
            continue
        # A name of the wrong type fails to be read or listed, so only the names are compared.
        odd = {*names, *subdirectories}.symmetric_difference(observation.split(b"".join(groups)))
        if odd or failed or ids != list(map(_ID, files)) or kinds != list(map(_KIND, files)):
            remarks = dict.fromkeys([*odd, *_altered(files, kinds, ids)], "")
            remarks |= {names[number]: _remark(cause) for number, cause in failed}
            differing |= {paths.join(path, name): remark for name, remark in remarks.items()}
    return seen, differing


def _altered(files: list[Entry], kinds: list[str], ids: list[str]) -> list[str]:
    found = zip(files, kinds, ids, strict=True)
    return [file.name for file, kind, identity in found if (file.kind, file.id) != (kind, identity)]


def _remark(fault: engine.Fault) -> str:
    return "" if fault[1] in scan.MOVED else f": {os.strerror(fault[1])}"
