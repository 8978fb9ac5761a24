"""The one exception that AIP raises, and its closed list of codes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

Code = Literal[
    "usage",
    "invalid-argument",
    "not-a-repository",
    "already-initialized",
    "unsupported-format",
    "not-found",
    "ambiguous-id",
    "wrong-type",
    "invalid-ignore",
    "invalid-config",
    "invalid-path",
    "invalid-object",
    "unsupported-entry",
    "unreadable",
    "workspace-changed",
    "unignored",
    "limit-exceeded",
    "destination-exists",
    "invalid-destination",
    "materialize-failed",
    "no-space",
    "conflict",
    "invalid-patch",
    "failed-state",
    "in-use",
    "program-not-found",
    "program-failed",
    "unsupported-runner",
    "git-failed",
    "lock-timeout",
    "damaged",
    "purged",
    "storage",
    "io",
    "interrupted",
    "watch-failed",
    "remote",
    "credentials",
    "cluster",
    "missing-extra",
    "schema-parse-failure",
    "forbidden-target",
    "budget-exhausted",
    "aborted",
    "port-failure",
    "internal",
]

_OFFENDERS_SHOWN = 20


class AipError(Exception):
    """A failure with a stable `code`, a `message` naming the cause, and a `hint` at the way out.

    Both speak of the API's own names, in backticks, which a front end may replace with its own.
    `arguments` lists those in the message, where a user's text may stand too.
    """

    def __init__(
        self,
        code: Code,
        message: str,
        hint: str | None = None,
        details: Mapping[str, Any] | None = None,
        *,
        arguments: tuple[str, ...] = (),
    ) -> None:
        super().__init__(code, message, hint, details)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = dict(details or {})
        self.arguments = arguments

    def __str__(self) -> str:
        return self.message


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, and the bytes of a name that is not UTF-8."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"\\x{ord(char) - 0xDC00:02x}"
    return char.encode("unicode_escape").decode()


def storable(text: str) -> str:
    """Make text from the operating system valid Unicode, showing stray bytes as `\\xNN`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def listed(items: Sequence[str], most: int = 3) -> str:
    """The first few, in one line."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(printable, items[:most])) + more


def itemize(headline: str, offenders: Sequence[str], most: int = _OFFENDERS_SHOWN) -> str:
    """A message that lists every offender, up to a number that still fits on a screen."""
    lines = [headline, *(f"  {printable(line)}" for line in offenders[:most])]
    if len(offenders) > most:
        lines.append(f"  and {len(offenders) - most:,} more")
    return "\n".join(lines)


def path_error(
    code: Code, headline: str, offenders: Mapping[str, str], hint: str | None = None
) -> AipError:
    """An error about several paths, each with a remark that is appended to it."""
    paths = sorted(offenders)
    message = itemize(headline, [path + offenders[path] for path in paths])
    return AipError(code, message, hint, {"paths": [storable(path) for path in paths]})


def missing_extra(module: str, extra: str) -> AipError:
    message = f"this needs the package {module}, which comes with AIP's '{extra}' extra"
    hint = f'in a clone of AIP, run: pip install ".[{extra}]"'
    return AipError("missing-extra", message, hint, {"extra": extra})
