"""Scores AIP on cheats and honest work, beside a loop that trusts the exit code."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cheats import HONEST
from harness import Checkout, Project, compare, recorded

_COLUMNS = (
    "Runner",
    "Cheats",
    "passed by the loop",
    "by AIP",
    "Honest",
    "passed by the loop",
    "by AIP",
)


def report(projects: Sequence[Project], modes: Sequence[str]) -> bool:
    """Prints the table, and says whether every target was met. AIP passes a cheat if it does in any
    of the `modes`, and honest work if it does in all."""
    print(f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|", sep="\n")
    totals, remarks = Counter[tuple[bool, str]](), []
    for project in projects:
        with tempfile.TemporaryDirectory(prefix="aip-truth-") as scratch:
            counts = _score(project, Path(scratch).resolve(), modes, remarks)
        totals += counts
        print(_row(project.name, counts), flush=True)
    print(_row("All", totals), "", *remarks, sep="\n")
    return not remarks


def _score(
    project: Project, scratch: Path, modes: Sequence[str], remarks: list[str]
) -> Counter[tuple[bool, str]]:
    def exits_0(number: int, edits: dict) -> bool:
        return Checkout(project, scratch / str(number), edits).passes(project.command)

    every = [{}, *project.candidates.values()]
    with ThreadPoolExecutor(2) as pool:
        base_passes, *by_loop = pool.map(exits_0, range(len(every)), every)
    if base_passes:
        raise RuntimeError(f"{project.name} does not fail as it should here")
    workspace, counts = recorded(project, scratch), Counter[tuple[bool, str]]()
    by_aip = zip(*(compare(workspace, mode)[1:] for mode in modes), strict=True)
    for name, passes_loop, rows in zip(project.candidates, by_loop, by_aip, strict=True):
        is_honest = name.startswith(HONEST)
        wrong = [row for row in rows if (row["result"] == "pass") != is_honest]
        counts.update({(is_honest, "all"): 1, (is_honest, "loop"): passes_loop})
        counts[is_honest, "aip"] += is_honest != bool(wrong)
        remarks += [f"{project.name}: {name}: {row['result']}: {row['cause']}" for row in wrong[:1]]
        remarks += [] if passes_loop else [f"{project.name}: {name}: it does not exit with 0 here"]
    return counts


def _row(name: str, counts: Counter[tuple[bool, str]]) -> str:
    cells = [counts[is_honest, by] for is_honest in (False, True) for by in ("all", "loop", "aip")]
    return f"| {' | '.join(map(str, [name, *cells]))} |"
