"""The top-level command. It loads a subcommand's code only when that runs."""

import os
import sys
from importlib import import_module

import click

from aip import __version__

_SECTIONS = {
    "Record": ["init", "snapshot", "status", "intent", "ignore"],
    "Try and test": ["try", "evaluate", "compare", "verify", "bisect", "probe"],
    "Bring back": ["restore", "apply", "undo", "materialize", "choose", "commit"],
    "Inspect": ["history", "state", "diff", "evidence", "decision", "object"],
    "Agents": ["hook", "mcp"],
    "Share": ["push", "pull"],
    "Maintain": ["clean", "drop", "gc", "purge", "watch", "repair", "completion"],
}
_MODULES = {name: name for names in _SECTIONS.values() for name in names} | {"try": "try_"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"aip.cli.commands.{_MODULES[cmd_name]}")
        found: click.Command = getattr(module, f"{cmd_name}_command")
        return found

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], _MODULES, 1)
            ctx.fail(
                f"No such command {args[0]!r}." + (f" Did you mean {close[0]!r}?" if close else "")
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            commands = [self.get_command(ctx, name) for name in section]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{c.name:11}", c.get_short_help_str(66)) for c in commands if c]
                )


def _change_directory(ctx: click.Context, parameter: click.Parameter, path: str | None) -> None:
    if path:
        os.chdir(path)


def _start_logging(ctx: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    """structlog takes longer to import than most commands take to run."""
    if wanted:
        import structlog

        from aip.repository import log_phases

        processors: list[structlog.typing.Processor] = [
            structlog.processors.TimeStamper(fmt="%H:%M:%S.%f"),
            structlog.dev.ConsoleRenderer(colors=False, sort_keys=False, repr_native_str=True),
        ]
        log_phases(structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors).info)


verbose_option = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, callback=_start_logging,
    help="Log each phase, with its time, to stderr.",
)  # fmt: skip


@click.group("aip", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C", metavar="DIR", type=click.Path(exists=True, file_okay=False), expose_value=False,
    callback=_change_directory, help="Start in DIR instead of the current directory.",
)  # fmt: skip
@verbose_option
@click.version_option(__version__, message="aip %(version)s")
def aip() -> None:
    """Record rival fixes as immutable states, and find out which one really passes.

    A STATE is HEAD, a label, or 4 or more digits of an ID, with an optional ~N for an ancestor;
    or git:REV, dir:PATH or patch:FILE.
    """


def invoke(arguments: list[str]) -> int:
    """Gives the exit code."""
    if "_AIP_COMPLETE" in os.environ:
        from click.shell_completion import shell_complete

        return shell_complete(aip, {}, "aip", "_AIP_COMPLETE", os.environ["_AIP_COMPLETE"])
    try:
        with aip.make_context("aip", list(arguments)) as context:
            return int(aip.invoke(context) or 0)
    except click.exceptions.Exit as finished:
        return finished.exit_code
