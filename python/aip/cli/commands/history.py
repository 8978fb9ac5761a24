"""`aip history`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.options import INTENT
from aip.cli.subcommand import Reply, command, wants_json
from aip.cli.terminal import paint
from aip.core.errors import printable
from aip.core.model.effects import DERIVED_ID
from aip.core.model.history import outline
from aip.core.model.ids import StateId
from aip.core.results.types import HistoryEntry

_RECENT = 40


@command("history", "aip history -n 100")
@click.option("--intent", type=INTENT, help="Only the states of this intent.")
@click.option(
    "-n", "--last", type=click.IntRange(1), metavar="N", help="Only the latest N, and HEAD."
)
@click.option("--all", "everything", is_flag=True, help="Draw every state.")
def history_command(intent: str | None, last: int | None, everything: bool) -> Reply:
    """Draw the recent states with their intents, labels and verdicts.

    Parents are above their children, and @ marks HEAD. The text has the latest 40 states, and JSON
    all of them. The states that checks derive are drawn only if something refers to them.
    """
    if last and everything:
        raise click.UsageError("--last and --all exclude each other.")
    opened, is_whole = repository(), everything or intent or wants_json()
    entries = opened.history(intent=intent, last=last or (None if is_whole else _RECENT))
    if not (last or is_whole) and len(entries) < _RECENT:
        entries = opened.history()
    lines = _graph({entry.id: entry for entry in entries}, marks_gaps=not intent)
    return Reply({"states": entries}, lines)


def _is_aid(entry: HistoryEntry) -> bool:
    return DERIVED_ID in entry.intents and not (entry.head or entry.labels or entry.chosen)


def _graph(entries: dict[StateId, HistoryEntry], *, marks_gaps: bool) -> Iterator[str]:
    parents = {
        parent for entry in entries.values() for parent in entry.parents if not _is_aid(entry)
    }
    entries = {key: entry for key, entry in entries.items() if key in parents or not _is_aid(entry)}
    way_on = "  earlier states: aip history --all"
    for identity, lead in outline({key: entry.parents for key, entry in entries.items()}):
        entry = entries[identity]
        if marks_gaps and entry.parents and entry.parents[0] not in entries:
            yield paint.dim(f":{way_on}")
            way_on = ""
        marks = [paint.bold("HEAD")] if entry.head else []
        marks += [paint.cyan(printable(label)) for label in entry.labels]
        words = [
            lead + (paint.bold("@") if entry.head else "o"),
            paint.id(identity),
            f"({', '.join(marks)})" if marks else "",
            printable(entry.title) if entry.title else paint.dim("empty root"),
            f"[{paint.result(entry.verdict)}]" if entry.verdict else "",
            paint.green("chosen") if entry.chosen else "",
        ]
        yield " ".join(filter(None, words))
