"""Changes, snapshots and restorations as text."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict

from aip.cli.render.naming import shown
from aip.cli.terminal import paint
from aip.core.errors import itemize, plural, printable
from aip.core.model.changes import Change
from aip.core.names import scheme_of
from aip.core.results.types import Restoration, Snapshot, Status


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    colours = {"added": paint.green, "deleted": paint.red}
    for change in changes:
        word = colours.get(change.change, paint.yellow)(f"{change.change:8}")
        remark = paint.dim("  (now ignored, still on disk)") if change.ignored else ""
        yield f"  {word}  {printable(change.path)}{remark}"


def status_lines(result: Status) -> Iterator[str]:
    count = plural(len(result.changes), "change") if result.changes else "No changes"
    yield f"{count} since {paint.id(result.head)}"
    yield from change_lines(result.changes)
    if result.unignored:
        note = (
            "the rules that hid these are gone; a snapshot needs them back, or --record-unignored"
        )
        yield f"{paint.yellow('note:')} {itemize(note, result.unignored)}"


def snapshot_lines(result: Snapshot) -> Iterator[str]:
    label = f" ({paint.cyan(printable(result.label))})" if result.label else ""
    words = {"mode": "with a new mode"}
    counts = [f"{n:,} {words.get(kind, kind)}" for kind, n in asdict(result.counts).items() if n]
    yield (
        f"Recorded {paint.id(result.state)}{label} on {paint.id(result.base)}"
        f" for intent {paint.id(result.intent)}: {', '.join(counts) or 'no changes'}"
    )
    if result.from_workspace:
        note = "this began from the workspace as it is, since HEAD is not where Git is now"
        yield f"{paint.yellow('note:')} {note}"
    if result.ignored:
        count = plural(len(result.ignored), "deleted path is", "deleted paths are")
        yield itemize(f"{count} now ignored, and still on disk:", result.ignored)
    if result.large:
        note = f"recorded {plural(len(result.large), 'new file')} of over 50 MB:"
        yield f"{paint.yellow('note:')} {itemize(note, result.large)}"
    if result.healed:
        yield f"Healed {plural(result.healed, 'damaged object')}"


def restoration_lines(result: Restoration, typed: str = "") -> Iterator[str]:
    if result.saved:
        yield f"Saved your unsaved work as {paint.id(result.saved)}"
    count = plural(len(result.changes), "file")
    if scheme_of(typed):
        count += f" from {shown(typed, result.state)}"
    head = paint.id(result.head)
    if result.head != result.previous_head:
        head += f" instead of {paint.id(result.previous_head)}"
    if result.dry_run:
        yield f"Would change {count}; HEAD would be {head}"
    else:
        undo = paint.dim("  (`aip undo` takes this back)") if result.changes else ""
        yield f"Changed {count}; HEAD is {head}{undo}"
    yield from change_lines(result.changes)
    marked = {conflict.path: f"{conflict.path}: {conflict.remark}" for conflict in result.conflicts}
    remarks = {
        "Merged by line with your edits:": [path for path in result.merged if path not in marked],
        "Conflicts, to resolve between the markers:": list(marked.values()),
        "Saved while this ran, and kept with your unsaved work:": result.displaced,
        "Left on disk, as ignored or no part of the state:": result.kept,
        "Not written, as Git's data, a store, a worktree, or not observed here:": result.skipped,
        "Their other hard links keep the old content:": result.split,
        "Left as they are, since their content was purged:": result.purged,
    }
    yield from (itemize(heading, paths) for heading, paths in remarks.items() if paths)


def line_counts(insertions: int, deletions: int) -> str:
    return f"{paint.green(f'+{insertions:,}')} {paint.red(f'-{deletions:,}')}"
