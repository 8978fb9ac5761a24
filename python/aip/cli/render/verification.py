"""A verification as text."""

from collections.abc import Iterator

from aip.cli.render import findings, places
from aip.cli.render.evidence import output_tail
from aip.cli.render.naming import shown
from aip.cli.render.prose import wrapped
from aip.cli.terminal import paint, table
from aip.core import durations
from aip.core.errors import itemize, printable
from aip.core.judge.remarks import naming, sight_remarks, unchecked
from aip.core.judge.verification import Phase, Verification
from aip.repository import Repository


def verification_lines(opened: Repository, result: Verification, typed: str = "") -> Iterator[str]:
    if result.checks_edited:
        yield f"{paint.yellow('note:')} this state edits [verify]; its edit was not used"
    against = f", against {paint.id(result.base)}" if result.base and not result.baseline else ""
    for name, phase in (("baseline", result.baseline), ("candidate", result.after)):
        if phase and (phase.commands or phase.gate):
            state = shown(typed if phase is result.after else None, phase.state)
            yield f"{paint.bold(name)} {state}{against}"
            yield from _phase_lines(opened, phase)
    if result.rerun:
        yield paint.bold("candidate with the base's tests")
        yield from _phase_lines(opened, result.rerun)
    if result.test_paths:
        yield itemize(f"test paths changed: {len(result.test_paths):,}", result.test_paths)
    if result.tests:
        for name in ("fixed", "broken", "added", "removed", "skipped"):
            if tests := getattr(result.tests, name):
                yield itemize(f"tests {name}: {len(tests):,}", tests)
    if result.refused:
        yield itemize("Nothing ran, because these commands are not approved:", result.refused)
    used = [phase.place for phase in (result.baseline, result.after) if phase]
    yield from places.place_lines(opened.root, used, result.cwd, result.no_view)
    yield from findings.note_lines(unchecked([result.unchecked] if result.status == "pass" else []))
    yield paint.result(result.status) + (f": {result.reason}" if result.reason else "")
    if (after := result.after) and after.cause not in [None, *(c.cause for c in after.commands)]:
        yield from wrapped(after.cause or "", "  ")
    yield from findings.hint_lines([result], result.failing_everywhere)


def _phase_lines(opened: Repository, phase: Phase) -> Iterator[str]:
    if phase.uncompilable:
        yield itemize(
            "  does not compile:", [f"  {path}: {why}" for path, why in phase.uncompilable.items()]
        )
    elif phase.gate:
        yield f"  python3 could not check the changed files: evidence {paint.id(phase.gate)}"
        yield from (f"    {line}" for line in output_tail(opened, phase.gate, merged=True))
    rows = [
        (
            paint.result(each.status),
            printable(each.command),
            durations.show(each.duration_ms / 1000),
            f"evidence {paint.id(each.evidence)}",
            printable(each.cause or ""),
        )
        for each in phase.commands
    ]
    for line, each in zip(table(rows, "  "), phase.commands, strict=True):
        yield line
        if each.status != "pass":
            yield from (f"    {line}" for line in output_tail(opened, each.evidence, merged=True))
    remarks = [
        *naming("fails", phase.failing),
        *naming("known to fail:", phase.excused),
        *naming("not kept: the commands' edits to", phase.edited),
        *sight_remarks(phase.reason, phase.unread, phase.lacked),
    ]
    yield from (line for remark in remarks for line in wrapped(remark, "  ", "    "))
