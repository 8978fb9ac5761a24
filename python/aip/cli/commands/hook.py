"""`aip hook`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

import click

from aip.cli.opened import repository
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import is_attended, paint
from aip.core import limits, paths
from aip.core.agents import dialects
from aip.core.agents.dialects import DIALECTS, Event
from aip.core.errors import AipError, itemize, printable
from aip.core.results.types import Hooks
from aip.repository import Repository

_AGENT = click.Choice(list(DIALECTS))
_NOTICE_CHARS = 2000


@click.group("hook")
def hook_command() -> None:
    """Checkpoint and check each turn of a coding agent."""


@command("install", "aip hook install claude", group=hook_command)
@click.argument("agent", type=_AGENT)
def install(agent: str) -> Reply:
    """Add AIP to an agent's settings in this repository.

    Each turn then leaves a state. If aip.toml has approved [verify] commands, a turn that breaks
    or weakens them is sent back. At a terminal, this asks about those that are not approved.
    """
    from aip.cli.approval import ask

    result = repository().install_hooks(agent, prompt=ask if is_attended() else None)
    return Reply(result, _installed_lines(result))


def _installed_lines(result: Hooks) -> Iterator[str]:
    dialect, where = DIALECTS[result.agent], printable(os.path.relpath(result.settings))
    yield f"Added AIP's hooks to {where}" if result.changed else f"{where} has AIP's hooks already"
    yield f"Each turn of {dialect.title} leaves a state, which `aip history` shows"
    if result.refused:
        yield itemize("No turn is checked until you approve these:", result.refused)
        yield f"{paint.cyan('hint:')} run this again at a terminal, or allow them in config.toml"
    elif result.checks:
        yield itemize("Its end is checked with:", result.checks)
    else:
        how = f"list commands under [verify] in {paths.CONFIG_FILE}, and run this again"
        yield f"To have its end checked, {how}"
    yield paint.dim(dialect.advice)


@command("remove", "aip hook remove claude", group=hook_command)
@click.argument("agent", type=_AGENT)
def remove(agent: str) -> Reply:
    """Take AIP out of an agent's settings."""
    result = repository().remove_hooks(agent)
    where = printable(os.path.relpath(result.settings))
    line = f"Took AIP's hooks out of {where}" if result.changed else f"{where} has no hook of AIP's"
    return Reply(result, [line])


@command("run", "aip hook run claude", group=hook_command)
@click.argument("agent")
def run(agent: str) -> None:
    """Answer one event of an agent, which calls this itself.

    It reads and writes the agent's own JSON, and always exits with 0.
    """
    event, reasons, notices = None, list[str](), list[str]()
    if sys.stdin and sys.stdin.isatty():
        raise click.UsageError("An agent runs this, with an event on standard input.")
    try:
        event = dialects.parse(agent, sys.stdin.buffer.read(limits.EVENT_BYTES + 1))
        for reason, notice in _outcomes(event, agent) if event else ():
            reasons.append(reason)
            notices.append(notice)
    except (Exception, KeyboardInterrupt) as failure:
        notices.append(_complaint(failure))
    reason, notice = next(filter(None, reasons), ""), "\n".join(filter(None, notices))
    dialect = event.dialect if event else DIALECTS.get(agent, DIALECTS["claude"])
    is_start = bool(event and event.is_start)
    print(dialects.answer(dialect, is_start=is_start, reason=reason, notice=notice))
    if notice:
        with suppress(OSError):
            print(notice, file=sys.stderr)


def _complaint(failure: BaseException) -> str:
    from aip.cli.failures import as_error

    error = as_error(failure)
    text = f"AIP could not record or check this turn: {error.message}"[:_NOTICE_CHARS]
    return "\n".join(map(printable, [*text.split("\n"), *filter(None, [error.hint])]))


def _repositories(directories: Iterable[str]) -> list[Repository]:
    """Settings that are committed reach people who have none."""
    found = {}
    for directory in directories:
        try:
            opened = repository(directory)
            found[opened.root] = opened
        except AipError as error:
            if error.code != "not-a-repository":
                raise
    return list(found.values())


def _outcomes(event: Event, agent: str) -> Iterator[tuple[str, str]]:
    """For each repository, the reason for a block and a notice. The agent may have left its
    project's directory."""
    project = filter(None, [os.environ.get(event.dialect.project)])
    for opened in _repositories(event.directories) or _repositories(project):
        if event.is_start:
            opened.start_turn(event.session, event.prompt)
            continue
        with cancellation() as cancel:
            end = opened.end_turn(
                event.session,
                judge=not event.aborted,
                resumed=event.resumed,
                hook=agent,
                cancel=cancel,
            )
        yield end.reason, end.notice
