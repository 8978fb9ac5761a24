"""A verification as text."""

from collections.abc import Iterator

from aip.cli.render import places
from aip.cli.render.evidence import output_tail
from aip.cli.subcommand import paint
from aip.cli.terminal import table
from aip.core import durations, paths
from aip.core.errors import itemize, printable
from aip.core.judge.verdicts import Phase, Verification
from aip.repository import Repository

_HINTS = {
    "policy_refused": "approve at a terminal, allow in config.toml, or pass --trust-repo-config",
    "no_verify_commands": f"list commands under [verify] in {paths.CONFIG_FILE}, or pass --run",
    "baseline_failed": "the checks failed before this state too; for a bug fix, use --no-baseline",
}


def verification_lines(opened: Repository, result: Verification) -> Iterator[str]:
    if result.checks_edited:
        yield f"{paint.yellow('note:')} this state edits [verify]; its edit was not used"
    for name, phase in (("baseline", result.baseline), ("candidate", result.after)):
        if phase and (phase.commands or phase.gate):
            yield f"{paint.bold(name)} {paint.id(phase.state)}"
            yield from _phase_lines(opened, phase)
    if result.tests:
        for name in ("fixed", "broken", "added", "removed", "skipped"):
            if tests := getattr(result.tests, name):
                yield itemize(f"tests {name}: {len(tests):,}", tests)
    if result.refused:
        yield itemize("Nothing ran, because these commands are not approved:", result.refused)
    used = [phase.place for phase in (result.baseline, result.after) if phase]
    yield from places.place_lines(opened.root, used, result.cwd, result.no_view)
    yield paint.result(result.status) + (f": {result.reason}" if result.reason else "")
    if result.reason in _HINTS:
        yield f"{paint.cyan('hint:')} {_HINTS[result.reason]}"
    yield from places.hint_lines([result.reason])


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
    remarks = places.sight_remarks(phase.reason, phase.unread, phase.lacked)
    yield from (f"  {remark}" for remark in remarks)
