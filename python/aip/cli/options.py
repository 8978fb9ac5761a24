"""The arguments and options that several commands take."""

from typing import TYPE_CHECKING, Any, BinaryIO

import click

from aip.core import limits
from aip.core.errors import AipError
from aip.repository import Repository

if TYPE_CHECKING:
    _ParamType = click.ParamType[str]
else:
    _ParamType = click.ParamType


class Reference(_ParamType):
    """The name of a stored object, which a shell can complete."""

    def __init__(self, kind: str | None) -> None:
        self.name, self._kind = kind or "id", kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[Any]:
        from click.shell_completion import CompletionItem

        try:
            return [
                CompletionItem(each) for each in Repository.open().complete(incomplete, self._kind)
            ]
        except AipError:
            return []


STATE, INTENT, EVIDENCE, OBJECT = map(Reference, ("state", "intent", "evidence", None))

intent_option = click.option("--intent", type=INTENT, help="An existing intent.")

title_option = click.option(
    "-m", "--message", "title", metavar="TITLE", help="The title of a new intent."
)

label_option = click.option(
    "--label", metavar="NAME", help="A name for the new state; one in use moves to it."
)

from_option = click.option(
    "--from", "start", type=STATE, help="Take the change from this state.  [default: its base]"
)

dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")

allow_option = click.option(
    "--allow", metavar="PATH", multiple=True,
    help="Send this recorded file although it looks like a credential; repeatable.",
)  # fmt: skip


def read_message(file: BinaryIO) -> bytes:
    """One byte past the limit is enough for the parser to refuse it."""
    return file.read(limits.REQUEST_BYTES + 1)
