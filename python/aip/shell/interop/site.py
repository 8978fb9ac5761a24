"""Where a workspace lies in its Git checkout."""

import os
from contextlib import ExitStack
from typing import NamedTuple

from aip.core import paths
from aip.shell.git.database import Database
from aip.shell.git.rules import GitRules
from aip.shell.store.layout import Layout


class Site(NamedTuple):
    """`way` leads from the checkout's top to AIP's root."""

    git: Database
    way: str

    def own(self, path: str) -> str | None:
        """A path of Git's as a state has it, unless it lies outside."""
        return path[len(paths.join(self.way, "")) :] if paths.within(path, self.way) else None

    def of_git(self, path: str) -> str:
        return paths.join(self.way, path)


def site_of(layout: Layout) -> Site | None:
    with ExitStack() as stack:
        checkout = GitRules(layout.root, stack).checkout_of("") if layout.follows_git() else None
    if checkout is None:
        return None
    way = os.path.relpath(layout.root, checkout.top)
    return Site(Database(checkout.top), "" if way == "." else way)
