"""`aip intent`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.options import INTENT
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, table
from aip.core.errors import plural, printable
from aip.core.results.types import IntentInfo


@click.group("intent")
def intent_command() -> None:
    """Create and inspect intents: what states are made for."""


@command(
    "create",
    'aip intent create "Fix rounding" --constraint "No new dependency"',
    group=intent_command,
)
@click.argument("title")
@click.option("--rationale", default="", help="Why it is wanted.")
@click.option(
    "--constraint", "constraints", multiple=True, help="A condition on any solution; repeatable."
)
def create(title: str, rationale: str, constraints: tuple[str, ...]) -> Reply:
    """Create an intent. Equal text is the same intent."""
    intent = repository().create_intent(title, rationale=rationale, constraints=constraints)
    return Reply(intent, [f"Intent {paint.id(intent.id)}: {printable(intent.title)}"])


@command("list", "aip intent list", group=intent_command)
def list_() -> Reply:
    """List every intent, oldest first."""
    intents = repository().intents()
    rows = [(paint.id(i.id), plural(len(i.states), "state"), printable(i.title)) for i in intents]
    return Reply({"intents": intents}, table(rows) if rows else ["No intents yet"])


@command("show", "aip intent show 3fa9", group=intent_command)
@click.argument("intent", type=INTENT)
def show(intent: str) -> Reply:
    """Show an intent and the states made for it."""
    found = repository().intent(intent)
    return Reply(found, table(list(_fields(found))))


def _fields(intent: IntentInfo) -> Iterator[tuple[str, str]]:
    yield "intent", intent.id
    yield "title", printable(intent.title)
    for number, line in enumerate(intent.rationale.splitlines()):
        yield "" if number else "rationale", printable(line)
    yield from (("constraint", printable(constraint)) for constraint in intent.constraints)
    yield from (("state", paint.id(state)) for state in intent.states)
