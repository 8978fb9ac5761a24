"""Symbolic links that would lead a command from its copy back to the workspace."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os.path import basename, dirname, isdir, islink, join, realpath

from aip.core.run import redirect as core
from aip.shell.places.redirection.search_paths import make_link, packages_in, write_text

_MISSING = '#!/bin/sh\necho "$0: the state has no such program" >&2\nexit 127\n'


def _twin(link: str, roots: core.Roots) -> str | None:
    """Where in the copy a link should lead, if it leads to a recorded path of the workspace."""
    target = realpath(link) if islink(link) else ""
    return roots.twin(target) if target and roots.records(target, isdir(target)) else None


@contextmanager
def redirected_links(links: Sequence[str], roots: core.Roots) -> Iterator[bool]:
    """Points the state's own absolute links into the copy for the length of a block, and says
    whether there were any. Those that the command leaves alone get their targets back."""
    moved = {}
    for link in (join(roots.copy, path) for path in links):
        is_absolute = islink(link) and os.path.isabs(target := os.readlink(link))
        if is_absolute and (twin := _named_twin(target, roots) or _twin(link, roots)):
            moved[link] = (target, twin)
    for link, (_, twin) in moved.items():
        _retarget(link, twin)
    try:
        yield bool(moved)
    finally:
        for link, (target, twin) in moved.items():
            with suppress(OSError):
                if realpath(dirname(link)) == dirname(link) and os.readlink(link) == twin:
                    _retarget(link, target)


def _named_twin(target: str, roots: core.Roots) -> str:
    """The last name is not followed: the workspace may have a link there that the state has not."""
    path = join(realpath(dirname(target)), basename(target))
    return roots.twin(path) if roots.records(path, isdir(path)) else ""


def _retarget(link: str, target: str) -> None:
    os.unlink(link)
    os.symlink(target, link)


def redirect_linked_entry(name: str, entry: str, roots: core.Roots, scratch: str) -> list[str]:
    """An ignored directory on a search path may link to recorded code, as `node_modules` and its
    `.bin` do in a monorepo. A directory of links into the copy then stands in for it."""
    if name == "PYTHONPATH" or not os.path.isabs(entry) or not roots.holds(realpath(entry)):
        return [entry]
    members = packages_in(entry)
    twins = {member: _twin(member, roots) for member in members}
    if not any(twins.values()):
        return [entry]
    stand_in = join(scratch, f"search-{os.urandom(3).hex()}")
    for member, twin in twins.items():
        path = join(stand_in, os.path.relpath(member, entry))
        if name == "PATH" and twin and not os.path.exists(twin):
            write_text(path, _MISSING, 0o700)
        elif twin or name != "PATH":
            make_link(twin or member, path)
    return [stand_in, entry] if name == "PATH" else [stand_in]
