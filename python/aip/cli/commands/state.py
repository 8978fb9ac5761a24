"""`aip state`."""

from collections.abc import Iterator

import click

from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render.evidence import evidence_row
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, table
from aip.core.errors import printable
from aip.core.names import short
from aip.core.results.types import StateInfo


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
            *(("commit", paint.id(commit)) for commit in filter(None, [state.commit])),
            ("tree", paint.id(state.tree)),
            ("verdict", paint.result(state.verdict) if state.verdict else "none yet"),
        ]
    )
    if state.verdicts:
        yield "\nVerdicts"
    for each in state.verdicts:
        how = (
            f"against {paint.id(each.base)}"
            if each.base
            else ""
            if each.judgement
            else "by evaluate"
        )
        waived = f"waiving {', '.join(each.waived)}" if each.waived else ""
        commands, reason = printable("; ".join(each.commands)), printable(each.reason or "")
        words = [paint.result(each.result), commands, how, reason, printable(waived)]
        words.append(f"evidence {paint.id(each.evidence[0])}")
        yield "  " + "  ".join(filter(None, words))
        yield from [f"    {printable(each.cause)}"] if each.cause else []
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
