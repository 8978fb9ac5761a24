"""A private Git repository for a copy: the checkout's refs and index, over its shared objects."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

from aip.shell.system.git_directories import common_directory

_SHARED = ("config", "packed-refs", "shallow", "refs", "reftable", "info", "hooks")
_OWN = ("HEAD", "index", "config.worktree", "info/sparse-checkout")
_ABOUT_THE_CHECKOUT = re.compile(rb"(?im)^[ \t]*(bare|worktree|fsmonitor)[ \t]*=.*\n?")


def make_stand_in(git: str, top: str, objects: Sequence[str]) -> None:
    """Makes `.git` in `top`. `objects` are the places where the real objects may be found."""
    common, own = common_directory(git), f"{top}/.git"
    for name in ("objects/info", "refs"):
        os.makedirs(f"{own}/{name}")
    split_index = [name for name in os.listdir(git) if name.startswith("sharedindex.")]
    for directory, names in ((common, _SHARED), (git, [*_OWN, *split_index])):
        for name in names:
            # Git may be at work there.
            with suppress(FileNotFoundError, shutil.Error):
                if os.path.isdir(source := f"{directory}/{name}"):
                    skipped = shutil.ignore_patterns("*.lock", "*.sample")
                    shutil.copytree(source, f"{own}/{name}", ignore=skipped, dirs_exist_ok=True)
                else:
                    shutil.copyfile(source, f"{own}/{name}")
    if common == git:
        # Other worktrees look for their data at the checkout's path, which the copy may cover.
        with suppress(FileNotFoundError, shutil.Error):
            skipped = shutil.ignore_patterns("*.lock", "aip*", "modules", "logs")
            shutil.copytree(f"{git}/worktrees", f"{own}/worktrees", ignore=skipped)
    with open(f"{own}/objects/info/alternates", "wb") as file:
        file.write(os.fsencode("\n".join([*objects, ""])))
    for name in ("config", "config.worktree"):
        with suppress(FileNotFoundError), open(f"{own}/{name}", "r+b") as file:
            settings = _ABOUT_THE_CHECKOUT.sub(b"", file.read())
            file.seek(0)
            file.truncate(file.write(settings))
