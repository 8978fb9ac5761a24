"""`aip init`."""

import click

from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import AipError, printable
from aip.core.paths import within
from aip.repository import Repository


@command("init", "aip init")
@click.option(
    "--bare-rules/--follow-git",
    default=None,
    help="Know nothing of Git, or ignore what it ignores (the default). In a repository, switches.",
)
def init_command(bare_rules: bool | None) -> Reply:
    """Create a repository in the current directory.

    In a Git checkout, it is stored in Git's own directory, and nothing is added to your files.
    """
    try:
        opened = Repository.init(bare_rules=bool(bare_rules))
        lines = [
            f"Created an AIP repository in {printable(opened.root)}"
            if within(opened.store_directory, opened.root)
            else f"{printable(opened.root)} has its states in {printable(opened.store_directory)}",
            paint.dim('To record your files: aip snapshot -m "Import"'),
        ]
    except AipError as error:
        if error.code != "already-initialized" or bare_rules is None:
            raise
        if (opened := Repository.open()).bare_rules == bare_rules:
            raise
        opened.set_bare_rules(bare_rules)
        rules = "only .aipignore" if bare_rules else "Git's rules and .aipignore"
        lines = [f"{printable(opened.root)} now follows {rules}"]
    data = {
        "root": opened.root,
        "state": opened.resolve(),
        "store": opened.store_directory,
        "bare_rules": opened.bare_rules,
    }
    return Reply(data, lines)
