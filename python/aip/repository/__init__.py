"""The public Python API, which the CLI and every other front end call.

Each method imports what it needs when it runs, so that a command loads only its own code.
"""

from aip.repository.running import Running
from aip.repository.sharing import Sharing

__all__ = ["Repository"]


class Repository(Running, Sharing):
    """An AIP repository. Get one from `Repository.open` or `Repository.init`.

    A state may be given as `HEAD`, a label, an ID or a unique prefix of one, with an optional
    `~N`. Paths count from the directory where the repository was opened. Every failure is an
    `AipError`. One instance can serve many threads, and holds nothing that needs closing.
    """
