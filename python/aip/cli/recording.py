"""`init`, `snapshot` and `status`."""

import os
from collections.abc import Iterable, Iterator

import click
from msgspec.structs import asdict

from aip.cli.commands import INTENT, STATE, Reply, command, paint, repository
from aip.core.changes import Change
from aip.core.errors import itemize, plural, printable
from aip.core.results import Snapshot, Status
from aip.repository import Repository

_IMPORT_HINT = "AIP follows Git's rules only after `aip ignore import`"

intent_option = click.option("--intent", type=INTENT, help="An existing intent.")
title_option = click.option(
    "-m", "--message", "title", metavar="TITLE", help="The title of a new intent."
)
label_option = click.option(
    "--label", metavar="NAME", help="A name for the new state; one in use moves to it."
)


@command("init", "aip init")
@click.option("--bare-rules", is_flag=True, help="Do not import Git's ignore rules.")
def init_command(bare_rules: bool) -> Reply:
    """Create a repository in the current directory.

    In a Git checkout that has no .aipignore, this also writes one from Git's ignore rules.
    """
    from aip.cli.rules import import_lines

    created = Repository.init(bare_rules=bare_rules)
    data = {"root": created.root, "state": created.resolve(), "imported": created.imported}
    lines = [f"Created an AIP repository in {printable(created.root)}"]
    lines += import_lines(created.imported) if created.imported else []
    if not bare_rules and not created.imported and os.path.lexists(".git"):
        lines.append(f"{paint.yellow('note:')} .aipignore was left as it is; {_IMPORT_HINT}")
    return Reply(data, [*lines, paint.dim('Record the first state with: aip snapshot -m "Import"')])


@command("snapshot", 'aip snapshot -m "Fix the parser" --base HEAD~1 --label fix-a')
@intent_option
@title_option
@click.option("--base", type=STATE, help="The new state's parent.  [default: HEAD]")
@label_option
@click.option("--rehash", is_flag=True, help="Read every file, and heal damaged stored copies.")
def snapshot_command(
    intent: str | None, title: str | None, base: str | None, label: str | None, rehash: bool
) -> Reply:
    """Record the workspace as a new state, and move HEAD to it.

    Choosing a base restores no files: the state holds the whole workspace as it is.
    """
    result = repository().snapshot(title, intent=intent, base=base, label=label, rehash=rehash)
    return Reply(result, snapshot_lines(result))


def snapshot_lines(result: Snapshot) -> Iterator[str]:
    label = f" ({paint.cyan(printable(result.label))})" if result.label else ""
    words = {"mode": "with a new mode"}
    counts = [f"{n:,} {words.get(kind, kind)}" for kind, n in asdict(result.counts).items() if n]
    yield (
        f"Recorded {paint.id(result.state)}{label} on {paint.id(result.base)}"
        f" for intent {paint.id(result.intent)}: {', '.join(counts) or 'no changes'}"
    )
    if result.ignored:
        count = plural(len(result.ignored), "deleted path is", "deleted paths are")
        yield itemize(f"{count} now ignored, and still on disk:", result.ignored)
    if result.healed:
        yield f"Healed {plural(result.healed, 'damaged object')}"


@command("status", "aip status")
@click.option("--rehash", is_flag=True, help="Read every file, whatever its stamp says.")
def status_command(rehash: bool) -> Reply:
    """Show how the workspace differs from HEAD."""
    result = repository().status(rehash=rehash)
    return Reply(result, _status_lines(result))


def _status_lines(result: Status) -> Iterator[str]:
    count = plural(len(result.changes), "change") if result.changes else "No changes"
    yield f"{count} since {paint.id(result.head)}"
    yield from change_lines(result.changes)
    edited = {change.path.rpartition("/")[2] for change in result.changes}
    if ".gitignore" in edited and ".aipignore" not in edited:
        yield f"{paint.yellow('note:')} a .gitignore changed; {_IMPORT_HINT}"


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    colours = {"added": paint.green, "deleted": paint.red}
    for change in changes:
        word = colours.get(change.change, paint.yellow)(f"{change.change:8}")
        remark = paint.dim("  (now ignored, still on disk)") if change.ignored else ""
        yield f"  {word}  {printable(change.path)}{remark}"
