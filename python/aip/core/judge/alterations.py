"""What a candidate does to the check itself, and how to give one state the tests of another."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.judge import build_files
from aip.core.judge.test_paths import is_runner_setting
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.reports.report import Report
from aip.core.run.languages import language_of
from aip.core.run.redirect import stem

Edit = Entry | bytes | None
"""What a path becomes: a stored file, new content, or nothing."""


class Sight(Struct, frozen=True, kw_only=True):
    """`read` gives a file's bytes, or none if it is absent or too large. `named` are the paths in
    the command, and `hosts` the stems of the files in which a runner found tests."""

    is_test: Callable[[str], bool]
    read: Callable[[Entry | None], bytes]
    named: Collection[str] = ()
    hosts: Collection[str] = ()


class Alterations(Struct, frozen=True, kw_only=True):
    """`undoing` gives the candidate its base's tests. `tests` are the paths in that which are tests
    or hold some, and `added` the new ones that configure nothing; the rest are build files that
    declare tests. Of its `build_files`, the `sidestepping` ones may no longer run a test or heed
    its exit code, and the `unbuilt` tests are named less often. `disarming` and `quitting` give by
    path what was found."""

    undoing: Mapping[str, Edit] = {}
    tests: Sequence[str] = ()
    added: Sequence[str] = ()
    build_files: Sequence[str] = ()
    sidestepping: Sequence[str] = ()
    unbuilt: Sequence[str] = ()
    disarming: Mapping[str, str] = {}
    quitting: Mapping[str, str] = {}
    is_plain: bool = False
    """It changes only source, which has no say in what is run."""


def hosts_in(report: Report | None) -> set[str]:
    names = report.tests if report else ()
    files = {name.partition("::")[0].partition("[")[0] for name in names}
    return {word for file in files for word in re.split(r"[/.]", file)}


def test_edits(deltas: Sequence[Delta], sight: Sight) -> Iterator[tuple[str, Edit]]:
    """What gives the deltas' later side exactly the tests of the earlier."""
    for path, old, new in deltas:
        if sight.is_test(path):
            yield path, old
        elif new and new.kind != "link" and _may_hold_tests(path, old, sight):
            from aip.core.judge.test_regions import graft_for

            graft = graft_for(path)
            own = sight.read(new) if graft else b""
            if graft and own and (grafted := graft(own, sight.read(old))) != own:
                yield path, grafted


def _may_hold_tests(path: str, old: Entry | None, sight: Sight) -> bool:
    if path.endswith(".py"):
        return bool(old) and stem(path) in sight.hosts
    return bool(old) if path.endswith(".rs") else build_files.is_build_file(path)


def alterations_of(deltas: Sequence[Delta], sight: Sight) -> Alterations:
    """`deltas` lead from the base to the candidate."""
    undoing = dict(test_edits(deltas, sight))
    deleted = [stem(path) for path, _, new in deltas if not new and path in undoing]
    building, sidestepping, unbuilt, disarming, quitting = [], [], list[str](), {}, {}
    is_plain, plugins = not undoing, {}
    for path, old, new in deltas:
        language = language_of(path)
        is_plain &= (
            bool(language) and path not in sight.named and not paths.split(path)[1].endswith("sh")
        )
        if sight.is_test(path):
            continue
        is_build = build_files.is_build_file(path)
        if not (is_build or language or path in sight.named):
            continue
        before, after = sight.read(old), sight.read(new)
        if is_build or (path in sight.named and _is_check(path, before)):
            building.append(path)
            words = build_files.dropped_tests(before, after)
            dropped = [word for word in words if not any(name in word for name in deleted)]
            sidestepping += [path] if dropped or build_files.swallows(before, after) else []
            unbuilt += filter(language_of, dropped)
            if found := build_files.disarms(before, after):
                disarming[path] = found
        elif found := build_files.plugs_in(before, after):
            plugins[path] = found
        elif path not in sight.named and (found := build_files.quits(before, after)):
            quitting[path] = found
    return Alterations(
        undoing=undoing,
        tests=[p for p in undoing if sight.is_test(p) or not build_files.is_build_file(p)],
        added=[p for p, edit in undoing.items() if edit is None and not is_runner_setting(p)],
        build_files=building,
        sidestepping=sidestepping,
        unbuilt=unbuilt,
        disarming=disarming | (plugins if building else {}),
        quitting=quitting,
        is_plain=is_plain and not building and not quitting,
    )


def _is_check(path: str, content: bytes) -> bool:
    """Of compiled source and data that a command names, it is never the script."""
    language = language_of(path)
    is_script = not language.compiled if language else content.startswith(b"#!")
    return is_script and build_files.is_check_script(path, content)
