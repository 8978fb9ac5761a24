"""Removing states and files from the store."""

import itertools
from collections.abc import Callable
from functools import partial

from measure import Sample, call
from rig import Bench, Result, Rivals


def forget(bench: Bench) -> Result:
    """Each run first records what it then removes."""
    api, cli, serial = bench.api, bench.aip, itertools.count()

    def dead_end() -> str:
        head = api.resolve()
        bench.edit(cli, 10)
        state = api.snapshot("Dead end").state
        api.restore(head)
        return state

    def leaked() -> str:
        (path := cli.root / f"leak-{next(serial)}").write_text(f"The secret of {path.name}")
        api.snapshot("Leak")
        path.unlink()
        api.snapshot("Remove it")
        return path.name

    def dropped() -> str:
        api.drop([dead_end()])
        return ""

    def rivals(prepare: Callable[[], str], line: str, method: Callable[[str], object]) -> Rivals:
        def by_cli() -> Sample:
            return cli.run(*line.format(prepare()).split())

        return {"aip": by_cli, "api": lambda: call(partial(method, prepare()))}

    yield bench.heavy("`drop` of a state", rivals(dead_end, "drop {}", lambda s: api.drop([s])))
    yield bench.heavy("`gc` after a `drop`", rivals(dropped, "gc", lambda _: api.gc()))
    purging = rivals(leaked, "purge {} --yes", lambda path: api.purge([path]))
    yield bench.heavy("`purge` of a file", purging)
