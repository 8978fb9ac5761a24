"""`aip evidence`."""

from itertools import chain

import click

from aip.cli.opened import repository
from aip.cli.options import EVIDENCE, STATE
from aip.cli.render.evidence import error_lines, evidence_row, log_lines
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, table
from aip.core.model.objects import Result


@click.group("evidence")
def evidence_command() -> None:
    """Report, list and read evidence."""


@command("add", 'aip evidence add --command "make test" --result pass', group=evidence_command)
@click.option(
    "--state", type=STATE, default="HEAD", show_default=True, help="The state that was tested."
)
@click.option("--command", "text", required=True, help="What was run. AIP does not run it.")
@click.option(
    "--result", type=click.Choice(["pass", "fail", "unknown"]), required=True, help="How it ended."
)
@click.option("--type", "kind", default="test", show_default=True, help="The kind of check.")
@click.option("--reporter", default="unspecified", show_default=True, help="Who says so.")
@click.option("--notes", default="", help="Anything else, such as where it ran.")
@click.option(
    "--no-redact", is_flag=True, help="Store secrets in the command and notes as they are."
)
def add(text: str, result: Result, no_redact: bool, **options: str) -> Reply:
    """Record a reported result. It never counts as a verdict."""
    added = repository().add_evidence(text, result, redact=not no_redact, **options)
    line = f"Recorded {paint.id(added.id)}: a reported {result} for {paint.id(added.state)}"
    return Reply(added, [line])


@command("list", "aip evidence list fix-a", group=evidence_command)
@click.argument("state", type=STATE, required=False)
def list_(state: str | None) -> Reply:
    """List the evidence about one state, or about all."""
    found = repository().evidence(state)
    rows = [evidence_row(each, with_state=state is None) for each in found]
    return Reply({"evidence": found}, table(rows) if rows else ["No evidence yet"])


@command("log", "aip evidence log fix-a --tail 40", group=evidence_command)
@click.argument("evidence", type=EVIDENCE, metavar="EVIDENCE|STATE")
@click.option("--stderr", is_flag=True, help="Standard error instead of standard output.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
def log(evidence: str, stderr: bool, tail: int | None) -> Reply:
    """Print the output that a run left.

    For a state, that is the run behind its verdict, with both streams unless it passed. Standard
    error is also shown if standard output is empty.
    """
    found = repository().log(evidence, stderr=stderr, tail=tail)
    return Reply(found, chain(log_lines(found), error_lines(found)))
