"""`aip choose`."""

import click

from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render.evidence import decision_line
from aip.cli.render.prose import labelled
from aip.cli.subcommand import Reply, command


@command("choose", 'aip choose fix-b --reason "The only one that passes"')
@click.argument("state", type=STATE)
@click.option("--reason", required=True, help="Why this state won.")
@click.option(
    "--over", type=STATE, multiple=True, help="A rival.  [default: the intent's other candidates]"
)
@click.option("--force", is_flag=True, help="Choose it although it failed a check.")
def choose_command(state: str, reason: str, over: tuple[str, ...], force: bool) -> Reply:
    """Record the decision for a state, over its rivals."""
    opened = repository()
    decision = opened.choose(state, reason, rivals=over or None, force=force)
    lines = [f"Decision {decision_line(decision)}"]
    for verdict in opened.state(decision.chosen).verdicts:
        if verdict.result == "unknown":
            lines += labelled("note", f"its verdict is unknown: {verdict.cause or verdict.reason}")
    return Reply(decision, lines)
