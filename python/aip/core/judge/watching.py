"""Which files a run must be seen to read."""

from collections.abc import Sequence

from aip.core import paths
from aip.core.judge.test_paths import is_test_path
from aip.core.model.ids import TreeId
from aip.core.model.trees import Delta, Trees, entries_at, find
from aip.core.run.languages import language_of


def edited_source(deltas: Sequence[Delta]) -> list[str]:
    edited = (
        p for p, old, new in deltas if new and new.kind != "link" and not (old and old.id == new.id)
    )
    return sorted(set(filter(language_of, edited)))


def witnesses(trees: Trees, tree: TreeId, deltas: Sequence[Delta]) -> list[str]:
    """A deleted file cannot be read. If that is all the change in code, its neighbours stand in."""
    found = edited_source(deltas)
    if all(map(is_test_path, found)):
        deleted = (path for path, _, new in deltas if not new and not is_test_path(path))
        kinds = {(paths.split(path)[0], language_of(path)) for path in deleted if language_of(path)}
        found += [
            paths.join(directory, entry.name)
            for directory, language in kinds
            for entry in entries_at(trees, tree, directory)
            if entry.kind in ("file", "exec") and language_of(entry.name) == language
        ]
    return sorted(set(found))


def edited_data(deltas: Sequence[Delta]) -> list[str]:
    edited = (path for path, old, new in deltas if old and new and new.kind != "link")
    return sorted({path for path in edited if not language_of(path)})


def module_of(trees: Trees, tree: TreeId, path: str) -> str | None:
    """The Python module that a file is, or the package that it would be installed with."""
    if language_of(path):
        return path if path.endswith(".py") else None
    packages = (f"{directory}/__init__.py" for directory in reversed(paths.ancestors(path)))
    return next((package for package in packages if find(trees, tree, package)), None)


def installed_as(trees: Trees, tree: TreeId, path: str) -> str | None:
    """The path that a Python module would have in `site-packages`, less any namespace."""
    directory, name = paths.split(path)
    while directory and find(trees, tree, f"{directory}/__init__.py"):
        directory, package = paths.split(directory)
        name = f"{package}/{name}"
    is_offered = "/" in name or paths.split(directory)[1] in ("", "src", "lib")
    return name if is_offered and not is_test_path(path) else None
