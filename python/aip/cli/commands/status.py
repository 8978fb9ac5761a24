"""`aip status`."""

from collections.abc import Iterator

import click

from aip.cli.render.changes import change_lines
from aip.cli.subcommand import Reply, command, paint, repository
from aip.core.errors import itemize, plural
from aip.core.results.types import Status


@command("status", "aip status")
@click.option("--rehash", is_flag=True, help="Read every file, whatever its stamp says.")
def status_command(rehash: bool) -> Reply:
    """Show how the workspace differs from HEAD."""
    result = repository().status(rehash=rehash)
    return Reply(result, _status_lines(result))


def _status_lines(result: Status) -> Iterator[str]:
    count = plural(len(result.changes), "change") if result.changes else "No changes"
    yield f"{count} since {paint.id(result.head)}"
    yield from change_lines(result.changes)
    if result.unignored:
        note = (
            "the rules that hid these are gone; a snapshot needs them back, or --record-unignored"
        )
        yield f"{paint.yellow('note:')} {itemize(note, result.unignored)}"
