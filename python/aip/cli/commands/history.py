"""`aip history`."""

from collections.abc import Iterator

import click

from aip.cli.options import INTENT
from aip.cli.subcommand import Reply, command, paint, repository
from aip.core.errors import printable
from aip.core.model.effects import DERIVED_ID
from aip.core.model.history import outline
from aip.core.model.ids import StateId
from aip.core.results.types import HistoryEntry


@command("history", "aip history --intent 3fa9")
@click.option("--intent", type=INTENT, help="Only the states of this intent.")
def history_command(intent: str | None) -> Reply:
    """Draw every state with its intent, labels and verdict.

    Parents are above their children, and @ marks HEAD. The states that checks derive are drawn
    only if something refers to them.
    """
    entries = repository().history(intent=intent)
    return Reply({"states": entries}, _graph({entry.id: entry for entry in entries}))


def _is_aid(entry: HistoryEntry) -> bool:
    return DERIVED_ID in entry.intents and not (entry.head or entry.labels or entry.chosen)


def _graph(entries: dict[StateId, HistoryEntry]) -> Iterator[str]:
    parents = {
        parent for entry in entries.values() for parent in entry.parents if not _is_aid(entry)
    }
    entries = {key: entry for key, entry in entries.items() if key in parents or not _is_aid(entry)}
    for identity, lead in outline({key: entry.parents for key, entry in entries.items()}):
        entry = entries[identity]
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
