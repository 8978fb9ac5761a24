"""`choose` and `decision`."""

import click

from aip.cli.commands import STATE, Reply, command, paint, repository
from aip.core.errors import plural, printable
from aip.core.results import DecisionInfo


@command("choose", 'aip choose fix-b --reason "The only one that passes"')
@click.argument("state", type=STATE)
@click.option("--reason", required=True, help="Why this state won.")
@click.option(
    "--over", type=STATE, multiple=True, help="A rival.  [default: the intent's other candidates]"
)
def choose_command(state: str, reason: str, over: tuple[str, ...]) -> Reply:
    """Record the decision for a state, over its rivals."""
    decision = repository().choose(state, reason, rivals=over or None)
    return Reply(decision, [f"Decision {_line(decision)}"])


@click.group("decision")
def decision_command() -> None:
    """Inspect decisions."""


@command("list", "aip decision list", group=decision_command)
def list_() -> Reply:
    """List every decision, oldest first."""
    found = repository().decisions()
    return Reply({"decisions": found}, map(_line, found) if found else ["No decisions yet"])


def _line(decision: DecisionInfo) -> str:
    evidence = plural(len(decision.evidence), "piece of evidence", "pieces of evidence")
    return (
        f"{paint.id(decision.id)} chose {paint.id(decision.chosen)} over "
        f"{plural(len(decision.rivals), 'rival')}, on {evidence}: {printable(decision.reason)}"
    )
