"""How a store grows with small edits to one large file. Each tool gets a tree of its own for
this."""

import random
import sqlite3
import statistics
from collections.abc import Callable
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from rig import Bench, Result
from tools import PEERS, Aip, Tool

_MOST_EDIT_BYTES = 128_000
Edit = Callable[[Path, int], None]
"""Makes the file, for the number 0, and otherwise its next version."""


def _log(root: Path, number: int) -> None:
    chance, size = random.Random(number), 0
    with open(root / "app.log", "a") as file:
        while not size or (not number and size < 5_000_000):
            when = f"2027-01-01T{chance.randrange(24):02}:{chance.randrange(60):02}"
            size += file.write(
                f"{when} request {chance.getrandbits(96):024x} {chance.random():.4f}\n"
            )


def _database(root: Path, number: int) -> None:
    chance, rows = random.Random(number), 225_000
    with closing(sqlite3.connect(root / "data.sqlite")) as database, database:
        if number:
            change = (chance.randbytes(100).hex(), chance.randrange(rows))
            database.execute("UPDATE t SET body = ? WHERE id = ?", change)
        else:
            database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT)")
            every = ((key, chance.randbytes(100).hex()) for key in range(rows))
            database.executemany("INSERT INTO t VALUES (?, ?)", every)


def _grown(tool: Tool, edit: Edit, count: int) -> tuple[list[int], float, int]:
    """What each edit added, the median time of one, and the store's bytes after `gc`."""
    tool.init()
    sizes, seconds = [], []
    for number in range(count + 1):
        edit(tool.root, number)
        seconds.append(tool.snapshot().seconds)
        sizes.append(tool.store_bytes())
    if tool.name != "restic":
        tool.run("gc")
    added = [after - before for before, after in pairwise(sizes)]
    return added, statistics.median(seconds[1:]), tool.store_bytes()


def growth(bench: Bench) -> Result:
    kinds = {"aip": Aip, **{name: PEERS[name] for name in ("git", "restic") if name in bench.peers}}
    cases = {
        "300 appends to a 5 MB log": (_log, 300),
        "100 rows of a 50 MB SQLite file": (_database, 100),
    }
    yield "| Edits | Tool | An edit adds, mean | At most | Its time | Store after `gc` | Target |"
    yield "|---" * 7 + "|"
    for case, (edit, count) in cases.items():
        found = {}
        for name, kind in kinds.items():
            (empty := bench.place()).mkdir()
            tool = kind(bench.scratch, empty, bench.watch, f"out/{empty.name}-tree")
            found[name] = _grown(tool, edit, count)
        own, _, stored = found["aip"]
        for name, (added, seconds, size) in found.items():
            label, value, most = {
                "aip": ("an edit, over 128 kB", max(own) / _MOST_EDIT_BYTES, 1.0),
                "git": ("AIP's store, over git's", stored / size, 3.0),
                "restic": ("AIP's edit, over restic's", sum(own) / sum(added), 0.5),
            }[name]
            target = f"{label}: {value:.2f}, at most {most:g}" + " (missed)" * (value > most)
            sizes = (f"{each / 1e3:,.0f} kB" for each in (statistics.mean(added), max(added)))
            cells = [case, name, *sizes, f"{seconds * 1e3:,.0f} ms", f"{size / 1e6:.1f} MB", target]
            yield f"| {' | '.join(cells)} |"
    bench.tidy()
