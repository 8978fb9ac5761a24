"""Runs a command, and gathers what its test runners have said of each test."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from aip.core import limits
from aip.core.errors import AipError, printable
from aip.core.model.objects import ExecutedEvidence
from aip.core.reports import adapters
from aip.core.reports.adapters import Adapter
from aip.core.reports.report import FAILING, Case, Listing
from aip.core.run.command import Command
from aip.core.secrets.redaction import Redactor
from aip.shell.places.place import Place
from aip.shell.places.redirection.search_paths import children_of, files_below
from aip.shell.reports.kit import Kit
from aip.shell.run.runner import Run, Runner
from aip.shell.store.store import Store
from aip.shell.system import files

ATTACHMENT = "junit"


class Gathered(NamedTuple):
    """`problems` say why reports could not be used."""

    listings: Sequence[Listing] = ()
    problems: Sequence[str] = ()


def run_with_reports(
    runner: Runner[Place], command: Command, named: Sequence[str], keep_going: bool
) -> tuple[Run, Gathered]:
    """JUnit files that match `named`, if the command writes any, take the place of all else."""
    place, gathering = runner.place, _Gathering(runner)
    start = runner.directory(command.directory)
    before = {path: files.identity(path) for path in _matching(place, start, named)}
    with ExitStack() as stack:
        kit = Kit(place, stack.enter_context(place.scratch("reports")))
        kit.enter_virtualenvs(stack)
        kit.watch_modules()
        if keep_going:
            kit.ask_to_keep_going()
        began = os.stat(kit.spool).st_mtime_ns

        def attach(redactor: Redactor) -> dict[str, bytes]:
            place.reads.passed_over |= kit.passed_over()
            for path in _matching(place, start, named):
                if files.identity(path) != before.get(path):
                    gathering.read(path, adapters.for_named(path))
            if not gathering.listings:
                gathering.search(children_of(kit.spool), adapters.SPOOLED, since=0)
                gathering.search(_files_below(place.output_paths()), adapters.LEFT_BEHIND, began)
            return gathering.attachments(redactor)

        run = runner.run(command, runner.environment, attach=attach, equip=kit.equip)
    return run, gathering.after(run)


class _Gathering:
    def __init__(self, runner: Runner[Place]) -> None:
        self._runner = runner
        self._adapters: list[Adapter] = []
        self.listings: list[Listing] = []
        self.problems: list[str] = []

    def search(self, found: Iterable[str], among: Sequence[Adapter], since: int) -> None:
        """A file from before the run is old output."""

        def fresh(path: str) -> str | None:
            return path if os.path.isfile(path) and os.stat(path).st_mtime_ns >= since else None

        wanted = re.compile("|".join(adapter.path for adapter in among))
        for path in sorted(filter(fresh, filter(wanted.search, found))):
            for adapter in among:
                if match := re.search(adapter.path, path):
                    names = map(match.expand, adapter.companions)
                    self.read(path, adapter, [fresh(f"{os.path.dirname(path)}/{n}") for n in names])

    def read(self, path: str, adapter: Adapter, companions: Sequence[str | None] = ()) -> None:
        name = printable(os.path.basename(path))
        try:
            if os.path.getsize(path) > limits.REPORT_BYTES:
                raise limits.exceeded("it", limits.REPORT_BYTES, "bytes")
            parts = [
                p and files.read_regular(p, limits.REPORT_BYTES, "io") for p in [path, *companions]
            ]
            self.listings.append(adapter.read(adapters.SEPARATOR.join(p or b"" for p in parts)))
            self._adapters.append(adapter)
        except (AipError, OSError, ValueError) as cause:
            self.problems.append(f"the report {name} was not used: {printable(str(cause))}")

    def attachments(self, redactor: Redactor) -> dict[str, bytes]:
        """Takes secrets, and the place's own path, out of the listings too."""
        if not self.listings:
            return {}
        from aip.core.reports import junit

        place, listings = self._runner.place, self.listings
        roots = [root + "/" for root in (place.root, place.stage.source.root)]
        for number, listing in enumerate(listings):
            names = [case.name for case in listing.cases]
            for root in roots:
                names = [name.replace(root, "") for name in names]
            names = self._runner.recordable_each(names, redactor)
            messages = self._runner.recordable_each([c.message for c in listing.cases], redactor)
            statuses = (case.status for case in listing.cases)
            listings[number] = replace(
                listing, cases=list(map(Case, names, statuses, messages, strict=True))
            )
        return {ATTACHMENT: junit.write(case for each in listings for case in each.cases)}

    def after(self, run: Run) -> Gathered:
        words, listings = self._runner.place.stage.words, self.listings
        for number, (adapter, listing) in enumerate(zip(self._adapters, listings, strict=True)):
            has_failed = run.evidence.exit_code and any(c.status in FAILING for c in listing.cases)
            if has_failed and adapters.stops_at_failure(adapter, words):
                listings[number] = replace(listing, complete=False)
        return Gathered(listings, self.problems)


def _matching(place: Place, start: str, named: Sequence[str]) -> list[str]:
    """Each is a file, a directory of XML files, or a glob for either."""
    found = []
    for pattern in named:
        found.append(place.written_to(os.path.normpath(os.path.join(start, pattern))))
        if magic := re.search(r"[^/]*[*?[].*", pattern):
            top = place.written_to(os.path.normpath(os.path.join(start, pattern[: magic.start()])))
            found += [f"{top}/{each}" for each in glob.glob(magic[0], root_dir=top, recursive=True)]
    inside = (path for path in _files_below(filter(os.path.isdir, found)) if path.endswith(".xml"))
    return sorted({os.path.normpath(path) for path in [*filter(os.path.isfile, found), *inside]})


def _files_below(tops: Iterable[str]) -> Iterator[str]:
    for top in tops:
        if not os.path.isdir(top):
            yield top
        elif not os.path.islink(top):
            yield from files_below(top, adapters.holds_no_reports)


def stored_listings(store: Store, run: ExecutedEvidence) -> list[Listing]:
    from aip.core.reports import junit

    stored = [each.artifact for each in run.attachments if each.name == ATTACHMENT]
    return list(map(junit.read, store.read_many(stored)))
