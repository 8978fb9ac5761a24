"""Keeps secrets out of stored text, and cuts output to size without splitting one open."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

MARGIN = 64 << 10
_SHORTEST = 8
SECRET_WORDS = "KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|AUTH"
PRIVATE_KEY = rb"-----BEGIN (?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?-----"

# Each shape is searched only if one of its clues occurs. Every open-ended run is possessive and
# either ends the match or cannot hold another start, so the time stays linear.
_SHAPES: list[tuple[tuple[bytes, ...], bytes]] = [
    (
        (b"PRIVATE KEY",),
        PRIVATE_KEY
        + rb"(?:(?:(?!-----(?:BEGIN|END) )[\s\S]){0,16384}+-----END [A-Z0-9 ]{0,60}-----"
        + rb"|(?:[\s\w+/=:,\\]|-(?!----))*+)",
    ),
    ((b"://",), rb"://[^\s:/?#@]{0,256}+:([^\s/?#\"'<>]{1,1024})@"),
    ((b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_"), rb"gh[pousr]_[A-Za-z0-9]{20,}+"),
    ((b"github_pat_",), rb"github_pat_\w{20,}+"),
    ((b"glpat-",), rb"glpat-[\w-]{20,}+"),
    ((b"AKIA", b"ASIA"), rb"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    ((b"AIza",), rb"AIza[\w-]{35}"),
    ((b"xox",), rb"xox[abeprs]-[\w-]{10,}+"),
    ((b"sk-",), rb"sk-(?<![\w-]sk-)[\w-]{20,}+"),
    ((b"k_live_", b"k_test_"), rb"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+"),
    ((b"npm_",), rb"npm_[A-Za-z0-9]{36,}+"),
    ((b"pypi-",), rb"pypi-AgE[\w-]{30,}+"),
    ((b"hf_",), rb"hf_[A-Za-z0-9]{30,}+"),
    ((b"eyJ",), rb"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+"),
    ((b"Bearer ",), rb"Bearer ([\w.~+/=-]{20,}+)"),
]


class Captured(NamedTuple):
    """The first and last bytes of a stream, and its true length."""

    head: bytes
    tail: bytes
    total: int


NOTHING = Captured(b"", b"", 0)


class Retained(NamedTuple):
    data: bytes
    cut: int | None


class _Secret(NamedTuple):
    start: int
    end: int
    label: bytes


class Redactor:
    """Replaces the secret values of an environment, and well-known shapes of credentials."""

    def __init__(self, environment: Mapping[str, str], *, enabled: bool = True) -> None:
        self.enabled = enabled
        secrets = [
            (_raw(spelling), _raw(name))
            for name, value in environment.items()
            if is_secret(name, value)
            for spelling in _spellings(value)
        ]
        self._secrets = sorted(secrets, key=lambda secret: (-len(secret[0]), secret))
        self.margin = max([MARGIN, *(len(value) for value, _ in secrets)])
        """How much to capture beyond each cut, so that a secret across it is seen whole."""

    def data(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """`data[start:end]`, less every secret that lies in it even partly."""
        end = len(data) if end is None else end
        parts, at = [], start
        # Of those that start at one place the longest wins, and then the one found first.
        for span in sorted(self._spans(data), key=lambda span: (span.start, -span.end)):
            if span.start < end and span.end > at:
                parts += [data[at : span.start], span.label]
                at = span.end
        return b"".join([*parts, data[at:end]])

    def text(self, text: str) -> str:
        return self.data(_raw(text)).decode(errors="backslashreplace")

    def texts(self, texts: Sequence[str]) -> list[str]:
        """Most hold no secret, which is quicker to find out for all at once."""
        joined = "\n".join(texts)
        return list(texts if self.text(joined) == joined else map(self.text, texts))

    def retain(self, stream: Captured, head: int, tail: int) -> Retained:
        """At most `head` bytes from the start and `tail` from the end, redacted before the cut."""
        front, back = stream.head, stream.tail
        if len(front) + len(back) == stream.total:
            front = back = self.data(front + back)
            if len(front) <= head + tail:
                return Retained(front, None)
        else:
            front, back = self.data(front, 0, head), self.data(back, max(0, len(back) - tail))
        front = front[:head]
        return Retained(front + back[max(0, len(back) - tail) :], len(front))

    def _spans(self, data: bytes) -> Iterator[_Secret]:
        if not self.enabled:
            return
        for value, name in self._secrets:
            label, at = b"[REDACTED:%s]" % name, 0
            while (found := data.find(value, at)) >= 0:
                at = found + len(value)
                yield _Secret(found, at, label)
        for clues, shape in _SHAPES:
            if any(clue in data for clue in clues):
                for match in re.finditer(shape, data):
                    first, last = match.span(match.lastindex or 0)
                    yield _Secret(first, last, b"[REDACTED]")


def is_secret(name: str, value: str) -> bool:
    return len(value) >= _SHORTEST and bool(re.search(SECRET_WORDS, name, re.IGNORECASE))


def _spellings(value: str) -> set[str]:
    """As it is, and as a failed assertion or a JSON log would quote it."""
    escaped = repr(value + "'\"")[1:-4]
    plain = escaped.replace("\\'", "'")
    return {value, escaped, plain, plain.replace('"', '\\"')}


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def dotenv_variables(text: str) -> dict[str, str]:
    setting = r"""(?m)^[ \t]*(?:export )?([\w.]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S*))"""
    return {name: "".join(value) for name, *value in re.findall(setting, text.lstrip("\ufeff"))}
