"""`aip ignore`."""

import click

from aip.cli.opened import repository
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import printable
from aip.core.results.types import IgnoreVerdict


@click.group("ignore")
def ignore_command() -> None:
    """Explain ignore rules."""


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
        answer = f"ignored by {printable(verdict.source or '')} line {verdict.line}: {pattern}"
    return f"{printable(verdict.path)}: {answer}"
