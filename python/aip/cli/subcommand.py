"""What all commands share: `--format`, the JSON envelope and `--`."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import click
from msgspec import Struct

from aip.cli.app import verbose_option
from aip.cli.opened import remark_on_copies
from aip.cli.terminal import write_lines

_KEEP_COPIES = ("evaluate", "try", "probe", "compare", "verify", "bisect")


class Reply(Struct, frozen=True):
    """A command's answer. `lines` is consumed only in text format."""

    data: object
    lines: Iterable[str]
    exit_code: int = 0


class Subcommand(click.Command):
    """`tail` names the parameter that takes everything after `--`, and is None without that."""

    def __init__(self, *args: Any, example: str, tail: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.example, self.tail = example, tail
        choice = click.Choice(["text", "json"])
        about = "Text for people (the default), or one JSON document."
        self.params.append(
            click.Option(["--format", "format_"], type=choice, default="text", help=about)
        )
        verbose_option(self)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if self.tail and "--" in args else len(args)
        own, rest = args[:cut], tuple(args[cut + 1 :])
        asks_help = ctx.resilient_parsing or not {"-h", "--help"}.isdisjoint(own)
        if self.tail == "argv" and not rest and not asks_help:
            raise click.UsageError("Give the program to run after --.", ctx)
        remaining = super().parse_args(ctx, own)
        if self.tail:
            ctx.params[self.tail] = rest if cut < len(args) else None
        return remaining

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        tails = {"argv": ["-- PROGRAM [ARG]..."], "paths": ["[-- PATH...]"]}
        return [*super().collect_usage_pieces(ctx), *tails.get(self.tail or "", [])]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.example}\n")

    def invoke(self, ctx: click.Context) -> int:
        ctx.meta["json"] = ctx.params.pop("format_") == "json"
        try:
            reply: Reply | None = super().invoke(ctx)
        finally:
            if self.name in _KEEP_COPIES:
                remark_on_copies()
        if reply is None:
            return 0
        if ctx.meta["json"]:
            sys.stdout.buffer.write(envelope(reply.data))
        else:
            write_lines(reply.lines, sys.stdout.buffer)
        return reply.exit_code


def envelope(data: object) -> bytes:
    from aip.core.results import schemas

    return schemas.encode({"ok": True, "data": data}) + b"\n"


def command(
    name: str, example: str, *, tail: str | None = None, group: click.Group | None = None
) -> Callable[[Callable[..., Reply | None]], click.Command]:
    return (group.command if group else click.command)(
        name, cls=Subcommand, example=example, tail=tail
    )


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])
