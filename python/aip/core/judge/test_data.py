"""Tells the tests' data from the code's, where no convention does: by who names the file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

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


def among(deltas: Sequence[Delta], forest: Trees, base: TreeId, sight: Sight) -> list[str]:
    """The changed data files that the base's tests hold its code to, and that no code names."""
    by_package: dict[str, list[str]] = {}
    for path, old, _ in deltas:
        is_settled = path in sight.named or sight.test_paths(path) or sight.test_paths.excepts(path)
        if old and not is_settled and _is_plain_data(path, old, sight):
            by_package.setdefault(_package_of(path, forest, base), []).append(path)
    return [
        path
        for package, changed in by_package.items()
        for path in _only_for_tests(
            changed, package, dict(_source_in(package, forest, base)), sight
        )
    ]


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


def _source_in(package: str, forest: Trees, tree: TreeId) -> Iterator[tuple[str, Entry]]:
    """Its build files too."""
    top = trees.find(forest, tree, package) if package else trees.root_entry(forest, tree)
    assert top
    for directory, contents in trees.directories_below(forest, package, top):
        for entry in contents.files:
            if language_of(entry.name) or build_files.is_build_file(entry.name):
                yield paths.join(directory, entry.name), entry


def _only_for_tests(
    changed: Sequence[str], package: str, files: dict[str, Entry], sight: Sight
) -> list[str]:
    """Data that tests check without any code is itself what is under test."""
    source = {path: entry for path, entry in files.items() if language_of(path)}
    scripts = {path: entry for path, entry in files.items() if path not in source or is_shell(path)}
    used = {
        path
        for script, content in _contents(scripts.items(), sight)
        for path in changed
        if mentions.expects(script, content, path)
    }
    code = {path: entry for path, entry in source.items() if not sight.test_paths(path)}
    is_built = any(map(is_compiled, code))
    modules = {name for path in code for name in (stem(path), *path.split("/")[:-1])}
    holding_code = {directory for path in code for directory in paths.ancestors(path)}
    # What lies among code, and beside no test, belongs to that code.
    libraries = holding_code - {paths.split(path)[0] for path in source.keys() - code}
    changed = [path for path in changed if paths.split(path)[0] not in libraries - {package}]
    hosts = {
        path: entry
        for path, entry in source.items()
        if path.endswith(".rs") or not (path in code or is_runner_setting(path))
    }
    for host, content in _contents(hosts.items(), sight) if code and changed else ():
        named = [
            path
            for path in changed
            if mentions.names(content, path, by_directory=paths.split(path)[0] not in holding_code)
        ]
        if named and (is_built or mentions.names_any(content, modules - {stem(host)})):
            used.update(named)
    for path, content in _contents(code.items(), sight):
        if not used:
            break
        used = {each for each in used if not mentions.may_load(path, content, each)}
    return sorted(used)


def _contents(files: Iterable[tuple[str, Entry]], sight: Sight) -> Iterator[tuple[str, bytes]]:
    rest = iter(files)
    while some := dict(islice(rest, _FILES_AT_ONCE)):
        yield from zip(some, sight.read_all(list(some.values())), strict=True)
