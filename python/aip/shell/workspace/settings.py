"""Reads `.aipignore` and `aip.toml`, from a directory or from a stored tree."""

import os
from collections.abc import Sequence

from aip.core import limits, paths
from aip.core.errors import storable
from aip.core.model.ids import TreeId
from aip.core.results.types import IgnoreVerdict
from aip.core.workspace.observation import Settings
from aip.shell.store.store import Store
from aip.shell.system import files


def read_settings(root: str) -> Settings:
    with files.open_directory(root) as fd:
        rules = files.read_regular(
            paths.RULES_FILE, limits.RULES_BYTES, "invalid-ignore", dir_fd=fd
        )
        config = files.read_regular(
            paths.CONFIG_FILE, limits.CONFIG_BYTES, "invalid-config", dir_fd=fd
        )
    return Settings(rules or b"", config or b"")


def settings_of(store: Store, tree: TreeId) -> Settings:
    rules = store.read_file(tree, paths.RULES_FILE, limits.RULES_BYTES)
    return Settings(rules, store.read_file(tree, paths.CONFIG_FILE, limits.CONFIG_BYTES))


def check_ignored(root: str, asked: Sequence[tuple[str, bool]]) -> list[IgnoreVerdict]:
    """Each path comes with whether it was written as a directory, for those not on disk."""
    rules, verdicts = read_settings(root).rules, []
    for path, is_directory in asked:
        full = f"{root}/{path}"
        if os.path.lexists(full):
            is_directory = os.path.isdir(full) and not os.path.islink(full)
        line = rules.line(path, is_directory=is_directory) if path else None
        verdicts.append(
            IgnoreVerdict(
                path=storable(path) or ".",
                ignored=line is not None,
                line=line or None,
                pattern=rules.lines.get(line or 0),
            )
        )
    return verdicts
