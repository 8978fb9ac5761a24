"""Where things are under `.aip/`. Imports almost nothing, as it runs before the CLI has loaded."""

import os

from aip.shell.system.engine import pack_name

FORMAT = 1
LAST_PACK = 99_999_999
RECENT = ".recent"
"""The suffix of the small file that amends a stamp cache."""


class Layout:
    def __init__(self, root: str, directory: str | None = None) -> None:
        self.root = root
        self.directory = directory = directory or os.path.join(root, ".aip")
        self.format = f"{directory}/format"
        self.index = f"{directory}/index.sqlite"
        self.packs = f"{directory}/packs"
        self.lock = f"{directory}/lock"
        self.stamps = f"{directory}/stamps"
        self.caches = (self.stamps + RECENT, self.stamps)
        """They refer to stored objects, so they must go when any may have been lost."""
        self.watch = f"{directory}/watch"

    def pack(self, number: int) -> str:
        return f"{self.packs}/{pack_name(number)}"

    def pack_numbers(self) -> list[int]:
        stems = {name: name.partition(".")[0] for name in os.listdir(self.packs)}
        numbers = {name: int(stem) for name, stem in stems.items() if stem.isdecimal()}
        return sorted(n for name, n in numbers.items() if n <= LAST_PACK and name == pack_name(n))

    def packed_bytes(self) -> int:
        """Grows with every commit."""
        return sum(os.path.getsize(self.pack(number)) for number in self.pack_numbers())

    def exists(self) -> bool:
        """A store that has lost a file still counts, or commands would act on an outer one."""
        return any(map(os.path.exists, (self.format, self.index, self.packs)))


def discover(start: str) -> Layout | None:
    """The repository at or above a directory."""
    directory = os.path.realpath(start)
    while not (layout := Layout(directory)).exists():
        if directory == (directory := os.path.dirname(directory)):
            return None
    return layout
