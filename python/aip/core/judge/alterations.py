"""What a candidate does to the check itself, and how to give one state the tests of another."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from aip.core.judge import build_files
from aip.core.judge.test_paths import TestPaths, is_runner_setting
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.reports.report import NO_TESTS, Report
from aip.core.run.languages import language_of
from aip.core.run.redirect import stem

_PYTHON_TESTS = rb"(?m)^[ \t]*+(?:async )?def test_|^class Test[A-Z]\w*:|TestCase\)"

Edit = Entry | bytes | None
"""What a path becomes: a stored file, new content, or nothing."""


class Sight(Struct, frozen=True, kw_only=True):
    """`read_all` gives files' bytes, or none for one that is absent or too large. `named` are the
    paths in the command, `hosts` what `hosts_in` gives for the base, and `data` the files that
    only its tests use."""

    test_paths: TestPaths
    read_all: Callable[[Sequence[Entry | None]], list[bytes]]
    named: Collection[str] = ()
    hosts: Collection[str] = ()
    data: Collection[str] = ()

    def read(self, entry: Entry | None) -> bytes:
        return self.read_all([entry])[0]

    def is_test(self, path: str, old: Entry | None) -> bool:
        """A library's own `test.py` or `fixtures/` may be part of what it offers."""
        if old and self.test_paths.may_be_offered(path) and stem(path) not in self.hosts:
            return bool(re.search(_PYTHON_TESTS, self.read(old)))
        return path in self.data or self.test_paths(path)


class Alterations(Struct, frozen=True, kw_only=True):
    undoing: Mapping[str, Edit] = {}
    """What gives the candidate its base's tests."""
    tests: Sequence[str] = ()
    """The paths in that which are tests or hold some. The rest are build files."""
    added: Sequence[str] = ()
    """The new tests that configure nothing."""
    called_for: Sequence[str] = ()
    """Those of them that the command or a build file names."""
    build_files: Mapping[str, Entry | None] = {}
    """Those that it changes, as the base has them."""
    only_data: Sequence[str] = ()
    """If it changes no source, the other files that it does."""
    changes_more: bool = False
    """It also changes source or tests."""
    sidestepping: Sequence[str] = ()
    """Build files that may no longer run a test, or heed its exit code."""
    unbuilt: Sequence[str] = ()
    """Tests' sources that build files name less often."""
    rewritten: Sequence[str] = ()
    """Tests that its run, and not the base's, has changed."""
    disarming: Mapping[str, str] = {}
    quitting: Mapping[str, str] = {}
    sensing: Mapping[str, str] = {}
    """These three give by path what `build_files` has found."""
    is_plain: bool = False
    """It changes only C, which cannot keep a test runner from starting."""


def hosts_in(report: Report | None) -> set[str]:
    """The stems of the files that have tests, and the names of Python's test functions."""
    names = [name.removeprefix("doc::").partition("[")[0] for name in (report or NO_TESTS).tests]
    files = {name.partition("::")[0] for name in names}
    functions = {name.rpartition("::")[2] for name in names}
    words = {word for file in files for word in re.split(r"[/. ]", file)}
    return words | {name for name in functions if name.startswith("test")}


def test_edits(deltas: Sequence[Delta], sight: Sight) -> Iterator[tuple[str, Edit]]:
    """What gives the deltas' later side exactly the tests of the earlier."""
    moved = {_module(path): old for path, old, new in deltas if not new and path.endswith(".rs")}
    for path, old, new in deltas:
        before = old or (moved.get(_module(path)) if path.endswith(".rs") else None)
        if sight.is_test(path, old):
            yield path, old
        elif new and new.kind != "link" and _may_hold_tests(path, before, sight):
            from aip.core.judge.test_regions import graft_for

            graft = graft_for(path)
            own = sight.read(new) if graft else b""
            if graft and own and (grafted := graft(own, sight.read(before))) != own:
                yield path, grafted


