"""The secrets in the workspace's `.env` files, which a command or a person may quote."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from aip.core import limits, paths
from aip.core.errors import AipError
from aip.core.secrets.redaction import Redactor, dotenv_variables
from aip.shell.system import files
from aip.shell.workspace import listings
from aip.shell.workspace.listings import CachedDirectory


def variables(root: str, found: Iterable[str]) -> dict[str, str]:
    """Where several files set one, each value has a name of its own."""
    known: dict[str, str] = {}
    for path in found:
        with suppress(AipError):
            content = files.read_regular(f"{root}/{path}", limits.CONFIG_BYTES, "io", follow=True)
            for name, value in dotenv_variables((content or b"").decode(errors="replace")).items():
                known[name if known.get(name, value) == value else f"{name} in {path}"] = value
    return known


def redactor_with(
    dotenv: Mapping[str, str], declared: Mapping[str, str] = {}, *, enabled: bool = True
) -> Redactor:
    known = {**dotenv, **os.environ, **declared}
    # Where both set a variable, either value may be printed.
    known |= {f"{name} in .env": value for name, value in dotenv.items() if value != known[name]}
    return Redactor(known, enabled=enabled)


def redactor_for(root: str, directories: Mapping[str, CachedDirectory]) -> Redactor:
    """With the files at the root, and in the `directories` of some scan."""
    below = [
        paths.join(path, name)
        for path, each in directories.items()
        if b".env" in each[listings.LEFT_OUT]
        for name in listings.left_out_of(each)
    ]
    every = dict.fromkeys([*os.listdir(root), *below])
    return redactor_with(
        variables(root, (p for p in every if paths.split(p)[1].startswith(".env")))
    )
