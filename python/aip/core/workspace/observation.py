"""The decisions of a scan: which names it records, and which it refuses."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from aip.core import paths
from aip.core.errors import AipError, path_error, plural
from aip.core.model import encoding
from aip.core.model.ids import TreeId

if TYPE_CHECKING:
    from aip.core.rules.config import Config
    from aip.core.rules.ignore import Rules


class Settings:
    """The two files that steer observation. They are parsed only if a directory must be listed."""

    def __init__(self, rules_file: bytes | None, config_file: bytes) -> None:
        self.has_rules_file = rules_file is not None
        self.files: Mapping[str, bytes] = {
            paths.RULES_FILE: rules_file or b"",
            paths.CONFIG_FILE: config_file,
        }

    @cached_property
    def digest(self) -> str:
        return "".join(map(encoding.artifact_id, self.files.values()))

    @cached_property
    def config(self) -> Config:
        from aip.core.rules import config

        return config.parse(self.files[paths.CONFIG_FILE], config.Config, paths.CONFIG_FILE)

    @cached_property
    def rules(self) -> Rules:
        from aip.core.rules.ignore import Rules, read_lines

        return Rules(read_lines(self.files[paths.RULES_FILE]), self.config.snapshot.keep)

    def ignores(self, path: str, is_directory: bool = False) -> bool:
        return self.rules.line(path, is_directory=is_directory) is not None


class FormerRules(Struct, frozen=True, kw_only=True):
    """Rules that went away without anybody editing them. `tree` has their `.gitignore` files."""

    settings: Settings
    tree: TreeId | None


class Scope(Struct, frozen=True, kw_only=True):
    """What a scan looks at. Without `settings`, that is everything.

    `git` identifies whose rules Git would apply, and is empty under bare rules. What `former` rules
    hid is withheld. Neither those nor, in a copy, Git's hide what a tree of `recorded` has.
    """

    settings: Settings | None
    git: str = ""
    hidden: tuple[str, ...] = ()
    any_links: bool = False
    former: tuple[FormerRules, ...] = ()
    recorded: tuple[TreeId, ...] = ()

    @property
    def digest(self) -> str:
        parts = [self.settings.digest if self.settings else "", self.git, *self.hidden]
        if self.former:
            parts += [each.settings.digest + (each.tree or "") for each in self.former]
            parts += self.recorded
        return "\0".join(parts)

    def permits_links(self, *, in_checkout: bool) -> bool:
        setting = self.settings.config.snapshot.symlinks if self.settings else "record"
        return setting == "record" or (setting is None and in_checkout)

    def hides(self, path: str) -> bool:
        """Whatever Git may say."""
        if (self.settings and self.settings.ignores(path)) or (
            self.git and paths.metadata_in(path)
        ):
            return True
        return any(paths.within(path, each) for each in self.hidden)

    def observed(self, directory: str, names: Sequence[str], *, directories: bool) -> Sequence[str]:
        """Those names that AIP's own rules let through."""
        if self.settings and names:
            names = self.settings.rules.observed(directory, names, directories=directories)
        if self.hidden:
            names = [name for name in names if paths.join(directory, name) not in self.hidden]
        if self.git:
            names = [n for n in names if n[0] != "." or not paths.is_metadata(n, directories)]
        return names


def unignored_refused(withheld: Sequence[str]) -> AipError:
    headline = (
        f"nothing was recorded: the rules that hid {plural(len(withheld), 'path')} are gone "
        f"({paths.RULES_FILE} is missing, or AIP wrote other rules)"
    )
    hint = "put the rules back, or take a snapshot with `record_unignored` to record these for good"
    return path_error("unignored", headline, dict.fromkeys(withheld, ""), hint)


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