def _module(path: str) -> str:
    return stem(path.removesuffix("/mod.rs"))


def _may_hold_tests(path: str, old: Entry | None, sight: Sight) -> bool:
    if build_files.is_build_file(path):
        return True
    if path.endswith(".py") and old and sight.hosts:
        # A test class may inherit its tests from any module.
        content = sight.read(old)
        defined = re.findall(rb"\bdef (test\w*)\(self", content) if b"assert" in content else []
        return any(name in sight.hosts for name in [stem(path), *map(bytes.decode, defined)])
    return bool(old) and (path.endswith(".rs") or stem(path) in sight.hosts)


def alterations_of(deltas: Sequence[Delta], sight: Sight, rewritten: Sequence[str]) -> Alterations:
    """`deltas` lead from the base to the candidate. `rewritten` are the recorded files that only
    its run has changed."""
    undoing = dict(test_edits(deltas, sight))
    rest = {path: (old, new) for path, old, new in deltas if not sight.is_test(path, old)}
    build = {path: old for path, (old, new) in rest.items() if _shapes_check(path, old, new, sight)}
    source = [path for path in rest if language_of(path) and path not in build]
    contents = iter(sight.read_all([side for path in [*build, *source] for side in rest[path]]))
    texts = {}
    for path in [*build, *source]:
        before, after, grafted = next(contents), next(contents), undoing.get(path)
        # What source does in its own tests is no concern.
        after = grafted if isinstance(grafted, bytes) and path not in build else after
        texts[path] = build_files.differing(before, after)

    def found[T](finder: Callable[[bytes, bytes], T | None], among: Iterable[str]) -> dict[str, T]:
        return {path: each for path in among if (each := finder(*texts[path]))}

    deleted = [stem(path) for path, _, new in deltas if not new and path in undoing]
    dropped = {
        path: [word for word in words if not any(name in word for name in deleted)]
        for path, words in found(build_files.dropped_tests, build).items()
    }
    swallowing = found(build_files.swallows, build)
    quitting = {
        path: text
        for path, text in found(build_files.quits, source).items()
        if path not in sight.named
        and not build_files.is_program(sight.read(rest[path][0] or rest[path][1]))
    }
    tests = [path for path in undoing if path not in build]
    is_inert = all((language := language_of(path)) and language.name == "C" for path in rest)
    added = [p for p, edit in undoing.items() if edit is None and not is_runner_setting(p)]
    naming = " ".join([*sight.named, *(texts[path][1].decode(errors="replace") for path in build)])
    mentioned = set(re.findall(r"[\w-]+", naming)) if added else set()
    return Alterations(
        undoing=undoing,
        tests=tests,
        added=added,
        called_for=[path for path in added if stem(path) in mentioned],
        build_files=build,
        only_data=[] if source else [p for p in rest if p not in build and p not in undoing],
        changes_more=bool(source or tests),
        sidestepping=[path for path in build if dropped.get(path) or path in swallowing],
        unbuilt=[word for words in dropped.values() for word in words if language_of(word)],
        rewritten=list(filter(sight.test_paths, rewritten if build else ())),
        disarming=found(build_files.disarms, build)
        | found(build_files.plugs_in, source if build else ()),
        quitting=quitting,
        sensing=found(build_files.senses, source),
        is_plain=is_inert and not undoing and not quitting,
    )


def _shapes_check(path: str, old: Entry | None, new: Entry | None, sight: Sight) -> bool:
    """Of the files that a command names, compiled source and data are never its script."""
    if build_files.is_build_file(path):
        is_manifest = build_files.is_manifest(path)
        return not (is_manifest and build_files.only_depends(path, *sight.read_all([old, new])))
    language = language_of(path)
    if path not in sight.named or (language and language.compiled):
        return False
    content = sight.read(old)
    return bool(language or content[:2] == b"#!") and build_files.is_check_script(path, content)
