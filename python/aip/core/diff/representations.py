"""Typed representations of a change: the protocol's text, a patch for `git apply`, line counts."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from aip.core.diff import linediff
from aip.core.errors import printable
from aip.core.model.changes import Change, ChangeKind, DiffStyle, File
from aip.core.model.ids import StateId

_BINARY_LINE = 52


class _Tagged(Struct, frozen=True, tag_field="type"):
    pass


class Text(_Tagged, frozen=True, tag="text"):
    text: str


class Patch(_Tagged, frozen=True, tag="patch"):
    text: str


class Stat(_Tagged, frozen=True, tag="stat"):
    insertions: int
    deletions: int


class Binary(_Tagged, frozen=True, tag="binary"):
    pass


class TooLarge(_Tagged, frozen=True, tag="too-large"):
    pass


class Purged(_Tagged, frozen=True, tag="purged"):
    pass


Representation = Text | Patch | Stat | Binary | TooLarge | Purged


class FileDiff(Struct, frozen=True, kw_only=True):
    path: str
    change: ChangeKind
    before: File | None
    after: File | None
    representations: Sequence[Representation]


class Diff(Struct, frozen=True, kw_only=True):
    """`before` is null when the one state given is the root, and `after` for unsaved work."""

    before: StateId | None
    after: StateId | None
    changes: Sequence[FileDiff]


def represent(change: Change, old: bytes, new: bytes, style: DiffStyle) -> Representation:
    """`old` and `new` are empty for a side that is absent, and for a change of mode alone."""
    if style == "patch":
        return patch(change, old, new, "sha1")
    if not (is_text(old) and is_text(new)):
        return Binary()
    if style == "stat":
        insertions = deletions = 0
        for span in linediff.changes(old, new):
            insertions += linediff.count_lines(new, span.new_start, span.new_end)
            deletions += linediff.count_lines(old, span.old_start, span.old_end)
        return Stat(insertions=insertions, deletions=deletions)
    shown = printable(change.path)
    header = _header(
        f"a/{shown}" if change.before else None, f"b/{shown}" if change.after else None
    )
    return Text((header.encode() + linediff.hunks(old, new, linediff.middle(old, new))).decode())


def patch(change: Change | FileDiff, old: bytes, new: bytes, hash_name: str) -> Patch:
    """`hash_name` is that of the Git repository which is to take it."""
    sides = [(change.before, change.after, old, new)]
    if change.before and change.after and change.before.symlink != change.after.symlink:
        sides = [(change.before, None, old, b""), (None, change.after, b"", new)]
    parts = (part for side in sides for part in _patch(change.path, hash_name, *side))
    return Patch(b"".join(p.encode() if isinstance(p, str) else p for p in parts).decode())


def is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _header(old: str | None, new: str | None) -> str:
    return f"--- {old or '/dev/null'}\n+++ {new or '/dev/null'}\n"


def mode(file: File) -> str:
    return "120000" if file.symlink else "100755" if file.executable else "100644"


def _patch(
    path: str, hash_name: str, before: File | None, after: File | None, old: bytes, new: bytes
) -> Iterator[str | bytes]:
    a, b = quoted("a/" + path), quoted("b/" + path)
    yield f"diff --git {a} {b}\n"
    kept_mode = ""
    if before and after and mode(before) != mode(after):
        yield f"old mode {mode(before)}\nnew mode {mode(after)}\n"
    elif before and after:
        kept_mode = " " + mode(after)
    elif only := before or after:
        yield f"{'deleted' if before else 'new'} file mode {mode(only)}\n"
    if before and after and old == new:
        return
    ids = _side_id(before, old, hash_name), _side_id(after, new, hash_name)
    yield f"index {'..'.join(ids)}{kept_mode}\n"
    if not (is_text(old) and is_text(new)):
        yield "GIT binary patch\n"
        yield from _literal(new)
        yield from _literal(old)
    elif old or new:
        # Git ends a name that has a space with a tab, so that its end is not guessed.
        end = "\t" if " " in path else ""
        yield _header(a + end if before else None, b + end if after else None)
        yield linediff.hunks(old, new, linediff.changes(old, new))


def quoted(name: str) -> str:
    """As Git reads a path in a line."""
    escaped = "".join(
        chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in name.encode(errors="surrogateescape")
    )
    return name if escaped == name else f'"{escaped}"'


def object_id(kind: str, content: bytes, hash_name: str) -> str:
    import hashlib

    whole = b"%s %d\0%s" % (kind.encode(), len(content), content)
    return hashlib.new(hash_name, whole, usedforsecurity=False).hexdigest()


def _side_id(file: File | None, content: bytes, hash_name: str) -> str:
    identity = object_id("blob", content, hash_name)
    return identity if file else "0" * len(identity)


def _literal(content: bytes) -> Iterator[str]:
    import zlib
    from base64 import b85encode
    from string import ascii_lowercase, ascii_uppercase

    packed, lengths = zlib.compress(content), ascii_uppercase + ascii_lowercase
    yield f"literal {len(content)}\n"
    for start in range(0, len(packed), _BINARY_LINE):
        part = packed[start : start + _BINARY_LINE]
        yield f"{lengths[len(part) - 1]}{b85encode(part, pad=True).decode()}\n"
    yield "\n"
