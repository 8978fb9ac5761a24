"""`aip init`."""

import os

import click

from aip.cli.render.prose import labelled
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import AipError, printable
from aip.core.paths import GIT_RULES_FILE, STORE_DIR, within
from aip.repository import Repository

_NO_GIT = "outside Git, .gitignore does not count; list build output and secrets in .aipignore"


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
        if not bare_rules and _has_unused_rules(opened):
            lines += labelled("note", _NO_GIT)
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


def _has_unused_rules(opened: Repository) -> bool:
    is_outside_git = opened.store_directory == os.path.join(opened.root, STORE_DIR)
    return is_outside_git and os.path.isfile(os.path.join(opened.root, GIT_RULES_FILE))
