"""Finds the Pythons that a command may start, and where they import from."""

import os
from collections.abc import Mapping, Sequence
from os.path import dirname, isdir, isfile, join, lexists, realpath

from aip.core.run import redirect as core
from aip.shell.places.redirection.search_paths import children_of, entries_of, names_in, read_text


def program_directories(
    environment: Mapping[str, str], program: str, arguments: Sequence[str], roots: core.Roots
) -> list[str]:
    """Every `bin` directory from which the command is likely to start a Python."""
    directories = [entry for entry in environment.get("PATH", os.defpath).split(":") if entry]
    places = [program] if "/" in program else [f"{entry}/{program}" for entry in directories]
    programs = core.named_programs(" ".join(arguments))
    if path := next(filter(isfile, (join(roots.copy, place) for place in places)), None):
        programs += [path, realpath(path), *core.named_programs(read_text(path, 512))]
    prefixes = [entry.path for entry in entries_of(roots.source) if entry.is_dir()]
    for home in core.managed_homes(environment.get("HOME", ""), names_in(roots.source)):
        prefixes += children_of(home)
    prefixes += [
        join(roots.source, environment[name])
        for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
        if name in environment
    ]
    directories += map(dirname, programs)
    directories += [prefix + "/bin" for prefix in prefixes if isfile(prefix + "/pyvenv.cfg")]
    return list(dict.fromkeys(directories))


def sites_of(directory: str, environment: Mapping[str, str]) -> set[str]:
    """The `site-packages` directories that programs in `directory` may import from."""
    directory = os.path.normpath(directory)
    prefixes = [dirname(directory)]
    if configuration := read_text(prefixes[0] + "/pyvenv.cfg"):
        prefixes += core.shared_prefix(configuration)
    elif not any(lexists(f"{directory}/{name}") for name in ("python3", "python", "pytest")):
        return set()
    if not configuration or len(prefixes) > 1:
        home = environment.get("HOME") or os.path.expanduser("~")
        prefixes += [dirname(realpath(prefixes[-1] + "/bin"))]
        # Debian's Python keeps what pip installs under /usr/local.
        prefixes += [prefixes[-1] + "/local", environment.get("PYTHONUSERBASE") or home + "/.local"]
        for parent in (*core.shim_homes(directory), home + "/Library/Python"):
            prefixes += children_of(parent)
    sites = (
        f"{prefix}/lib/{version}/{name}"
        for prefix in set(prefixes)
        for version in filter(core.is_interpreter, names_in(prefix + "/lib"))
        for name in ("site-packages", "dist-packages")
    )
    return set(map(realpath, filter(isdir, sites)))
