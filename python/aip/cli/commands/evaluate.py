"""`aip evaluate`."""

from collections.abc import Iterator
from typing import Any

import click

from aip.cli import exit_codes
from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render.evidence import output_tail
from aip.cli.render.naming import shown
from aip.cli.render.places import directory_lines
from aip.cli.run_options import copy_options, run_options
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, table
from aip.core import durations
from aip.core.errors import listed, printable
from aip.core.names import short
from aip.core.run.command import Evaluation
from aip.repository import Repository

_CHANGES_SHOWN = 5


@command("evaluate", "aip evaluate fix-a --timeout 90s -- pytest -q", tail="argv")
@click.argument("state", type=STATE)
@run_options
@click.option("--rm", "remove", is_flag=True, help="Remove the copy afterwards.")
@copy_options(without=("fresh", "allow_unread"))
def evaluate_command(state: str, argv: tuple[str, ...], **options: Any) -> Reply:
    """Run a program in a fresh copy of a state, and save the evidence.

    No shell is inserted, and this is not a sandbox. Exits 0 for pass, 2 for fail, 3 for unknown.
    """
    opened = repository()
    with cancellation() as cancel:
        result = opened.evaluate(state, argv, cancel=cancel, **options)
    lines = [*_evaluation_lines(opened, result, state)]
    lines += directory_lines(opened.root, ".") if options["copy"].cwd is None else ()
    return Reply(result, lines, exit_codes.of_result(result.result))


def _evaluation_lines(opened: Repository, result: Evaluation, typed: str) -> Iterator[str]:
    if result.result != "pass":
        yield from output_tail(opened, result.id)
    ending = result.termination if result.exit_code is None else f"exit {result.exit_code}"
    took = durations.show(result.duration_ms / 1000)
    yield f"{paint.result(result.result)}: {shown(typed, result.state)}, {ending} after {took}"
    changed = list(result.changed_paths[:_CHANGES_SHOWN])
    if len(result.changed_paths) > _CHANGES_SHOWN:
        changed.append("...")
    log = paint.dim(f"aip evidence log {short(result.id)}")
    if result.truncated:
        log += " (truncated)"
    rows = {
        "cause": printable(result.cause or ""),
        "changed": printable(", ".join(changed)),
        "redirected": printable(", ".join(result.redirected)),
        "with": printable(", ".join(result.with_paths)),
        "unread": listed(result.unread),
        "lacked": "" if result.result == "pass" else listed(result.lacked),
        "output": log,
        "place": "a view" if result.place == "view" else "",
        "copy": printable(result.directory or "") + (" (reused)" if result.reused else ""),
    }
    yield from table([(name, text) for name, text in rows.items() if text], "  ")
