"""The calls that exchange objects with a directory or a bucket."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aip.repository.base import Base, Path, strings

if TYPE_CHECKING:
    from aip.core.results.types import Transfer


class Sharing(Base):
    def push(self, url: Path, *, states: Sequence[str] = (), allow: Sequence[str] = ()) -> Transfer:
        """Sends what the remote lacks: of everything but saved work, or of `states`. Files that
        look like credentials are refused, unless each one's recorded path is in `allow`."""
        from aip.shell.remote.push import push

        with self._store() as store:
            return push(
                store,
                os.fspath(url),
                list(map(store.resolve, strings(states, "states"))),
                strings(allow, "allow"),
            )

    def pull(self, url: Path) -> Transfer:
        """Fetches and verifies what this store lacks. HEAD and the workspace stay as they are."""
        from aip.shell.remote.pull import pull

        with self._store() as store:
            return pull(store, os.fspath(url))
