"""`restore`, `apply`, `undo` and `materialize`."""

from collections.abc import Iterator

import click
from click.core import ParameterSource

from aip.cli.commands import STATE, Reply, cancellation, command, paint, repository
from aip.cli.recording import change_lines
from aip.cli.verifying import verification_lines, verify_options
from aip.core import paths
from aip.core.errors import itemize, plural, printable
from aip.core.restoring import Restoration, VerifiedApplication
from aip.core.runs import CopyOptions
from aip.core.verdicts import VerifyOptions, exit_code
from aip.repository import Repository

_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")


@command("restore", "aip restore fix-b")
@click.argument("state", type=STATE)
@_dry_run_option
def restore_command(state: str, dry_run: bool) -> Reply:
    """Make the workspace equal a state, and move HEAD to it.

    Unsaved work is first saved as a state, and ignored paths are never touched.
    """
    result = repository().restore(state, dry_run=dry_run)
    return Reply(result, _restoration_lines(result))


@command("apply", "aip apply fix-b --verify --no-baseline")
@click.argument("state", type=STATE)
@_dry_run_option
@click.option(
    "--verify",
    is_flag=True,
    help="Verify the result first, with the options below; write only on a pass.",
)
@verify_options
def apply_command(
    state: str, dry_run: bool, verify: bool, options: VerifyOptions, copy: CopyOptions
) -> Reply:
    """Write a state's change from its parent into the workspace.

    HEAD stays. If any path matches neither its before nor its after image, nothing is written.
    """
    opened, context = repository(), click.get_current_context()
    if verify:
        with cancellation() as cancel:
            checked = opened.apply_verified(
                state, options, dry_run=dry_run, copy=copy, cancel=cancel
            )
        return Reply(
            checked, _verified_lines(opened, checked), exit_code(checked.status, checked.reason)
        )
    for name in context.params.keys() - {"state", "dry_run", "verify"}:
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError("The options of verify need --verify.")
    result = opened.apply(state, dry_run=dry_run)
    return Reply(result, _restoration_lines(result))


@command("undo", "aip undo")
@_dry_run_option
def undo_command(dry_run: bool) -> Reply:
    """Take back the last restore, apply or undo that wrote something."""
    result = repository().undo(dry_run=dry_run)
    return Reply(result, _restoration_lines(result))


def _verified_lines(opened: Repository, result: VerifiedApplication) -> Iterator[str]:
    if result.verification:
        yield from verification_lines(opened, result.verification)
    else:
        yield f"{paint.result(result.status)}: {result.reason}"
    if result.verification and result.status != "pass":
        yield "Nothing was written"
    else:
        yield from _restoration_lines(result)


def _restoration_lines(result: Restoration) -> Iterator[str]:
    if result.saved:
        yield f"Saved your unsaved work as {paint.id(result.saved)}"
    count = plural(len(result.changes), "file")
    head = paint.id(result.head)
    if result.head != result.previous_head:
        head += f" instead of {paint.id(result.previous_head)}"
    if result.dry_run:
        yield f"Would change {count}; HEAD would be {head}"
    else:
        undo = paint.dim("  (`aip undo` takes this back)") if result.changes else ""
        yield f"Changed {count}; HEAD is {head}{undo}"
    yield from change_lines(result.changes)
    if any(change.path == paths.RULES_FILE for change in result.changes):
        yield f"{paint.yellow('note:')} the rules differ; see `aip status` before the next snapshot"
    if result.kept:
        yield itemize("Left on disk, as the state's rules ignore them:", result.kept)


@command("materialize", "aip materialize HEAD --to ../copy")
@click.argument("state", type=STATE)
@click.option(
    "--to",
    required=True,
    metavar="DIR",
    type=click.Path(readable=False),
    help="A new directory outside the repository.",
)
def materialize_command(state: str, to: str) -> Reply:
    """Rebuild a state in a new directory, and verify it there."""
    result = repository().materialize(state, to)
    line = f"Wrote {plural(result.files, 'file')} of {paint.id(result.state)} to "
    return Reply(result, [line + printable(result.destination)])
