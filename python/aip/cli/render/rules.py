"""An import of Git's rules as text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from aip.cli.subcommand import paint
from aip.core.errors import plural

if TYPE_CHECKING:
    from aip.core.rules.gitignore import RulesImport

IMPORT_HINT = "AIP follows Git's rules only after `aip ignore import`"


def import_lines(result: "RulesImport") -> Iterator[str]:
    parts = [plural(result.rules, "rule")]
    parts += [plural(result.keep, "exception")] if result.keep else []
    parts += ["links recorded"] if result.symlinks else []
    done = f"Wrote {' and '.join(result.written)} from" if result.written else "Up to date with"
    yield f"{done} Git's ignore rules: {', '.join(parts)}"
    yield from (f"{paint.yellow('note:')} {note}" for note in result.notes)
