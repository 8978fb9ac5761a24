"""`aip drop`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, dry_run_option
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import size
from aip.core.errors import itemize, plural
from aip.core.names import short
from aip.core.results.types import Dropping


@command("drop", "aip drop fix-a fix-c")
@click.argument("states", type=STATE, nargs=-1, required=True, metavar="STATE...")
@dry_run_option
def drop_command(states: tuple[str, ...], dry_run: bool) -> Reply:
    """Remove states, with their descendants and evidence.

    HEAD's line, in any worktree, and a chosen state are refused. `aip gc` gives back the space.
    """
    result = repository().drop(states, dry_run=dry_run)
    return Reply(result, _lines(result))


def _lines(result: Dropping) -> Iterator[str]:
    verb, runs = "Would drop" if result.dry_run else "Dropped", plural(result.evidence, "piece")
    headline = f"{verb} {plural(len(result.dropped), 'state')} and {runs} of evidence:"
    yield itemize(headline, list(map(short, result.dropped)))
    if result.labels:
        yield itemize("With their labels:", result.labels)
    frees = "would then free" if result.dry_run else "will free"
    yield f"`aip gc` {frees} {size(result.freed_bytes)}"
