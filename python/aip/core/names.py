"""Mutable names, which live beside the objects, and the ways in which users refer to objects."""

import re

from aip.core import limits
from aip.core.errors import AipError, printable

HEAD = "HEAD"
UNDO = "undo"
LABEL = "label/"
VERDICT = "verdict/"
ORIGIN = "origin/"
CIRCUMSTANCES = "circumstances/"
WORKTREE = "worktree/"
REVISION = "revision/"
DIRECTORY = "directory/"
MADE = "made/"
PURGED = "purged/"
PURGED_PATH = "purged-path/"
DROPPED = "dropped/"

SHORT = 10
_HEX = frozenset("0123456789abcdef")


def short(identity: str) -> str:
    return identity[:SHORT]


def is_own(name: str, kind: str) -> bool:
    """Whether it is the HEAD, or the undo checkpoint, of any worktree."""
    return name == kind or (name.startswith(WORKTREE) and name.endswith(f"/{kind}"))


def is_prefix(text: str) -> bool:
    return 4 <= len(text) <= 64 and _HEX.issuperset(text)


def split_ancestry(reference: str) -> tuple[str, int]:
    """`fix~2` gives ("fix", 2). A bare `~` counts one."""
    name, *steps = reference.split("~")
    if not all(re.fullmatch(r"[0-9]{0,18}", step) for step in steps):
        message = f"'{printable(reference)}' is not a state: ~ must be followed by a number"
        raise AipError("invalid-argument", message)
    return name, sum(int(step or 1) for step in steps)


def check_label(label: str) -> None:
    usable = (
        0 < len(label) <= limits.LABEL_CHARS
        and label.isprintable()
        and not re.search(r"[~\s]|^-", label)
        and label != HEAD
        and not (len(label) == 64 and is_prefix(label))
    )
    if not usable:
        hint = (
            f"use up to {limits.LABEL_CHARS} characters, without spaces, ~ or a leading -; "
            "HEAD and whole IDs are taken"
        )
        raise AipError("invalid-argument", f"'{printable(label[:80])}' cannot be a label", hint)


def scheme_of(reference: str) -> tuple[str, str] | None:
    """`git:main` gives ("git", "main"), if it is a name for files outside the store."""
    scheme, colon, rest = reference.partition(":")
    return (scheme, rest) if colon and scheme in ("git", "dir", "patch") else None
