"""Puts a copy among links to what lies above and beside the workspace.

Tools look upward for their configuration, and projects name `../sibling`.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from aip.core import paths
from aip.shell.places.redirection.search_paths import make_link, packages_in
from aip.shell.system.git_directories import upward
from aip.shell.system.removal import remove_tree

_LEAST_LEVELS = 2
_CROWD = 300
"""Of a directory with more names, such as /tmp, only those that tools look for are linked."""
_LOOKED_FOR = (
    *(".git", ".cargo", "Cargo.toml", "rust-toolchain.toml", "go.work", "go.mod", "pom.xml"),
    *("node_modules", "package.json", "pyproject.toml", "pytest.ini", "conftest.py"),
    *(".python-version", ".tool-versions", "mise.toml", ".nvmrc", ".editorconfig"),
)


def levels_above(root: str) -> list[str]:
    """The directories to show, innermost first. Tools find what is in a home directory anyway."""
    above = upward(root)[1:-1]
    marked = [
        count
        for count, top in enumerate(above, 1)
        if top != os.environ.get("HOME") and any(os.path.lexists(f"{top}/{n}") for n in _LOOKED_FOR)
    ]
    return above[: max([_LEAST_LEVELS, *marked])]


def way_down(root: str) -> str:
    """From the outermost level to the root."""
    levels = levels_above(root)
    return os.path.relpath(root, levels[-1]) if levels else ""


def surround(root: str, copy: str, builds: Sequence[str]) -> None:
    """`copy` lies at the end of `way_down`. All else on that way is replaced. What holds one of
    the workspace's `builds` is left out, so that the copy gets its own."""
    inner, twin = root, copy
    for level in levels_above(root):
        own, inner, twin = os.path.basename(inner), level, os.path.dirname(twin)
        for name in set(os.listdir(twin)) - {own}:
            remove_tree(f"{twin}/{name}")
        with suppress(PermissionError):
            names = set(os.listdir(level)) - {own, paths.GIT_DIR, paths.STORE_DIR}
            for name in names if len(names) <= _CROWD else names.intersection(_LOOKED_FOR):
                if name == "node_modules" and (
                    packages := _redirected_packages(f"{level}/{name}", root, copy)
                ):
                    for package, target in packages.items():
                        make_link(target, f"{twin}/{name}/{package}")
                elif not any(paths.within(each, f"{level}/{name}") for each in [copy, *builds]):
                    os.symlink(f"{level}/{name}", f"{twin}/{name}")


def _redirected_packages(modules: str, root: str, copy: str) -> dict[str, str]:
    """Where each package should lead, if the workspace is among them."""
    packages = packages_in(modules)
    real = {package: os.path.realpath(package) for package in packages}
    moved = {
        p: copy + target[len(root) :] for p, target in real.items() if paths.within(target, root)
    }
    return {os.path.relpath(p, modules): moved.get(p, p) for p in packages} if moved else {}
