"""Patterns for one path segment, with the syntax and the answers of Go's `path.Match`."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

_TOKEN = re.compile(r"\*+|\?|\[(\^?+)((?:[^\]-](?:-[^\]-])?+)++)\]|[^*?\[]+|\[", re.DOTALL)
_MAGIC = re.compile(r"[*?\[]")
_GRAM = 3
_FEW = 48


def is_literal(pattern: str) -> bool:
    return not _MAGIC.search(pattern)


class Glob:
    """One segment's pattern. Raises `ValueError` if it is malformed."""

    def __init__(self, pattern: str) -> None:
        self._tokens = list(_TOKEN.finditer(pattern))
        words = [token[0] for token in self._tokens]
        if "[" in words:
            raise ValueError("a character class is malformed")
        # NUL marks the ends of a name, so that `*.o` has the clue ".o\0".
        words[0], words[-1] = "\0" + words[0], words[-1] + "\0"
        self.clue: str = max(filter(is_literal, words), key=len, default="")
        """Text that every matching name contains once it is wrapped in NULs."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        chunks = [""]
        for token in self._tokens:
            if token[0][0] == "*":
                chunks.append("")
            else:
                chunks[-1] += _translate(token)
        first, *rest = chunks
        # The earliest match of an inner chunk is always good enough, so it is never revisited.
        inner = "".join(f"(?>.*?{chunk})" for chunk in rest[:-1])
        return re.compile(first + inner + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def _translate(token: re.Match[str]) -> str:
    if token[0] == "?":
        return "."
    if token[2] is None:
        return re.escape(token[0])
    ranges = "".join(
        f"{re.escape(low)}-{re.escape(high or low)}"
        for low, high in re.findall(r"(.)(?:-(.))?", token[2], re.DOTALL)
        if low <= (high or low)
    )
    if not ranges:
        return "." if token[1] else "(?!)"
    return f"[{token[1]}{ranges}]"


class GlobSet[T]:
    """Many globs, each with a value, matched against all the names of a directory at once.

    Trying each glob on each name costs seconds in a large tree. A glob is tried only in a
    directory where its clue occurs, and clues are found through an index of their trigrams.
    """

    def __init__(self, globs: Sequence[tuple[Glob, T]]) -> None:
        self._unindexed: list[tuple[Glob, T]] = []
        self._by_gram: dict[tuple[str, ...], list[tuple[Glob, T]]] = {}
        for glob, value in globs:
            if len(globs) <= _FEW or len(glob.clue) < _GRAM:
                self._unindexed.append((glob, value))
            else:
                rarest = min(_grams(glob.clue), key=lambda gram: len(self._by_gram.get(gram, ())))
                self._by_gram.setdefault(rarest, []).append((glob, value))
        self._grams = frozenset(self._by_gram)

    def matches(self, names: Sequence[str]) -> Iterator[tuple[str, T]]:
        text = "\0" + "\0".join(names) + "\0"
        buckets = [self._unindexed]
        if self._grams:
            buckets += [self._by_gram[gram] for gram in self._grams.intersection(_grams(text))]
        likely = [(glob, value) for each in buckets for glob, value in each if glob.clue in text]
        for glob, value in likely:
            for name in filter(glob.regex.fullmatch, names):
                yield name, value


def _grams(text: str) -> Iterator[tuple[str, ...]]:
    return zip(text, text[1:], text[2:], strict=False)
