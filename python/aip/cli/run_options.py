"""The options of the commands that run something."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from aip.cli.subcommand import Reply
from aip.core.run.command import CopyOptions

Callback = Callable[..., Reply | None]

_COPY_OPTIONS = {
    "with": click.option(
        "--with",
        "with_paths",
        multiple=True,
        metavar="PATH",
        type=click.Path(readable=False),
        help="Bring an ignored path, such as node_modules, into the copy; repeatable.",
    ),
    "view": click.option(
        "--view",
        is_flag=True,
        help="Run in a view: at the workspace's path, with its ignored files.",
    ),
    "fresh": click.option(
        "--fresh", is_flag=True, help="Run in a copy that has dependencies, but no build output."
    ),
    "reuse": click.option(
        "--reuse", is_flag=True, help="Run in a copy that keeps the output of earlier runs."
    ),
    "cwd": click.option(
        "--cwd",
        metavar="DIR",
        type=click.Path(readable=False),
        help="Run in this directory of the state.  [default: the root]",
    ),
    "allow_unread": click.option(
        "--allow-unread", is_flag=True, help="Give a verdict although the change was never read."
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
            view: bool = False,
            fresh: bool = False,
            reuse: bool = False,
            cwd: str | None = None,
            allow_unread: bool = False,
            no_redirect: bool = False,
            no_redact: bool = False,
            **rest: Any,
        ) -> Reply | None:
            return callback(
                copy=CopyOptions(
                    with_paths=with_paths,
                    view=view,
                    fresh=fresh,
                    reuse=reuse,
                    cwd=cwd,
                    allow_unread=allow_unread,
                    redirect=not no_redirect,
                    redact=not no_redact,
                ),
                **rest,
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
    options = [
        click.option(
            "--type", "kind", default="test", show_default=True, help="The kind of check."
        ),
        timeout_option("5m"),
        click.option("--output-limit", type=int, default=1 << 20, show_default=True, help=about),
    ]
    for option in reversed(options):
        option(callback)
    return callback


def judge_options(callback: Callback) -> Callback:
    """`junit`, `accept_test_changes` and `known_failures`."""
    options = [
        click.option(
            "--accept-test-changes", is_flag=True, help="Do not hold a state to its base's tests."
        ),
        click.option(
            "--known-failure",
            "known_failures",
            metavar="PATTERN",
            multiple=True,
            help="Leave out matching tests that fail in the base too; repeatable.",
        ),
        click.option(
            "--junit",
            metavar="PATH",
            multiple=True,
            help="Read tests from this JUnit file, directory or glob; repeatable.",
        ),
    ]
    for option in reversed(options):
        option(callback)
    return callback
