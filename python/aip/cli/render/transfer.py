"""A push or a pull as text."""

from collections.abc import Iterator

from aip.cli.terminal import paint, size
from aip.core.errors import plural, printable
from aip.core.results.types import Transfer


def transfer_lines(verb: str, preposition: str, result: Transfer) -> Iterator[str]:
    if not result.objects and not result.labels:
        yield f"Already up to date with {printable(result.url)}"
        return
    evidence = plural(len(result.evidence), "piece of evidence", "pieces of evidence")
    yield (
        f"{verb} {plural(len(result.states), 'state')} and {evidence} {preposition} "
        f"{printable(result.url)} ({plural(result.objects, 'object')}, {size(result.bytes)})"
    )
    for label, state in result.labels.items():
        yield f"  {paint.id(state)} {paint.cyan(printable(label))}"
