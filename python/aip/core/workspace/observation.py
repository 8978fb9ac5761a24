"""The decisions of a scan: which names it records, and which it refuses."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from aip.core import paths
from aip.core.errors import AipError, path_error, plural
from aip.core.model import encoding, trees
from aip.core.model.ids import TreeId

if TYPE_CHECKING:
    from aip.core.rules.config import Config
    from aip.core.rules.ignore import Rules


class Settings:
    """The two files that steer observation. They are parsed only if a directory must be listed."""

    def __init__(self, rules_file: bytes, config_file: bytes) -> None:
        self.files: Mapping[str, bytes] = {
            paths.RULES_FILE: rules_file,
            paths.CONFIG_FILE: config_file,
        }

    @cached_property
    def digest(self) -> str:
        return "".join(map(encoding.artifact_id, self.files.values()))

    @cached_property
    def config(self) -> "Config":
        from aip.core.rules import config

        return config.parse(self.files[paths.CONFIG_FILE], config.Config, paths.CONFIG_FILE)

    @cached_property
    def rules(self) -> "Rules":
        from aip.core.rules.ignore import Rules, read_lines

        return Rules(read_lines(self.files[paths.RULES_FILE]), self.config.snapshot.keep)

    def ignores(self, path: str, is_directory: bool = False) -> bool:
        return self.rules.line(path, is_directory=is_directory) is not None


class FormerRules(Struct, frozen=True):
    """Keeps hiding what earlier rules hid, unless one of the trees in `recorded` has it."""

    settings: tuple[Settings, ...]
    recorded: tuple[TreeId, ...]
    trees: trees.Trees

    def hides(self, path: str, is_directory: bool) -> bool:
        ignored = any(each.ignores(path, is_directory) for each in self.settings)
        return ignored and not any(trees.find(self.trees, root, path) for root in self.recorded)


class Scope(Struct, frozen=True):
    """What a scan looks at. Without `settings`, that is everything."""

    settings: Settings | None
    hidden: tuple[str, ...] = ()
    any_links: bool = False
    former: FormerRules | None = None

    @property
    def digest(self) -> str:
        parts = [self.settings.digest if self.settings else "", *self.hidden]
        if self.former:
            parts += [*(each.digest for each in self.former.settings), *self.former.recorded]
        return "\0".join(parts)

    @property
    def records_links(self) -> bool:
        if self.any_links or not self.settings:
            return True
        return self.settings.config.snapshot.symlinks == "record"

    def hides(self, path: str) -> bool:
        ignored = self.settings is not None and self.settings.ignores(path)
        return ignored or any(paths.within(path, each) for each in self.hidden)

    def observed(self, directory: str, names: Sequence[str], *, directories: bool) -> Sequence[str]:
        if self.settings and names:
            names = self.settings.rules.observed(directory, names, directories=directories)
        if self.hidden:
            names = [name for name in names if paths.join(directory, name) not in self.hidden]
        if former := self.former:
            names = [n for n in names if not former.hides(paths.join(directory, n), directories)]
        return names


def misnamed_refused(found: Sequence[str]) -> AipError:
    headline = f"{plural(len(found), 'name')} cannot be recorded: not UTF-8"
    hint = f"rename them, or match them with a wildcard in {paths.RULES_FILE}"
    return path_error("invalid-path", headline, dict.fromkeys(found, ""), hint)


def links_refused(targets: Mapping[str, str]) -> AipError:
    hint = (
        f'set symlinks = "record" under [snapshot] in {paths.CONFIG_FILE}, '
        f"or list them in {paths.RULES_FILE}"
    )
    headline = f"{plural(len(targets), 'symbolic link')} cannot be recorded"
    remarks = {path: f" -> {target}" for path, target in targets.items()}
    return path_error("unsupported-entry", headline, remarks, hint)


def specials_refused(found: Sequence[str]) -> AipError:
    headline = f"{plural(len(found), 'special file')} (FIFO, socket or device) cannot be recorded"
    hint = f"remove them, or list them in {paths.RULES_FILE}"
    return path_error("unsupported-entry", headline, dict.fromkeys(found, ""), hint)
