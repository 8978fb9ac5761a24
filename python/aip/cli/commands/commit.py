"""`aip commit`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, from_option
from aip.cli.render.naming import shown
from aip.cli.render.prose import labelled
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import itemize, plural, printable
from aip.core.results.types import Commit


@command("commit", "aip commit fix-b --branch fix-rounding")
@click.argument("state", type=STATE)
@click.option("--branch", metavar="NAME", required=True, help="The Git branch to create.")
@click.option("-m", "--message", metavar="TEXT", help="The message.  [default: the intent]")
@from_option
def commit_command(state: str, branch: str, message: str | None, start: str | None) -> Reply:
    """Write a candidate as one Git commit, on a new branch.

    Its parent is the commit that the candidate began from, and its trailers have the verdicts. The
    checkout and Git's index stay as they are, and no hook runs.
    """
    result = repository().commit(state, branch, message, start=start)
    return Reply(result, _lines(state, result))


def _lines(typed: str, result: Commit) -> Iterator[str]:
    on = f" on {paint.id(result.parent)}" if result.parent else ""
    yield (
        f"Committed {shown(typed, result.state)} as {paint.id(result.commit)}{on}, "
        f"at branch {paint.cyan(printable(result.branch))}: {plural(len(result.changed), 'file')}"
    )
    if result.left_out:
        yield itemize("Left out, as other uncommitted work or as ignored:", result.left_out)
    alone = f"to judge this very commit, use git:{result.branch}"
    if result.verdict != "pass":
        said = f"its verdict is {result.verdict}" if result.verdict else "it has not been judged"
        yield from labelled("note", said)
    elif result.left_out:
        yield from labelled("note", f"it passed with those; {alone}")
    elif result.other_base:
        yield from labelled("note", f"it passed against another base than this parent; {alone}")
