"""`aip status`."""

from collections.abc import Iterator

import click

from aip.cli.render.changes import change_lines
from aip.cli.render.rules import IMPORT_HINT
from aip.cli.subcommand import Reply, command, paint, repository
from aip.core.errors import plural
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
    edited = {change.path.rpartition("/")[2] for change in result.changes}
    if ".gitignore" in edited and ".aipignore" not in edited:
        yield f"{paint.yellow('note:')} a .gitignore changed; {IMPORT_HINT}"
