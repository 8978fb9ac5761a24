"""Paths inside a state: relative, UTF-8, separated by `/`. The root directory is `""`."""

from collections.abc import Container
from itertools import accumulate

from aip.core import limits
from aip.core.errors import AipError, printable

STORE_DIR = ".aip"
RULES_FILE = ".aipignore"
CONFIG_FILE = "aip.toml"


def join(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory else name


def split(path: str) -> tuple[str, str]:
    directory, _, name = path.rpartition("/")
    return directory, name


def depth(path: str) -> int:
    return path.count("/") + 1 if path else 0


def ancestors(path: str) -> list[str]:
    """The directories above `path`, outermost first, without the root."""
    return list(accumulate(path.split("/")[:-1], "{}/{}".format))


def descent(path: str, known: Container[str]) -> list[str]:
    """The way down to `path` from its nearest known ancestor. The root must be known."""
    way = []
    while path not in known:
        way.append(path)
        path = split(path)[0]
    return way[::-1]


def within(path: str, directory: str) -> bool:
    """Whether `path` is `directory` or lies below it."""
    return not directory or path == directory or path.startswith(directory + "/")


def is_valid(path: str) -> bool:
    enclosed = f"/{path}/"
    return not any(part in enclosed for part in ("\0", "//", "/./", "/../"))


def check_limits(path: str) -> None:
    if depth(path) > limits.PATH_DEPTH:
        raise _too_long(path, limits.PATH_DEPTH, "levels")
    if len(path.encode(errors="surrogateescape")) > limits.PATH_BYTES:
        raise _too_long(path, limits.PATH_BYTES, "bytes")


def _too_long(path: str, limit: int, unit: str) -> AipError:
    return limits.exceeded(f"the path {printable(path[:60])}...", limit, unit)
