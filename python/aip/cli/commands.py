"""What all commands share: `--format`, the JSON envelope, `--`, completion and cancellation."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from aip.cli import terminal
from aip.cli.app import verbose_option
from aip.core import schemas
from aip.core.errors import AipError
from aip.repository import Repository

if TYPE_CHECKING:
    _ParamType = click.ParamType[str]
else:
    _ParamType = click.ParamType

paint = terminal.Palette(sys.stdout)
_LINES_PER_WRITE = 1000
_opened: list[Repository] = []
"""Kept until the process ends, which is quicker than freeing a large stamp cache."""


class Reply(NamedTuple):
    """A command's answer. `lines` is consumed only in text format."""

    data: object
    lines: Iterable[str]
    status: int = 0


class Command(click.Command):
    """`tail` names the parameter that takes everything after `--`."""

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
            ctx.params[self.tail] = rest
        return remaining

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        tails = {"argv": ["-- PROGRAM [ARG]..."], "paths": ["[-- PATH...]"]}
        return [*super().collect_usage_pieces(ctx), *tails.get(self.tail or "", [])]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.example}\n")

    def invoke(self, ctx: click.Context) -> int:
        ctx.meta["json"] = ctx.params.pop("format_") == "json"
        reply: Reply | None = super().invoke(ctx)
        if reply is None:
            return 0
        out = sys.stdout.buffer
        if ctx.meta["json"]:
            out.write(schemas.encode({"ok": True, "data": reply.data}) + b"\n")
        else:
            lines = iter(reply.lines)
            while some := list(islice(lines, _LINES_PER_WRITE)):
                out.write("\n".join([*some, ""]).encode(errors="backslashreplace"))
        return reply.status


def command(
    name: str, example: str, *, tail: str | None = None, group: click.Group | None = None
) -> Callable[[Callable[..., Reply | None]], click.Command]:
    return (group.command if group else click.command)(
        name, cls=Command, example=example, tail=tail
    )


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def repository() -> Repository:
    _opened.append(Repository.open(progress=terminal.show_progress))
    return _opened[-1]


class Reference(_ParamType):
    """The name of a stored object, which a shell can complete."""

    def __init__(self, kind: str | None) -> None:
        self.name, self._kind = kind or "id", kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[Any]:
        from click.shell_completion import CompletionItem

        try:
            return [
                CompletionItem(each) for each in Repository.open().complete(incomplete, self._kind)
            ]
        except AipError:
            return []


STATE, INTENT, EVIDENCE, OBJECT = map(Reference, ("state", "intent", "evidence", None))


class _Cancellation:
    """A cancel token that a signal handler can set without taking a lock."""

    def __init__(self) -> None:
        self._signals = 0

    def is_set(self) -> bool:
        return self._signals > 0

    def hear(self, number: int, frame: object) -> None:
        self._signals += 1
        if self._signals > 2:
            raise KeyboardInterrupt


@contextmanager
def cancellation(*, child_owns_terminal: bool = False) -> Iterator[_Cancellation]:
    """Wires SIGINT, SIGTERM and SIGHUP to a token; the third signal gives up at once. A child that
    owns the terminal gets Ctrl-C itself, and decides what it means."""
    token = _Cancellation()
    handlers = dict.fromkeys((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), token.hear)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        del handlers[signal.SIGHUP]
    if child_owns_terminal and sys.stdin and sys.stdin.isatty():
        handlers[signal.SIGINT] = handlers[signal.SIGQUIT] = lambda number, frame: None
    with _handling(handlers):
        yield token


def default_signals() -> AbstractContextManager[None]:
    """For a prompt, which Ctrl-C should end at once."""
    return _handling(dict.fromkeys((signal.SIGINT, signal.SIGTERM), signal.default_int_handler))


@contextmanager
def _handling(handlers: Mapping[signal.Signals, Callable[[int, Any], object]]) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
