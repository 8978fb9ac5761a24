"""Patch files as people save them, and what Git says of one that does not apply."""

import codecs
import re
from collections.abc import Iterator

from aip.core.errors import AipError, printable

_FAILED = re.compile(r"^error: patch failed: (.*):(\d+)$", re.MULTILINE)
_HEADERS = re.compile(r"^(?:--- (.*)\n\+\+\+ (.*)|(@@ -(\d+)\b.*?@@))", re.MULTILINE)


def readings(content: bytes, name: str) -> Iterator[bytes]:
    """What the patch may have been before it was saved, most likely first."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise refused(name, "it is UTF-16", "save it again with `git diff --output=FILE`")
    if re.search(rb"(?m)^\x1b\[[0-9;]*m@@ ", content):
        raise refused(name, "it has colour codes", "save it again with `git diff --no-color`")
    if re.search(rb"(?m)^(index \w+\.\.\w+|(new|deleted) file mode) 160000\r?$", content):
        raise refused(name, "it moves a submodule", "commit it, and name it as git:REV")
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
