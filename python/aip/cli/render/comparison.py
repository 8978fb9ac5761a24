"""A comparison as text."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from aip.cli.render import findings, places
from aip.cli.render.changes import line_counts
from aip.cli.render.prose import WIDTH, labelled, wrapped
from aip.cli.terminal import paint, table, width_of
from aip.core import durations
from aip.core.errors import cut, plural, printable
from aip.core.judge.comparison import Comparison, Row
from aip.core.judge.cross import Cell
from aip.core.judge.remarks import about, name_of, naming, notes
from aip.core.model.ids import StateId
from aip.core.names import short

_LEAST_LABEL = 8
_MATRIX_NAME = 14


def comparison_lines(root: str, result: Comparison, report: str | None) -> Iterator[str]:
    if not result.candidates:
        yield "There are no candidates to compare"
        return
    rows = [*filter(None, [result.base]), *result.candidates]
    by_state = {row.state: row for row in rows}
    yield from _table(rows, result.base)
    yield ""
    for row in rows:
        first = (
            f"{'base' if row is result.base and not (row.labels or row.names) else name_of(row)}: "
        )
        for remark in about(row, result.base):
            yield from wrapped(remark, first or "  ", "    ")
            first = ""
    if result.cross is not None:
        yield from _cross_lines(result, result.cross, by_state)
    yield from findings.note_lines(notes(result))
    yield from findings.hint_lines(result.candidates, result.failing_everywhere)
    yield from places.place_lines(root, (row.place for row in rows), result.cwd, result.no_view)
    if lost := [row for row in result.candidates if row.result != "pass" and row.evidence]:
        yield paint.dim(
            f"To see a run's output: aip evidence log {_cut(_lasting_name(lost[0]), 38, lost[0])}"
        )
    if report:
        yield paint.dim(f"Wrote {printable(report)}")
    winners = [name_of(by_state[s]) for s in result.ranking if by_state[s].result == "pass"]
    ending = f"Passing: {', '.join(winners)}" if winners else "No candidate passes"
    for line in wrapped(("Cancelled. " if result.cancelled else "") + ending):
        yield line.replace("Passing:", paint.green("Passing:"), 1)


def _lasting_name(row: Row) -> str:
    """A directory or a patch may change, and a name may need quotes."""
    lasting = [name for name in row.names if name.startswith("git:")]
    return shlex.quote(printable([*lasting, *row.labels, short(row.state)][0]))


def _cut(text: str, most: int, row: Row | None = None) -> str:
    """If it is too long, a `row`'s ID stands in."""
    return short(row.state) if row and len(text) > most else cut(text, most)


def _table(rows: Sequence[Row], base: Row | None) -> Iterator[str]:
    counted = ("fixed", "broken") if any(row.tests for row in rows) else ("", "")
    header = [paint.bold(word) for word in ("state", "", "result", "time", "change", *counted)]
    cells = [header, *map(_cells, rows)]
    room = max(_LEAST_LABEL, WIDTH - 2 - max(map(width_of, table(cells))))
    header[1] = paint.bold("label")
    for row, own in zip(rows, cells[1:], strict=True):
        mark = " (base)" if row is base else ""
        words = [*row.names, *row.labels] or (
            [f"at {row.commit[:7]}"] if mark and row.commit else []
        )
        label = _cut(printable(" ".join(words)), max(4, room - len(mark)))
        own[1] = (paint.cyan(label) + mark).strip()
    return table(cells)


def _cells(row: Row) -> list[str]:
    size, tests = row.size, row.tests
    return [
        paint.id(row.state),
        "",
        paint.yellow("flaky") if row.flaky else paint.result(row.result),
        "" if row.duration_ms is None else durations.show(row.duration_ms / 1000),
        f"{plural(size.files, 'file')} {line_counts(size.insertions, size.deletions)}"
        if size
        else "",
        *([str(len(tests.fixed)), str(len(tests.broken))] if tests else ["", ""]),
    ]


def _cross_lines(
    result: Comparison, cells: Sequence[Cell], rows: Mapping[StateId, Row]
) -> Iterator[str]:
    if not cells:
        yield from labelled("note", "no candidate has new tests that pass, so there is no matrix")
        return
    base = result.base.state if result.base else None
    names = {state: "base" if state == base else name_of(row) for state, row in rows.items()}
    shown = {state: _cut(name, _MATRIX_NAME, rows[state]) for state, name in names.items()}
    found = {(cell.tests_of, cell.on): paint.result(cell.result) for cell in cells}
    authors = list(dict.fromkeys(cell.tests_of for cell in cells))
    passing = [state for state in result.ranking if rows[state].result == "pass"]
    step = (WIDTH - _MATRIX_NAME - 4) // (max(7, *(len(shown[each]) for each in authors)) + 2)
    for some in (authors[at : at + step] for at in range(0, len(authors), step)):
        header = [paint.bold(word) for word in ("new tests of", *(shown[each] for each in some))]
        body = [
            [shown[on], *(found.get((author, on), "-") for author in some)]
            for on in [*filter(None, [base]), *passing]
        ]
        yield from ["", *table([header, *body])]
    yield ""
    for cell in cells:
        author = names[cell.tests_of]
        if cell.on != base:
            remarks = naming(f"{names[cell.on]} fails {author}'s", cell.failing)
        else:
            remarks = naming(f"{author} proves its fix with", cell.failing)
            remarks += naming(f"{author} has tests that pass on the base anyway:", cell.passing)
        yield from (line for remark in remarks for line in wrapped(remark))
