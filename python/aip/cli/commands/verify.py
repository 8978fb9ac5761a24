"""`aip verify`."""

import click

from aip.cli import exit_codes
from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render.verification import verification_lines
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.verify_options import verify_options
from aip.core.judge.verification import VerifyOptions
from aip.core.run.command import CopyOptions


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
        result,
        verification_lines(opened, result, state),
        exit_codes.of_verification(result.status, result.reason),
    )
