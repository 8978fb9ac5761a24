"""Tells the tests' data from the code's, where no convention does: by who names the file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from aip.core import paths
from aip.core.judge import build_files, mentions
from aip.core.judge.alterations import Sight
from aip.core.judge.test_paths import is_prose, is_runner_setting
from aip.core.model import trees
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta, Trees
from aip.core.run.languages import is_compiled, is_shell, language_of
from aip.core.run.redirect import stem

_FILES_AT_ONCE = 500


class _Package(NamedTuple):
    """Its `code`, the files that can be `hosts` of tests, and the names of its `modules`. `holders`
    are the directories with code below them, and `libraries` those of them with no test inside."""

    code: dict[str, Entry]
    hosts: dict[str, Entry]
    modules: set[str]
    holders: set[str]
    libraries: set[str]


class DataFinder:
    """It lists each package once, however many candidates change it."""

    def __init__(self, forest: Trees) -> None:
        self._forest = forest
        self._packages: dict[tuple[TreeId, str], _Package] = {}

    def among(self, deltas: Sequence[Delta], base: TreeId, sight: Sight) -> list[str]:
        """The changed data files that the base's tests hold its code to, and that no code loads."""
        forest, is_test = self._forest, sight.test_paths
        by_package: dict[str, dict[str, bool]] = {}
        for path, old, _ in deltas:
            is_settled = path in sight.named or is_test(path) or is_test.excepts(path)
            if is_settled or not (old and _is_plain_data(path, old, sight)):
                continue
            top, directory = _package_of(path, forest, base), paths.split(path)[0]
            beside = list(filter(language_of, _files_in(directory, forest, base)))
            is_among_code = directory != top and beside and not any(map(is_test, beside))
            if (is_expected := _is_expected(path, forest, base, sight)) or not is_among_code:
                by_package.setdefault(top, {})[path] = is_expected
        found = []
        for top, changed in by_package.items():
            if (base, top) not in self._packages:
                self._packages[base, top] = _survey(top, forest, base, sight)
            found += _only_for_tests(changed, self._packages[base, top], sight)
        return found


def _is_plain_data(path: str, entry: Entry, sight: Sight) -> bool:
    is_setting = paths.is_rules_file(path) or paths.split(path)[1].startswith(".")
    is_build = build_files.is_build_file(path) or build_files.is_manifest(path)
    if language_of(path) or is_prose(path) or is_setting or is_build:
        return False
    return not sight.read(entry).startswith(b"#!")


def _package_of(path: str, forest: Trees, tree: TreeId) -> str:
    """The nearest directory with a manifest, which spares reading the rest of a monorepo."""
    for directory in reversed(paths.ancestors(path)):
        if any(build_files.is_manifest(e.name) for e in trees.entries_at(forest, tree, directory)):
            return directory
    return ""


def _files_in(directory: str, forest: Trees, tree: TreeId) -> dict[str, Entry]:
    entries = trees.entries_at(forest, tree, directory)
    return {paths.join(directory, entry.name): entry for entry in entries if entry.kind != "dir"}


def _is_expected(path: str, forest: Trees, tree: TreeId, sight: Sight) -> bool:
    """By a script or a build file in its directory, or above."""
    scripts = (
        (script, entry)
        for directory in ["", *paths.ancestors(path)]
        for script, entry in _files_in(directory, forest, tree).items()
        if is_shell(script) or build_files.is_build_file(script)
    )
    return any(mentions.expects(script, text, path) for script, text in _contents(scripts, sight))


def _survey(top: str, forest: Trees, tree: TreeId, sight: Sight) -> _Package:
    root = trees.find(forest, tree, top) if top else trees.root_entry(forest, tree)
    assert root
    package, tested = _Package({}, {}, set(), set(), set()), {top}
    for directory, contents in trees.directories_below(forest, top, root):
        known = len(package.code)
        for entry in (each for each in contents.files if language_of(each.name)):
            if not sight.test_paths(path := paths.join(directory, entry.name)):
                package.code[path] = entry
                package.modules.add(stem(entry.name))
            else:
                tested.add(directory)
            if path.endswith(".rs") or not (path in package.code or is_runner_setting(path)):
                package.hosts[path] = entry
        if directory and len(package.code) > known:
            package.holders.update(paths.ancestors(directory), [directory])
            package.modules.update(directory.split("/"))
    package.libraries.update(package.holders - tested)
    return package


def _only_for_tests(changed: Mapping[str, bool], package: _Package, sight: Sight) -> list[str]:
    """`changed` says of each file whether a script expects it. Data that tests check without any
    code is itself what is under test."""
    used = {path for path, is_expected in changed.items() if is_expected}
    outside = [path for path in changed if paths.split(path)[0] not in package.libraries]
    is_built = any(map(is_compiled, package.code))
    for host, content in (
        _contents(package.hosts.items(), sight) if package.code and outside else ()
    ):
        named = [
            path
            for path in outside
            if mentions.names(
                content, path, by_directory=paths.split(path)[0] not in package.holders
            )
        ]
        if named and (is_built or mentions.names_any(content, package.modules - {stem(host)})):
            used.update(named)
    for path, content in _contents(package.code.items(), sight) if used else ():
        if not (used := {each for each in used if not mentions.may_load(path, content, each)}):
            break
    return sorted(used)


def _contents(files: Iterable[tuple[str, Entry]], sight: Sight) -> Iterator[tuple[str, bytes]]:
    rest = iter(files)
    while some := dict(islice(rest, _FILES_AT_ONCE)):
        yield from zip(some, sight.read_all(list(some.values())), strict=True)
