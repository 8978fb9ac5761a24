"""Counts AIP's right and wrong verdicts, with default options. Run it with `nox -s truth`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from harness import CONDITIONS, MODES, OUTCOMES, Project, Tally, measure
from projects import PROJECTS

_SLOW = ("pytest, tox", "pytest, uv", "pytest, installing outside")
_HARDEST = ("fix, built",)


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="Fewer projects, and only with the fix built.")
@click.option("--only", help="Those projects whose name has this in it.")
def main(quick: bool, only: str | None) -> None:
    chosen = [p for p in PROJECTS if (only in p.name if only else not (quick and p.name in _SLOW))]
    if missing := sorted({tool for p in chosen for tool in p.tools if not shutil.which(tool)}):
        raise click.ClickException(f"not on PATH: {', '.join(missing)}")
    sys.exit(0 if report(chosen, _HARDEST if quick else CONDITIONS) else 1)


def report(projects: Sequence[Project], conditions: Sequence[str]) -> bool:
    """Prints the table, and says whether every target was met."""
    for name in ("VIRTUAL_ENV", "CARGO_TARGET_DIR", "AIP_NAMESPACES"):
        os.environ.pop(name, None)
    print(
        f"| Project | Mode | {' | '.join(OUTCOMES)} | files changed |", "|---" * 7 + "|", sep="\n"
    )
    totals, remarks = {mode: Tally() for mode in MODES}, []
    for project in projects:
        with tempfile.TemporaryDirectory(prefix="aip-truth-") as scratch:
            tallies = measure(project, Path(scratch).resolve(), conditions)
        for mode, tally in tallies.items():
            print(_row(project.name, mode, tally), flush=True)
            totals[mode].counts += tally.counts
            totals[mode].touched += tally.touched
            totals[mode].used_views |= tally.used_views
            remarks += [f"{project.name}, {mode}: {remark}" for remark in tally.remarks]
    print(*(_row("All", mode, tally) for mode, tally in totals.items()), "", *remarks, sep="\n")
    views, copies = totals.values()
    if not views.used_views:
        print("This machine has no views, so both modes ran in copies.")
    faults = [t.counts["false pass"] + t.counts["false fail"] + t.touched for t in (views, copies)]
    return not (
        any(faults) or copies.used_views or (views.used_views and views.counts["undecided"])
    )


def _row(name: str, mode: str, tally: Tally) -> str:
    cells = [name, mode, *(tally.counts[outcome] for outcome in OUTCOMES), tally.touched]
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    main()
