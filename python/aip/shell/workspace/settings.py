"""Reads `.aipignore` and `aip.toml`, from a directory or from a stored tree."""

from aip.core import limits, paths
from aip.core.model import encoding
from aip.core.model.ids import TreeId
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
    return Settings(rules, config or b"")


def settings_of(store: Store, tree: TreeId, known: Settings | None = None) -> Settings:
    """A tree may have the workspace's own files, which are `known` but need not be stored."""

    def read(name: str, limit: int) -> bytes:
        entry = store.forest.find(tree, name)
        if known and entry and entry.id == encoding.artifact_id(known.files[name]):
            return known.files[name]
        return store.read_file(tree, name, limit)

    rules = read(paths.RULES_FILE, limits.RULES_BYTES)
    return Settings(rules, read(paths.CONFIG_FILE, limits.CONFIG_BYTES))
