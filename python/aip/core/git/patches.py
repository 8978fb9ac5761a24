"""Patch files as people save them, and what Git says of one that does not apply."""

import codecs
import re
from collections.abc import Iterator
from io import BytesIO

from aip.core.errors import AipError, printable

_FAILED = re.compile(r"^error: patch failed: (.*):(\d+)$", re.MULTILINE)
_COUNTS = re.compile(rb"@@ -\d+(?:,(\d{1,18}))? \+\d+(?:,(\d{1,18}))? @@")
_CHANGE = re.compile(rb"(?!--- |\+\+\+ |--[- ]?\r?$)[-+]")
_HEADERS = re.compile(r"^(?:--- (.*)\n\+\+\+ (.*)|(@@ -(\d+)\b.*?@@))", re.MULTILINE)


def readings(content: bytes, name: str) -> Iterator[bytes]:
    """What the patch may have been before it was saved, most likely first."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise refused(name, "it is UTF-16", "save it again with `git diff --output=FILE`")
    if re.search(rb"(?m)^\x1b\[[0-9;]*m@@ ", content):
        raise refused(name, "it has colour codes", "save it again with `git diff --no-color`")
    if re.search(rb"(?m)^(index \w+\.\.\w+|(new|deleted) file mode) 160000\r?$", content):
        raise refused(name, "it moves a submodule", "commit it, and name it as git:REV")
    if lacking := re.search(rb"(?m)^(Binary files .* differ|Only in .*: .*)\r?$", content):
        said = lacking[1].decode(errors="replace").strip()
        raise refused(
            name, f"it lacks content: {said}", "make it with `git diff --binary` or `diff -ruNa`"
        )
    content = content.removeprefix(codecs.BOM_UTF8)
    is_converted = bool(re.search(rb"(?m)^@@ .*\r$", content))
    if not content.endswith(b"\n"):
        content += b"\r\n" if is_converted else b"\n"
    if is_converted:
        # Git ends no hunk's header so, but the files may have had CRLF as well.
        plain = content.replace(b"\r\n", b"\n")
        yield plain
        yield re.sub(rb"(?m)^(?!--- |\+\+\+ )([-+ ].*)\n(?!\\)", rb"\1\r\n", plain)
    yield content


def series(content: bytes) -> list[bytes]:
    """Each mail on its own, since Git applies one file's parts all to the same files."""
    mails = re.split(rb"(?m)^(?=From [0-9a-f]{40,64} Mon Sep 17 )", content)
    return [mail for mail in mails if re.search(rb"(?m)^(diff --git|\+\+\+) ", mail)] or [content]


def has_context(content: bytes, name: str) -> bool:
    """Whether any hunk has. It refuses one that is longer than it says, which Git would cut off."""
    old = new = 0
    found, header = False, b""
    for line in BytesIO(content):
        if old > 0 or new > 0:
            mark = line[:1] if line.strip(b"\r\n") else b" "
            old, new, found = old - (mark in b" -"), new - (mark in b" +"), found or mark == b" "
        elif counts := _COUNTS.match(line):
            header, old, new = counts[0], int(counts[1] or 1), int(counts[2] or 1)
        elif header and _CHANGE.match(line):
            cause = f"the hunk {header.decode()} has more lines than it says"
            raise refused(name, cause, "make the patch again with `git diff`")
        elif not line.startswith((b" ", b"\\")):
            header = b""
    return found


def strip_level(content: bytes) -> int:
    """One, if the names have a directory in front that only tells old from new, as `a` and `b`."""
    if re.search(rb"(?m)^diff --git (.+) \1$", content):
        return 0
    found = re.search(rb'(?m)^--- "?([^\t\n]*).*\n\+\+\+ "?([^\t\n]*)', content)
    if not found or re.search(rb"(?m)^diff --git ", content):
        return 1
    (old, is_nested, _), (new, _, _) = (name.partition(b"/") for name in found.groups())
    if b"/dev/null" in found.groups():
        return int((old or new) in (b"a", b"b"))
    return int(bool(is_nested) and old != new)


def title(content: bytes, name: str) -> str:
    """The subject of a patch that is a mail, or else its file's name."""
    if not content.startswith(b"From "):
        return f"Patch {name}"
    import email
    import email.policy

    subject = email.message_from_bytes(content[:65536], policy=email.policy.default)["subject"]
    return re.sub(r"^\[.*?\] *", "", subject or "") or f"Patch {name}"


def rejected(name: str, content: bytes, complaint: str) -> AipError:
    """From the words of `git apply`."""
    text, failed = content.decode(errors="replace"), _FAILED.findall(complaint)
    causes = [_hunk(text, path, line) for path, line in failed]
    causes += [
        line.removeprefix("error: ")
        for line in complaint.splitlines()
        if line.startswith(("error: ", "fatal: "))
        and not _FAILED.match(line)
        and not (failed and line.endswith("patch does not apply"))
    ]
    if "No valid patches" in complaint:
        causes = []
    hint = "if it was made for other files, name their state as the base"
    return refused(name, "; ".join(causes[:5]) or "it changes no file", hint if causes else None)


def refused(name: str, cause: str, hint: str | None) -> AipError:
    return AipError("invalid-patch", printable(f"patch:{name} does not apply: {cause}"), hint)


def _hunk(text: str, path: str, line: str) -> str:
    number, is_inside = 0, False
    for old, new, header, start in _HEADERS.findall(text):
        if not header:
            names = (side.partition("\t")[0].rstrip("\r") for side in (old, new))
            number, is_inside = 0, any(f"/{name}".endswith(f"/{path}") for name in names)
            continue
        number += 1
        if is_inside and start == line:
            return f"hunk {number} of {path} ({header}) does not match"
    return f"the hunk at line {line} of {path} does not match"
