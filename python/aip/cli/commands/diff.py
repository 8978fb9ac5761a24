"""`aip diff`."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

import click

from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render.changes import line_counts
from aip.cli.subcommand import Reply, command, envelope, wants_json
from aip.cli.terminal import paint, table, write_lines
from aip.core import limits
from aip.core.diff.representations import (
    Binary,
    Diff,
    FileDiff,
    Patch,
    Purged,
    Stat,
    Text,
    TooLarge,
    mode,
)
from aip.core.errors import path_error, plural, printable
from aip.core.model.changes import DiffStyle
from aip.core.results import schemas

_PIECE_CHARS = 4096
_HELD_BYTES = 8 << 20
_UNSHOWN: dict[type, tuple[str, str]] = {
    Binary: ("binary content differs", "binary"),
    TooLarge: ("too large to compare", "too large"),
    Purged: ("its content was purged", "purged"),
}


@command("diff", "aip diff fix-a fix-b --patch -- src", tail="paths")
@click.argument("a", type=STATE, required=False)
@click.argument("b", type=STATE, required=False)
@click.option("--patch", is_flag=True, help="A patch that `git apply` accepts.")
@click.option("--stat", is_flag=True, help="Only count the changed lines.")
def diff_command(
    a: str | None, b: str | None, patch: bool, stat: bool, paths: tuple[str, ...] | None
) -> Reply | None:
    """Show the changes from state A to B, or from A's parent to A.

    With no state, it shows the unsaved work: the changes from HEAD to the workspace.
    """
    if patch and stat:
        raise click.UsageError("--patch and --stat exclude each other.")
    style: DiffStyle = "patch" if patch else "stat" if stat else "text"
    diff = partial(repository().diff, a, b, style=style, paths=paths or ())
    if stat:
        return Reply(result := diff(), _stat_lines(result))
    # It may be larger than the memory, and an error must leave no part of it on stdout.
    with SpooledTemporaryFile(_HELD_BYTES) as spool:
        start, end = _spool_json(diff, spool) if wants_json() else _spool_text(diff, spool, patch)
        spool.seek(0)
        sys.stdout.buffer.write(start)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.write(end)
    return None


def _spool_json(diff: Callable[..., Diff], spool: IO[bytes]) -> tuple[bytes, bytes]:
    """Gives what goes before the changes, and after."""

    def add(change: FileDiff) -> None:
        spool.write(b"," if spool.tell() else b"")
        spool.write(schemas.encode(change))

    start, _, end = envelope(diff(each=add)).partition(b"[]")
    return start + b"[", b"]" + end


def _spool_text(diff: Callable[..., Diff], spool: IO[bytes], patch: bool) -> tuple[bytes, bytes]:
    omitted = []

    def add(change: FileDiff) -> None:
        if patch and not isinstance(change.representations[0], Patch):
            omitted.append(change.path)
        write_lines(_change_lines(change, patch), spool)

    diff(each=add)
    if omitted:
        headline = (
            "the patch would lack files that were purged, or are too large "
            f"(over {limits.TEXT_DIFF_BYTES:,} bytes)"
        )
        hint = "name the other paths after --, or use `aip apply`"
        raise path_error("limit-exceeded", headline, dict.fromkeys(omitted, ""), hint)
    return b"", b""


def _change_lines(change: FileDiff, patch: bool) -> Iterator[str]:
    before, after = change.before, change.after
    if not patch:
        modes = ""
        if before and after and mode(before) != mode(after):
            modes = f" ({mode(before)} -> {mode(after)})"
        yield paint.bold(f"{change.change} {printable(change.path)}{modes}")
        if change.change == "mode":
            return
    for shown in change.representations:
        if not isinstance(shown, Text | Patch):
            yield _UNSHOWN[type(shown)][0]
            continue
        if not paint.is_terminal:
            yield from _in_pieces(shown.text)
            continue
        colours = {"+": paint.green, "-": paint.red, "@": paint.cyan}
        for line in (line for piece in _in_pieces(shown.text) for line in piece.split("\n")):
            yield colours.get(line[:1], str)(paint.content(line))


def _in_pieces(text: str) -> Iterator[str]:
    """Of whole lines, without their last newline. A list of all the lines could take gigabytes."""
    start = 0
    while start < len(text):
        end = text.find("\n", min(start + _PIECE_CHARS, len(text) - 1))
        yield text[start:end]
        start = end + 1


def _stat_lines(result: Diff) -> Iterator[str]:
    rows, insertions, deletions = [], 0, 0
    for change in result.changes:
        [shown] = change.representations
        _, counts = _UNSHOWN.get(type(shown), ("", ""))
        if isinstance(shown, Stat):
            counts = line_counts(shown.insertions, shown.deletions)
            insertions, deletions = insertions + shown.insertions, deletions + shown.deletions
        rows.append((change.change, printable(change.path), counts))
    yield from table(rows)
    yield f"{plural(len(rows), 'file')} changed, {line_counts(insertions, deletions)}"
