"""Evidence, output and decisions as text."""

from collections.abc import Iterator

from aip.cli.terminal import paint
from aip.core.errors import cut, plural, printable
from aip.core.results.types import DecisionInfo, EvidenceInfo, Log
from aip.repository import Repository

_COMMAND_WIDTH = 70

_TAIL_LINES = 20

_TAIL_WIDTH = 300


def evidence_row(evidence: EvidenceInfo, *, with_state: bool) -> tuple[str, ...]:
    how = f"executed by {evidence.profile}" if evidence.profile else "reported, not run by AIP"
    how += f" ({evidence.place})" if evidence.place else ""
    trusted = evidence.profile and not evidence.origin
    text = printable(evidence.command)
    return (
        paint.id(evidence.id),
        f"for {paint.id(evidence.state)}" if with_state else "",
        paint.result(evidence.result) if trusted else evidence.result,
        how + (f", from {printable(evidence.origin)}" if evidence.origin else ""),
        paint.dim(printable(evidence.recorded_at[:19]) + "Z"),
        cut(text, _COMMAND_WIDTH),
    )


def log_lines(found: Log) -> Iterator[str]:
    text = found.text
    if found.cut is not None:
        marker = f"\n[output truncated: {found.bytes:,} bytes in all]\n"
        text = text[: found.cut] + marker + text[found.cut :]
    return _content(text)


def error_lines(found: Log) -> Iterator[str]:
    if found.stderr:
        yield paint.dim("--- stderr ---")
        yield from _content(found.stderr)


def _content(text: str) -> Iterator[str]:
    return map(paint.content, text.removesuffix("\n").split("\n") if text else ())


def output_tail(repository: Repository, evidence: str, *, merged: bool = False) -> Iterator[str]:
    """The end of what a run printed, which is where it usually says why it failed."""
    for name in ("output",) if merged else ("stdout", "stderr"):
        found = repository.log(evidence, stderr=name == "stderr", tail=_TAIL_LINES)
        if found.text.strip():
            yield paint.dim(f"--- end of {name} ---")
            for line in log_lines(found):
                yield line if len(line) <= _TAIL_WIDTH else line[:_TAIL_WIDTH] + "..."


def decision_line(decision: DecisionInfo) -> str:
    evidence = plural(len(decision.evidence), "piece of evidence", "pieces of evidence")
    forced = ", although it failed" if decision.forced else ""
    return (
        f"{paint.id(decision.id)} chose {paint.id(decision.chosen)} over "
        f"{plural(len(decision.rivals), 'rival')}, on {evidence}{forced}: "
        f"{printable(decision.reason)}"
    )
