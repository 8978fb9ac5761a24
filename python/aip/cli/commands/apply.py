"""`aip apply`."""

from collections.abc import Iterator

import click
from click.core import ParameterSource

from aip.cli import exit_codes
from aip.cli.opened import repository
from aip.cli.options import STATE, dry_run_option, from_option
from aip.cli.render.changes import restoration_lines
from aip.cli.render.verification import verification_lines
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.cli.verify_options import verify_options
from aip.core.judge.verification import VerifyOptions
from aip.core.results.verified_apply import VerifiedApplication
from aip.core.run.command import CopyOptions
from aip.repository import Repository


@command("apply", "aip apply fix-b --verify --no-baseline")
@click.argument("state", type=STATE)
@from_option
@click.option("--markers", is_flag=True, help="Write conflicts into the files, and exit with 2.")
@dry_run_option
@click.option(
    "--verify",
    is_flag=True,
    help="Verify the result first, with the options below; write only on a pass.",
)
@verify_options
def apply_command(
    state: str,
    start: str | None,
    markers: bool,
    dry_run: bool,
    verify: bool,
    options: VerifyOptions,
    copy: CopyOptions,
) -> Reply:
    """Merge a candidate's whole change into the workspace.

    What HEAD already has is left out, and HEAD stays. Files that both sides changed are merged by
    line. If there is a conflict, nothing is written.
    """
    opened, context = repository(), click.get_current_context()
    if verify and markers:
        raise click.UsageError("--markers and --verify exclude each other.")
    if verify:
        with cancellation() as cancel:
            checked = opened.apply_verified(
                state, options, start=start, dry_run=dry_run, copy=copy, cancel=cancel
            )
        return Reply(
            checked,
            _verified_lines(opened, checked, state),
            exit_codes.of_verification(checked.status, checked.reason),
        )
    for name in context.params.keys() - {"state", "start", "markers", "dry_run", "verify"}:
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError("The options of verify need --verify.")
    result = opened.apply(state, start=start, markers=markers, dry_run=dry_run)
    status = exit_codes.FAIL if result.conflicts else exit_codes.DONE
    return Reply(result, restoration_lines(result, state), status)


def _verified_lines(opened: Repository, result: VerifiedApplication, typed: str) -> Iterator[str]:
    if result.verification:
        yield from verification_lines(opened, result.verification)
    else:
        yield f"{paint.result(result.status)}: {result.reason}"
    if result.verification and result.status != "pass":
        yield "Nothing was written"
    else:
        yield from restoration_lines(result, typed)
