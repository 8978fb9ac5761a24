"""The options and the output that the commands which run something have in common."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import click

from aip.cli.commands import Reply, paint
from aip.core.runs import CopyOptions
from aip.repository import Repository

Callback = Callable[..., Reply | None]

EXIT_CODES = {"pass": 0, "fail": 2, "unknown": 3}
_TAIL_LINES = 20
_TAIL_WIDTH = 300
_COPY_OPTIONS = {
    "with": click.option(
        "--with",
        "with_paths",
        multiple=True,
        metavar="PATH",
        type=click.Path(readable=False),
        help="Bring an ignored path, such as node_modules, into the copy; repeatable.",
    ),
    "reuse": click.option(
        "--reuse", is_flag=True, help="Use a pooled copy, keeping its ignored build output."
    ),
    "redirect": click.option(
        "--no-redirect",
        is_flag=True,
        help="Leave alone an environment that leads to the workspace.",
    ),
    "redact": click.option(
        "--no-redact", is_flag=True, help="Store secrets in output and arguments as they are."
    ),
}


def copy_options(*, without: tuple[str, ...] = ()) -> Callable[[Callback], Callback]:
    """Adds the options of `CopyOptions`, and passes them on as one `copy`."""

    def decorate(callback: Callback) -> Callback:
        @wraps(callback)
        def gathered(
            with_paths: tuple[str, ...] = (),
            reuse: bool = False,
            no_redirect: bool = False,
            no_redact: bool = False,
            **rest: Any,
        ) -> Reply | None:
            return callback(
                copy=CopyOptions(with_paths, reuse, not no_redirect, not no_redact), **rest
            )

        for name, option in reversed(_COPY_OPTIONS.items()):
            if name not in without:
                option(gathered)
        return gathered

    return decorate


def timeout_option(default: str) -> Callable[[Callback], Callback]:
    about = "How long a command may run, such as 90s or 1h30m."
    return click.option(
        "--timeout", metavar="DURATION", default=default, show_default=True, help=about
    )


def run_options(callback: Callback) -> Callback:
    """`kind`, `timeout` and `output_limit`."""
    about = "Bytes kept of each stream, up to 8388608."
    click.option("--output-limit", type=int, default=1 << 20, show_default=True, help=about)(
        callback
    )
    timeout_option("5m")(callback)
    return click.option(
        "--type", "kind", default="test", show_default=True, help="The kind of check."
    )(callback)


def output_tail(repository: Repository, evidence: str, *, merged: bool = False) -> Iterator[str]:
    """The end of what a run printed, which is where it usually says why it failed."""
    from aip.cli.evidence import log_lines

    for name in ("output",) if merged else ("stdout", "stderr"):
        found = repository.log(evidence, stderr=name == "stderr", tail=_TAIL_LINES)
        if found.text.strip():
            yield paint.dim(f"--- end of {name} ---")
            for line in log_lines(found):
                yield line if len(line) <= _TAIL_WIDTH else line[:_TAIL_WIDTH] + "..."
