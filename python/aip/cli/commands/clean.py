"""`aip clean`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import size, table
from aip.core.errors import plural, printable
from aip.core.results.types import Cleaning


@command("clean", "aip clean --older-than 24h")
@click.option(
    "--older-than", metavar="DURATION", default="0", help="Only copies unused for this long."
)
@click.option("--dry-run", is_flag=True, help="Only show what would be removed.")
@click.option(
    "--unsaved", is_flag=True, help="Also remove copies that may hold someone's only edits."
)
def clean_command(older_than: str, dry_run: bool, unsaved: bool) -> Reply:
    """Remove this repository's finished copies."""
    result = repository().clean(older_than=older_than, dry_run=dry_run, unsaved=unsaved)
    return Reply(result, _cleaning_lines(result))


def _cleaning_lines(result: Cleaning) -> Iterator[str]:
    count = plural(len(result.removed), "copy", "copies")
    yield f"{'Would remove' if result.dry_run else 'Removed'} {count}, {size(result.bytes)}"
    if result.dry_run:
        yield from table(
            [(printable(c.directory), size(c.bytes or 0)) for c in result.removed], "  "
        )
    for copy in result.skipped:
        yield f"Skipped {printable(copy.directory)}: {copy.reason}"
