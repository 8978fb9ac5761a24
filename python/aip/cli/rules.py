"""`ignore`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from aip.cli.commands import Reply, command, paint, repository
from aip.core import paths as recorded
from aip.core.errors import plural, printable
from aip.core.results import IgnoreVerdict

if TYPE_CHECKING:
    from aip.core.gitignore import RulesImport


@click.group("ignore")
def ignore_command() -> None:
    """Explain ignore rules, or import them from Git."""


@command("check", "aip ignore check build/main.o src/main.c", group=ignore_command)
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(readable=False), metavar="PATH..."
)
def check(paths: tuple[str, ...]) -> Reply:
    """Say whether paths are ignored, and by which line."""
    verdicts = repository().check_ignored(paths)
    return Reply({"paths": verdicts}, map(_verdict_line, verdicts))


def _verdict_line(verdict: IgnoreVerdict) -> str:
    answer = "always ignored" if verdict.ignored else "not ignored"
    if verdict.pattern:
        pattern = paint.cyan(printable(verdict.pattern))
        answer = f"ignored by {recorded.RULES_FILE} line {verdict.line}: {pattern}"
    return f"{printable(verdict.path)}: {answer}"


@command("import", "aip ignore import", group=ignore_command)
def import_() -> Reply:
    """Translate Git's ignore rules again, keeping your own lines."""
    result = repository().import_rules()
    return Reply(result, import_lines(result))


def import_lines(result: "RulesImport") -> Iterator[str]:
    parts = [plural(result.rules, "rule")]
    parts += [plural(result.keep, "exception")] if result.keep else []
    parts += ["links recorded"] if result.symlinks else []
    done = f"Wrote {' and '.join(result.written)} from" if result.written else "Up to date with"
    yield f"{done} Git's ignore rules: {', '.join(parts)}"
    yield from (f"{paint.yellow('note:')} {note}" for note in result.notes)
