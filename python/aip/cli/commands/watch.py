"""`aip watch`."""

import click

from aip.cli.opened import repository
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import plural
from aip.core.results.types import WatchStatus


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
        lines.append(f"{paint.yellow('note:')} scans are slower, because {found.problem}")
    return Reply(found, lines)
