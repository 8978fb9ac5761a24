"""Rewrites the absolute paths in a text, so that they lead to a copy."""

import re
from collections.abc import Callable, Mapping

_START = r"(?:(?<![\w./~+@-])|(?<=-[A-Za-z])|(?<=file://))"
_REST = r"""/[^\s:;,'"`&|<>()]*"""


def absolute_paths(text: str) -> list[str]:
    return re.findall(_START + _REST, text)


def redirected(
    text: str, moves: Mapping[str, str], stays: Callable[[str], bool] = lambda _: False
) -> str:
    """`moves` gives each directory's new place. A path that `stays` is left as it is."""
    if not any(origin in text for origin in moves):
        return text
    origins = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))

    def moved(found: re.Match[str]) -> str:
        return found[0] if stays(found[0]) else moves[found[1]] + (found[2] or "")

    return re.sub(rf"{_START}({origins})(?![\w.~+@-])({_REST})?", moved, text)
