"""`aip purge`."""

import sys
from collections.abc import Iterator

import click

from aip.cli import terminal
from aip.cli.opened import repository
from aip.cli.options import dry_run_option
from aip.cli.render.prose import labelled
from aip.cli.subcommand import Reply, command
from aip.core.errors import AipError, itemize, plural
from aip.core.results.types import Purging


@command("purge", "aip purge .env target")
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False)
)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@dry_run_option
def purge_command(paths: tuple[str, ...], yes: bool, dry_run: bool) -> Reply:
    """Remove every recorded version of some paths, for good.

    All IDs stay. A state that has those files can no longer be rebuilt, but later ones can. Kept
    copies are removed too. The workspace, Git and remotes are not touched.
    """
    opened = repository()
    if not (yes or dry_run):
        plan = "\n".join(_lines(opened.purge(paths, dry_run=True)))
        if not terminal.is_attended():
            raise AipError("usage", f"nothing was purged\n{plan}", "pass --yes to go ahead")
        print(plan, file=sys.stderr)
        if not terminal.confirms("This cannot be undone. Purge them?"):
            raise AipError("interrupted", "nothing was purged")
    result = opened.purge(paths, dry_run=dry_run)
    return Reply(result, _lines(result))


def _lines(result: Purging) -> Iterator[str]:
    versions, files = plural(len(result.artifacts), "version"), plural(len(result.paths), "file")
    verb, freed = "Would purge" if result.dry_run else "Purged", terminal.size(result.freed_bytes)
    if result.artifacts:
        yield itemize(f"{verb} {versions} of {files}, {freed}", result.paths)
    else:
        yield f"No recorded version is left to purge; what nothing refers to takes {freed}"
    if result.unrecorded:
        yield itemize("No state has these, so only leftovers go:", result.unrecorded)
    go = "would go" if result.dry_run else "went"
    quotes = (
        f", and {plural(result.outputs, 'output')} that quoted a file" if result.outputs else ""
    )
    yield f"Kept copies {go} too{quotes}"
    if result.states:
        can, among = (
            "could" if result.dry_run else "can",
            ", including those named:" if result.labels else "",
        )
        lost = f"{plural(len(result.states), 'state')} {can} no longer be rebuilt or run{among}"
        yield itemize(lost, result.labels)
    if result.kept:
        shared = [f"{path}, as {other}" for path, other in result.kept.items()]
        yield itemize("This content stays, unless its other path is purged too:", shared)
    if result.overlapping:
        yield itemize("Parts of it stay in these, unless they are purged too:", result.overlapping)
    if result.remaining:
        yield itemize("Still in the workspace, where they must be ignored:", result.remaining)
    if result.remotes:
        pushed = f"what is on a remote ({', '.join(result.remotes)}) stays there"
        yield from labelled("note", f"{pushed}: delete the remote, and push again")
    yield from labelled(
        "note", "a remote, or whoever pulled, may have it still, so change any secret"
    )
