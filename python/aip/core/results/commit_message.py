"""The message of a commit that AIP writes."""

from collections.abc import Sequence

from aip.core.errors import plural, printable
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.results.types import VerdictInfo


def of_intent(intent: Intent) -> str:
    constraints = "\n".join(f"- {each}" for each in intent.constraints)
    return "\n\n".join(filter(None, [intent.title.strip(), intent.rationale.strip(), constraints]))


def with_trailers(
    text: str,
    state: StateId,
    verdicts: Sequence[VerdictInfo],
    elsewhere: Sequence[VerdictInfo],
    left_out: int,
) -> str:
    """A verdict is about the state, so the trailers say if the commit is not all of that, and if a
    verdict is from `elsewhere`: against another base."""
    trailers = [f"AIP-State: {state}"]
    for verdict in verdicts:
        remarks = [verdict.reason, *(f"with {name}" for name in verdict.waived)]
        remarks += [] if verdict.judgement else ["by exit code alone"]
        remarks += ["against another base"] if verdict in elsewhere else []
        how = f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""
        trailers.append(f"AIP-Verdict: {verdict.result}{how}: {'; '.join(verdict.commands)}")
        trailers += [f"AIP-Judgement: {verdict.judgement}"] if verdict.judgement else []
    if not verdicts:
        trailers.append("AIP-Verdict: none")
    if left_out:
        trailers.append(f"AIP-Left-Out: {plural(left_out, 'path')} in which the state differs")
    return "\n".join([text.strip().replace("\0", ""), "", *map(printable, trailers), ""])
