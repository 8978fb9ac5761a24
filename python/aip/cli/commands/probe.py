"""`aip probe`."""

from collections.abc import Iterator
from typing import BinaryIO

import click
import msgspec

from aip.cli.opened import repository
from aip.cli.options import STATE, read_message
from aip.cli.run_options import copy_options
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.run.command import CopyOptions
from aip.core.run.probe import AbsentBody, Probe, TextBody


@command("probe", "aip probe fix-a --policy policy.json --request request.json")
@click.argument("state", type=STATE)
@click.option("--policy", type=click.File("rb"), required=True, help="The JSON policy.")
@click.option(
    "--request", type=click.File("rb"), required=True, help="The JSON request, or - for stdin."
)
@copy_options(
    without=(
        "view",
        "fresh",
        "cwd",
        "allow_unread",
    )
)
def probe_command(state: str, policy: BinaryIO, request: BinaryIO, copy: CopyOptions) -> Reply:
    """Run one request in a copy of a state, if a policy names it.

    This is not a sandbox. Any observation exits 0, a denial 4, and a runtime fault 3.
    """
    messages = read_message(policy), read_message(request)
    with cancellation() as cancel:
        result = repository().probe(state, *messages, copy=copy, cancel=cancel)
    return Reply(result, _probe_lines(result))


def _probe_lines(result: Probe) -> Iterator[str]:
    seen = result.observation
    yield f"{seen.probe_id}: exit code {seen.exit_code}, evidence {paint.id(result.id)}"
    artifacts = {f"artifact {name}": body for name, body in seen.artifacts.items()}
    for name, body in {"stdout": seen.stdout, "stderr": seen.stderr, **artifacts}.items():
        if isinstance(body, AbsentBody):
            yield paint.dim(f"--- {name}: absent ---")
            continue
        text = (
            body.value if isinstance(body, TextBody) else msgspec.json.encode(body.value).decode()
        )
        if text:
            yield paint.dim(f"--- {name} ---")
            yield from map(paint.content, text.removesuffix("\n").split("\n"))
