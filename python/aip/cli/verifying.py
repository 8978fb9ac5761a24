"""`verify`, and its options, which `apply --verify` shares."""

import sys
from collections.abc import Iterator
from functools import wraps
from typing import Any

import click

from aip.cli.commands import STATE, Reply, cancellation, command, default_signals, paint, repository
from aip.cli.running import Callback, copy_options, output_tail, timeout_option
from aip.cli.terminal import table
from aip.core import durations, paths
from aip.core.errors import itemize, printable
from aip.core.runs import CopyOptions
from aip.core.verdicts import Phase, Verification, VerifyOptions, exit_code
from aip.repository import Repository

_OPTIONS = [
    click.option(
        "--baseline", type=STATE, help="The state that must pass first.  [default: the parent]"
    ),
    click.option("--no-baseline", is_flag=True, help="Skip the baseline, as for a bug fix."),
    click.option(
        "--run",
        metavar="TEXT",
        multiple=True,
        help="Run this instead of the configured commands; repeatable.",
    ),
    click.option(
        "--trust-repo-config", is_flag=True, help="Run the repository's commands without asking."
    ),
    click.option("--non-interactive", is_flag=True, help="Never ask; refuse what is not approved."),
    timeout_option("10m"),
]
_HINTS = {
    "policy_refused": "approve at a terminal, allow in config.toml, or pass --trust-repo-config",
    "no_verify_commands": f"list commands under [verify] in {paths.CONFIG_FILE}, or pass --run",
    "baseline_failed": "the checks failed before this state too; for a bug fix, use --no-baseline",
}


def verify_options(callback: Callback) -> Callback:
    """Adds the options of `VerifyOptions`, and passes them on as one `options`."""

    @wraps(callback)
    def gathered(non_interactive: bool, **rest: Any) -> Reply | None:
        own = {name: rest.pop(name) for name in VerifyOptions.__struct_fields__ if name in rest}
        attended = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and not non_interactive
        return callback(options=VerifyOptions(prompt=_ask if attended else None, **own), **rest)

    for option in reversed(_OPTIONS):
        option(gathered)
    return copy_options()(gathered)


def _ask(text: str) -> bool:
    question = f"{paths.CONFIG_FILE} asks to run, with your permissions:\n  {printable(text)}\n"
    with default_signals():
        print(
            question + "Allow it, now and from now on? [y/N] ", end="", file=sys.stderr, flush=True
        )
        return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


@command("verify", 'aip verify fix-a --run "pytest -q" --no-baseline')
@click.argument("state", type=STATE)
@verify_options
def verify_command(state: str, options: VerifyOptions, copy: CopyOptions) -> Reply:
    """Check that a state does not break the repository's own checks.

    The commands come from [verify] in the baseline's aip.toml. This is not a sandbox. Exits 0 for
    pass, 2 for fail, 3 for no verdict, and 4 if a command is not trusted.
    """
    opened = repository()
    with cancellation() as cancel:
        result = opened.verify(state, options, copy=copy, cancel=cancel)
    return Reply(
        result, verification_lines(opened, result), exit_code(result.status, result.reason)
    )


def verification_lines(opened: Repository, result: Verification) -> Iterator[str]:
    if result.checks_edited:
        yield f"{paint.yellow('note:')} this state edits [verify]; its edit was not used"
    for name, phase in (("baseline", result.baseline), ("candidate", result.after)):
        if phase and (phase.commands or phase.gate):
            yield f"{paint.bold(name)} {paint.id(phase.state)}"
            yield from _phase_lines(opened, phase)
    if result.tests:
        for name in ("fixed", "broken", "added", "removed", "skipped"):
            if tests := getattr(result.tests, name):
                yield itemize(f"tests {name}: {len(tests):,}", tests)
    if result.refused:
        yield itemize("Nothing ran, because these commands are not approved:", result.refused)
    yield paint.result(result.status) + (f": {result.reason}" if result.reason else "")
    if result.reason in _HINTS:
        yield f"{paint.cyan('hint:')} {_HINTS[result.reason]}"


def _phase_lines(opened: Repository, phase: Phase) -> Iterator[str]:
    if phase.uncompilable:
        yield itemize(
            "  does not compile:", [f"  {path}: {why}" for path, why in phase.uncompilable.items()]
        )
    elif phase.gate:
        yield f"  python3 could not check the changed files: evidence {paint.id(phase.gate)}"
        yield from (f"    {line}" for line in output_tail(opened, phase.gate, merged=True))
    rows = [
        (
            paint.result(each.status),
            printable(each.command),
            durations.show(each.duration_ms / 1000),
            f"evidence {paint.id(each.evidence)}",
            printable(each.cause or ""),
        )
        for each in phase.commands
    ]
    for line, each in zip(table(rows, "  "), phase.commands, strict=True):
        yield line
        if each.status != "pass":
            yield from (f"    {line}" for line in output_tail(opened, each.evidence, merged=True))
    if phase.directory and phase.status != "pass":
        yield f"  copy: {printable(phase.directory)}"
