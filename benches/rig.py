"""The tools under test, side by side, and the means to time them fairly."""

import itertools
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import aip
import shapes
import warmth
from measure import Row, Sample, Stopwatch, alternate, call
from tools import PEERS, Aip, Previous, Tool

Rivals = dict[str, Callable[[], Sample]]
"""By name. "aip" is AIP's command line, and "api" a call on an open `Repository`."""

Result = Iterator[Row | str]
"""What a job yields: rows of the table, and notes for below it."""


def remove_contents(directory: Path) -> None:
    """Many at once, since a disk that discards freed blocks makes each removal wait."""
    parts = 'find "$0" -mindepth 4 -maxdepth 4 -print0 | xargs -0 -P16 -n16 rm -rf; rm -rf "$0"/*'
    if directory.exists():
        subprocess.run(["sh", "-c", parts, directory], check=True)


class Bench:
    def __init__(
        self,
        scratch: Path,
        source: Path,
        watch: Stopwatch,
        peers: list[str],
        runs: int,
        previous: Path | None,
    ) -> None:
        self.scratch, self.watch, self.runs = scratch, watch, runs
        self.files = shapes.files(source)
        self.peers = {name: PEERS[name](scratch, source, watch) for name in peers}
        self.previous = Previous(previous, scratch, source, watch) if previous else None
        self.aip = Aip(scratch, source, watch)
        self.tools: dict[str, Tool] = {"aip": self.aip, **self.peers}
        if self.previous:
            self.tools["previous"] = self.previous
        editable = (p for p in self.files if p != "aip.toml" and not p.startswith("blob"))
        self._editable = [path for path in editable if not os.path.islink(self.aip.root / path)]
        self._rounds: dict[Path, Iterator[int]] = {}
        self._places = itertools.count()

    @cached_property
    def api(self) -> aip.Repository:
        return aip.Repository.open(self.aip.root)

    def reopen(self) -> aip.Repository:
        vars(self).pop("api", None)
        return self.api

    def light(self, job: str, rivals: Rivals, stores: bool = False) -> Row:
        """`stores` is for a job whose runs each read other parts of a store, and warm nothing."""
        tools = [tool for name, tool in self.tools.items() if stores and name in rivals]
        with warmth.held(*(tool.root / tool.store for tool in tools)):
            return Row(job, alternate(rivals, 5 * self.runs, heavy=False))

    def heavy(self, job: str, rivals: Rivals, runs: int = 0, tree: bool = False) -> Row:
        """During each run the tool's store is in the page cache, and with `tree` its files too."""

        def warmed(name: str) -> Sample:
            tool = self.tools.get(name, self.aip)
            with warmth.held(tool.root.parent if tree else tool.root / tool.store):
                warmth.touch_free_memory()
                return rivals[name]()

        each: Rivals = {name: partial(warmed, name) for name in rivals}
        return Row(job, alternate(each, runs or self.runs, heavy=True))

    def each(self, action: Callable[[Tool], Sample], *names: str) -> Rivals:
        """A previous build goes wherever AIP does."""
        wanted = {*names, "previous"} if "aip" in names else {*(names or self.tools)}
        return {name: partial(action, tool) for name, tool in self.tools.items() if name in wanted}

    def commands(self, **commands: str) -> Rivals:
        present = {name: line for name, line in commands.items() if name in self.tools}
        return {
            name: partial(self.tools[name].run, *line.split()) for name, line in present.items()
        }

    def both(self, command: str, function: Callable[[], object]) -> Rivals:
        return self.commands(aip=command) | {"api": partial(call, function)}

    def edit(self, tool: Tool, count: int) -> None:
        """Every tree gets the same edits in the same order."""
        number = next(self._rounds.setdefault(tool.root, itertools.count()))
        for path in random.Random(number).sample(self._editable, min(count, len(self._editable))):
            with open(tool.root / path, "a") as file:
                file.write(f"/* edit {number} */\n")

    def new_name(self, tool: Tool) -> str:
        """Beside a file of the tree, and the same in every tree."""
        number = next(self._rounds.setdefault(tool.root / "new", itertools.count()))
        beside = os.path.dirname(random.Random(number).choice(self._editable))
        return os.path.join(beside, f"added_{number}.c")

    def edited(self, count: int, action: Callable[[Tool], Sample]) -> Callable[[Tool], Sample]:
        def run(tool: Tool) -> Sample:
            self.edit(tool, count)
            return action(tool)

        return run

    def settle(self) -> None:
        """Git rereads files of the second in which it wrote its index, until it writes it again."""
        time.sleep(1.1)
        for tool in self.tools.values():
            if tool.name != "restic":
                tool.run("status")

    def place(self) -> Path:
        """Nothing is deleted until a job ends: a filesystem is slow for a while after that."""
        (self.scratch / "out").mkdir(exist_ok=True)
        return self.scratch / "out" / str(next(self._places))

    def tidy(self) -> None:
        remove_contents(self.scratch / "out")
        for clean in self.commands(aip="clean", previous="clean").values():
            clean()
        if "git" in self.tools:
            self.tools["git"].run("worktree", "prune")
        # For five seconds, ext4 searches past each inode that it has just freed.
        os.sync()
        time.sleep(6)
