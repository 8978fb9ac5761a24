"""What Git's index says about which paths it shows."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.model import encoding

_SUBMODULE, _SKIPPED = " 160000 ", "S "


class IndexFacts(Struct, frozen=True, kw_only=True):
    """The little that is needed even for a name which no pattern matches.

    `absent` are the outermost paths that a sparse checkout leaves out. `blind` are the directories
    whose `.gitignore` is among them: Git reads that from the index, but only to list files.
    `digest` changes with any of these, and with what those files say.
    """

    submodules: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    blind: tuple[str, ...] = ()
    digest: str = ""


class GitIndex(Struct, frozen=True, kw_only=True):
    """`tracked` has marked paths: the files, and each directory that holds any."""

    tracked: frozenset[str]
    digest: str
    facts: IndexFacts


def parse(listing: str, *, strip: str, add: str) -> GitIndex:
    """Reads `git ls-files -z -t --stage`. In each path, `add` takes the place of `strip`."""
    rows = listing.split("\0")[:-1]
    start = listing.find("\t") + 1 + len(strip)
    files = [add + row[start:] for row in rows]
    special = [
        (row, path)
        for row, path in zip(rows, files, strict=True)
        if row.startswith(_SKIPPED) or row.startswith(_SUBMODULE, 1)
    ]
    submodules = [path for row, path in special if row.startswith(_SUBMODULE, 1)]
    skipped = {path: row for row, path in special if row.startswith(_SKIPPED)}
    unseen_rules = [path for path in skipped if paths.split(path)[1] == paths.GIT_RULES_FILE]
    facts = IndexFacts(
        submodules=tuple(submodules),
        absent=_outermost(
            skipped, [path for path in files if path not in skipped] if skipped else []
        ),
        blind=tuple(paths.split(path)[0] for path in unseen_rules),
        digest=_digest([*submodules, "", *(skipped[path] for path in unseen_rules)]),
    )
    directories = _directories(files) | {path + "/" for path in submodules}
    return GitIndex(tracked=frozenset(directories.union(files)), digest=_digest(files), facts=facts)


def _directories(files: Iterable[str]) -> set[str]:
    parents = {path[: path.rfind("/") + 1] for path in files}
    return {above + "/" for parent in parents for above in paths.ancestors(parent)}


def _outermost(skipped: Iterable[str], present: Sequence[str]) -> tuple[str, ...]:
    occupied = _directories(present)
    found = {
        next((above for above in paths.ancestors(path) if above + "/" not in occupied), path)
        for path in skipped
    }
    return tuple(sorted(found))


def _digest(parts: Sequence[str]) -> str:
    return encoding.artifact_id("\0".join(parts).encode(errors="surrogateescape"))
