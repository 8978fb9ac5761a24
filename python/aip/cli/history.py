"""`history` and `state`."""

from collections.abc import Iterator

import click

from aip.cli.commands import INTENT, STATE, Reply, command, paint, repository
from aip.cli.evidence import evidence_row
from aip.cli.terminal import table
from aip.core.errors import printable
from aip.core.history import outline
from aip.core.names import short
from aip.core.results import HistoryEntry, StateInfo


@command("history", "aip history --intent 3fa9")
@click.option("--intent", type=INTENT, help="Only the states of this intent.")
def history_command(intent: str | None) -> Reply:
    """Draw every state with its intent, labels and verdict.

    Parents are above their children, and @ marks HEAD.
    """
    entries = repository().history(intent=intent)
    return Reply({"states": entries}, _graph({entry.id: entry for entry in entries}))


def _graph(entries: dict[str, HistoryEntry]) -> Iterator[str]:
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


@click.group("state")
def state_command() -> None:
    """Inspect one state."""


@command("show", "aip state show fix-a", group=state_command)
@click.argument("state", type=STATE, default="HEAD")
def show(state: str) -> Reply:
    """Show a state, with its evidence and decisions."""
    found = repository().state(state)
    return Reply(found, _state_lines(found))


def _state_lines(state: StateInfo) -> Iterator[str]:
    yield from table(
        [
            ("state", state.id + (" (HEAD)" if state.head else "")),
            *(("label", paint.cyan(printable(label))) for label in state.labels),
            *(
                ("intent", f"{paint.id(each)} {printable(state.title or '')}")
                for each in state.intents
            ),
            *(("parent", paint.id(parent)) for parent in state.parents),
            *(("operation", paint.id(operation)) for operation in state.operations),
            ("tree", paint.id(state.tree)),
            ("verdict", paint.result(state.verdict) if state.verdict else "none yet"),
        ]
    )
    if state.evidence:
        yield "\nEvidence"
        yield from table([evidence_row(each, with_state=False) for each in state.evidence], "  ")
    if state.decisions:
        yield "\nDecisions"
    for decision in state.decisions:
        outcome = (
            "chosen" if decision.chosen == state.id else f"lost to {paint.id(decision.chosen)}"
        )
        yield f"  {paint.id(decision.id)}  {outcome}: {printable(decision.reason)}"


@command("files", "aip state files HEAD", group=state_command)
@click.argument("state", type=STATE, default="HEAD")
def files(state: str) -> Reply:
    """List a state's files: artifact, x for executable or l for link, path."""
    found = repository().files(state)
    shown = paint.id if paint.is_terminal else short
    lines = (
        f"{shown(file.artifact)} {'l' if file.symlink else 'x' if file.executable else '-'} "
        f"{printable(file.path)}"
        for file in found.files
    )
    return Reply(found, lines)
