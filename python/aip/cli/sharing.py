"""`push`, `pull` and `mcp`."""

from collections.abc import Iterator
from typing import BinaryIO

import click

from aip.cli.commands import STATE, Reply, command, paint, repository
from aip.cli.terminal import size
from aip.core.errors import plural, printable
from aip.core.results import Transfer
from aip.repository import Repository

allow_option = click.option(
    "--allow", metavar="PATH", multiple=True,
    help="Send this recorded file although it looks like a credential; repeatable.",
)  # fmt: skip


@command("push", "aip push /mnt/shared/project")
@click.argument("url")
@click.argument("states", type=STATE, nargs=-1, metavar="[STATE]...")
@allow_option
def push_command(url: str, states: tuple[str, ...], allow: tuple[str, ...]) -> Reply:
    """Send states, intents, evidence and decisions to a directory or bucket.

    With no STATE, it sends everything but the unsaved work that restore and apply set aside.
    """
    result = repository().push(url, states=states, allow=allow)
    return Reply(result, _transfer_lines("Pushed", "to", result))


@command("pull", "aip pull s3://bucket/project")
@click.argument("url")
def pull_command(url: str) -> Reply:
    """Fetch and verify what a remote has and this store lacks.

    HEAD and the workspace stay as they are, and pulled evidence never counts as a verdict.
    """
    result = repository().pull(url)
    return Reply(result, _transfer_lines("Pulled", "from", result))


def _transfer_lines(verb: str, preposition: str, result: Transfer) -> Iterator[str]:
    if not result.objects and not result.labels:
        yield f"Already up to date with {printable(result.url)}"
        return
    evidence = plural(len(result.evidence), "piece of evidence", "pieces of evidence")
    yield (
        f"{verb} {plural(len(result.states), 'state')} and {evidence} {preposition} "
        f"{printable(result.url)} ({plural(result.objects, 'object')}, {size(result.bytes)})"
    )
    for label, state in result.labels.items():
        yield f"  {paint.id(state)} {paint.cyan(printable(label))}"


@command("mcp", "aip -C /path/to/project mcp --policy policy.json")
@click.option("--policy", type=click.File("rb"), help="Offer the probe tool, under this policy.")
@click.option(
    "--trust-repo-config", is_flag=True, help="Let verify run the repository's commands unapproved."
)
@click.option(
    "--allow-run", is_flag=True, help="Offer evaluate, compare and try, which run any command."
)
@click.option("--allow-write", is_flag=True, help="Offer restore, apply, undo and materialize.")
def mcp_command(
    policy: BinaryIO | None, trust_repo_config: bool, allow_run: bool, allow_write: bool
) -> None:
    """Serve this repository to a coding agent, over MCP on stdio."""
    from aip.cli.probing import read_message
    from aip.shell.extras import require

    require("mcp", "mcp")
    from aip.mcp.server import serve
    from aip.mcp.tools import Grants

    grants = Grants(
        read_message(policy) if policy else None, trust_repo_config, allow_run, allow_write
    )
    serve(Repository.open(), grants)
