"""`clean`, `watch`, `repair` and `completion`."""

from collections.abc import Iterator

import click

from aip.cli.commands import Reply, command, paint, repository
from aip.cli.terminal import size, table
from aip.core.errors import itemize, plural, printable
from aip.core.names import short
from aip.core.results import Cleaning, Repair, WatchStatus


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


@click.group("watch")
def watch_command() -> None:
    """Run a watcher that tells scans where to look (Linux)."""


@command("start", "aip watch start", group=watch_command)
def start() -> Reply:
    """Start the watcher, unless it is running."""
    return _watch_reply(repository().start_watching())


@command("stop", "aip watch stop", group=watch_command)
def stop() -> Reply:
    """Stop the watcher."""
    return _watch_reply(repository().stop_watching())


@command("status", "aip watch status", group=watch_command)
def status() -> Reply:
    """Say whether the watcher is running."""
    return _watch_reply(repository().watch_status())


def _watch_reply(found: WatchStatus) -> Reply:
    lines = ["No watcher is running"]
    if found.running:
        lines = [
            f"Process {found.pid} watches " + plural(found.directories, "directory", "directories")
        ]
    if found.problem:
        lines.append(f"{paint.yellow('note:')} scans check everything, because {found.problem}")
    return Reply(found, lines)


@command("repair", "aip repair")
def repair_command() -> Reply:
    """Rebuild a lost or damaged index from the packs."""
    result = repository().repair()
    return Reply(result, _repair_lines(result))


def _repair_lines(result: Repair) -> Iterator[str]:
    found = f"{plural(result.objects, 'object')}, {plural(result.states, 'state')}"
    yield f"Rebuilt the index: {found}; HEAD is {paint.id(result.head)}"
    if result.unreadable_bytes:
        yield f"Passed over {size(result.unreadable_bytes)} of damaged or unfinished records"
    if result.lost_names:
        yield itemize("These names were lost:", result.lost_names)
    if result.lost_objects:
        yield itemize("These objects could not be brought back:", result.lost_objects)
        places = [
            f"{short(s)} {path}"
            for s, lost in result.damaged_states.items()
            for path in lost or [""]
        ]
        yield itemize(f"This affects {plural(len(result.damaged_states), 'state')}:", places)
        yield f"{paint.cyan('hint:')} `aip snapshot --rehash` heals what the workspace has"
    elif not result.lost_names and not result.unreadable_bytes:
        yield "Nothing that the packs refer to is missing"


@command("completion", 'eval "$(aip completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> Reply:
    """Print a script that completes commands, labels and IDs."""
    from click import shell_completion

    shells = {
        "bash": shell_completion.BashComplete,
        "zsh": shell_completion.ZshComplete,
        "fish": shell_completion.FishComplete,
    }
    top = click.get_current_context().find_root().command
    script = shells[shell](top, {}, "aip", "_AIP_COMPLETE").source()
    return Reply({"script": script}, [script])
