"""`aip init`."""

import os

import click

from aip.cli.render.rules import IMPORT_HINT, import_lines
from aip.cli.subcommand import Reply, command, paint
from aip.core.errors import printable
from aip.repository import Repository


@command("init", "aip init")
@click.option("--bare-rules", is_flag=True, help="Do not import Git's ignore rules.")
def init_command(bare_rules: bool) -> Reply:
    """Create a repository in the current directory.

    In a Git checkout that has no .aipignore, this also writes one from Git's ignore rules.
    """
    created = Repository.init(bare_rules=bare_rules)
    data = {"root": created.root, "state": created.resolve(), "imported": created.imported}
    lines = [f"Created an AIP repository in {printable(created.root)}"]
    lines += import_lines(created.imported) if created.imported else []
    if not bare_rules and not created.imported and os.path.lexists(".git"):
        lines.append(f"{paint.yellow('note:')} .aipignore was left as it is; {IMPORT_HINT}")
    return Reply(data, [*lines, paint.dim('Record the first state with: aip snapshot -m "Import"')])
