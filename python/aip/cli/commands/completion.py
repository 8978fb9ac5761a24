"""`aip completion`."""

import click

from aip.cli.subcommand import Reply, command


@command("completion", 'eval "$(aip completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> Reply:
    """Print a script that completes commands, labels and IDs."""
    from click import shell_completion

    shells = {
        "bash": shell_completion.BashComplete,
        "zsh": shell_completion.ZshComplete,
        "fish": shell_completion.FishComplete,
    }
    top = click.get_current_context().find_root().command
    script = shells[shell](top, {}, "aip", "_AIP_COMPLETE").source()
    return Reply({"script": script}, [script])
