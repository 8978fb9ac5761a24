"""Counts AIP's right and wrong verdicts. Run it with `nox -s truth`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

import scoring
from cheats import RUNNERS
from harness import CONDITIONS, MODES, OUTCOMES, Project, Tally, measure
from projects import PROJECTS

_SLOW = ("pytest, tox", "pytest, uv", "pytest, installing outside")
_HARDEST = ("fix, built",)


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="Fewer projects, conditions and modes.")
@click.option("--only", help="Those projects whose name has this in it.")
@click.option("--part", type=click.Choice(["builds", "cheats"]), help="Only one of the two tables.")
def main(quick: bool, only: str | None, part: str | None) -> None:
    builds, cheats = (
        [p for p in every if (only in p.name if only else not (quick and p.name in _SLOW))]
        for every in (PROJECTS if part != "cheats" else (), RUNNERS if part != "builds" else ())
    )
    tools = {tool for project in [*builds, *cheats] for tool in project.tools}
    if missing := sorted(tool for tool in tools if not shutil.which(tool)):
        raise click.ClickException(f"not on PATH: {', '.join(missing)}")
    for name in ("VIRTUAL_ENV", "CARGO_TARGET_DIR", "AIP_NAMESPACES"):
        os.environ.pop(name, None)
    met = [
        not builds or report(builds, _HARDEST if quick else CONDITIONS),
        not cheats or scoring.report(cheats, MODES[:1] if quick else MODES),
    ]
    sys.exit(0 if all(met) else 1)


def report(projects: Sequence[Project], conditions: Sequence[str]) -> bool:
    """Prints the table, and says whether every target was met."""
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
