"""`aip repair`."""

from collections.abc import Iterator

from aip.cli.opened import repository
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, size
from aip.core.errors import itemize, plural
from aip.core.names import short
from aip.core.results.types import Repair


@command("repair", "aip repair")
def repair_command() -> Reply:
    """Rebuild a lost or damaged index from the packs."""
    result = repository().repair()
    return Reply(result, _repair_lines(result))


def _repair_lines(result: Repair) -> Iterator[str]:
    found = f"{plural(result.objects, 'object')}, {plural(result.states, 'state')}"
    yield f"Rebuilt the index: {found}; HEAD is {paint.id(result.head)}"
    if result.unreadable_bytes:
        yield f"Passed over {size(result.unreadable_bytes)} of damaged or unfinished records"
    if result.lost_names:
        yield itemize("These names were lost:", result.lost_names)
    if result.lost_objects:
        yield itemize("These objects could not be brought back:", result.lost_objects)
        places = [
            f"{short(s)} {path}"
            for s, lost in result.damaged_states.items()
            for path in lost or [""]
        ]
        yield itemize(f"This affects {plural(len(result.damaged_states), 'state')}:", places)
        yield f"{paint.cyan('hint:')} `aip snapshot --rehash` heals what the workspace has"
    elif not result.lost_names and not result.unreadable_bytes:
        yield "Nothing that the packs refer to is missing"
