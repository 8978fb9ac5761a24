"""Tells the tests' data from the code's, where no convention does: by who names the file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from aip.core import paths
from aip.core.judge import build_files
from aip.core.judge.alterations import Sight
from aip.core.judge.test_paths import is_prose, is_runner_setting
from aip.core.model import trees
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta, Trees
from aip.core.run.languages import is_compiled, language_of
from aip.core.run.redirect import stem

_FILES_AT_ONCE = 500


def among(deltas: Sequence[Delta], forest: Trees, base: TreeId, sight: Sight) -> list[str]:
    """The changed data files that the base's tests hold its code to, and that no code names."""
    by_package: dict[str, list[str]] = {}
    for path, old, _ in deltas:
        is_settled = path in sight.named or sight.test_paths(path) or sight.test_paths.excepts(path)
        if old and not is_settled and _is_plain_data(path):
            by_package.setdefault(_package_of(path, forest, base), []).append(path)
    return [
        path
        for package, changed in by_package.items()
        for path in _only_for_tests(changed, dict(_source_in(package, forest, base)), sight)
    ]


def _is_plain_data(path: str) -> bool:
    is_setting = paths.is_rules_file(path) or paths.split(path)[1].startswith(".")
    is_build = build_files.is_build_file(path) or build_files.is_manifest(path)
    return not (language_of(path) or is_prose(path) or is_setting or is_build)


def _package_of(path: str, forest: Trees, tree: TreeId) -> str:
    """The nearest directory with a manifest, which spares reading the rest of a monorepo."""
    for directory in reversed(paths.ancestors(path)):
        if any(build_files.is_manifest(e.name) for e in trees.entries_at(forest, tree, directory)):
            return directory
    return ""


def _source_in(package: str, forest: Trees, tree: TreeId) -> Iterator[tuple[str, Entry]]:
    top = trees.find(forest, tree, package) if package else trees.root_entry(forest, tree)
    assert top
    for directory, contents in trees.directories_below(forest, package, top):
        for entry in contents.files:
            if language_of(entry.name):
                yield paths.join(directory, entry.name), entry


def _only_for_tests(changed: Sequence[str], source: dict[str, Entry], sight: Sight) -> list[str]:
    """Data that tests check without any code is itself what is under test."""
    code = {path: entry for path, entry in source.items() if not sight.test_paths(path)}
    is_built = any(map(is_compiled, code))
    modules = {name for path in code for name in (stem(path), *path.split("/")[:-1])}
    holding_code = {directory for path in code for directory in paths.ancestors(path)}
    hosts = {
        path: entry
        for path, entry in source.items()
        if path.endswith(".rs") or not (path in code or is_runner_setting(path))
    }
    used = set[str]()
    for host, content in _contents(hosts.items(), sight) if code else ():
        named = [
            path
            for path in changed
            if _names(content, path, by_directory=paths.split(path)[0] not in holding_code)
        ]
        if named and (is_built or _mentions_any(content, modules - {stem(host)})):
            used.update(named)
    for path, content in _contents(code.items(), sight):
        if not used:
            break
        if maybe := [each for each in used if _may_load(content, each)]:
            own = _without_tests(path, content)
            used.difference_update(each for each in maybe if _may_load(own, each))
    return sorted(used)


def _contents(files: Iterable[tuple[str, Entry]], sight: Sight) -> Iterator[tuple[str, bytes]]:
    rest = iter(files)
    while some := dict(islice(rest, _FILES_AT_ONCE)):
        yield from zip(some, sight.read_all(list(some.values())), strict=True)


def _names(content: bytes, path: str, *, by_directory: bool) -> bool:
    directory, name = paths.split(path)
    return name.encode() in content or (by_directory and _spells(content, directory))


def _may_load(content: bytes, path: str) -> bool:
    """Code often adds the extension by itself."""
    return _names(content, path, by_directory=True) or _spells(content, stem(path))


def _spells(content: bytes, path: str) -> bool:
    """Whether the path's last name stands alone in a string, or as a part of a path."""
    word = paths.split(path)[1].encode()
    if not word or word not in content:
        return False
    return bool(re.search(rb"""(?<![\w.-])%s(?:/|["'`])""" % re.escape(word), content))


def _mentions_any(content: bytes, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", content.decode(errors="replace")))


def _without_tests(path: str, content: bytes) -> bytes:
    from aip.core.judge.test_regions import graft_for

    graft = graft_for(path) if path.endswith(".rs") else None
    return graft(content, b"") if graft else content
