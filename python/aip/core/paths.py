"""Paths inside a state: relative, UTF-8, separated by `/`. The root directory is `""`."""

from collections.abc import Container, Iterable
from itertools import accumulate

from aip.core import limits
from aip.core.errors import AipError, printable

STORE_DIR = ".aip"
RULES_FILE = ".aipignore"
CONFIG_FILE = "aip.toml"
GIT_DIR = ".git"
GIT_RULES_FILE = ".gitignore"
GIT_ATTRIBUTES_FILE = ".gitattributes"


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


def on_the_way(name: str, files: Iterable[str]) -> set[str]:
    """The paths that a file called `name` would have in the directories above these."""
    directories = {split(path)[0] for path in files}
    above = {each for directory in directories for each in ancestors(directory + "/")}
    return {name, *(join(directory, name) for directory in above)}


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


def marked(path: str, is_directory: bool) -> str:
    """A directory's path ends in "/" wherever it stands among the paths of files."""
    return path + "/" if is_directory else path


def is_rules_file(path: str) -> bool:
    return path in (RULES_FILE, CONFIG_FILE) or split(path)[1] == GIT_RULES_FILE


def is_metadata(name: str, is_directory: bool) -> bool:
    """Whether a name is Git's own, in any case since filesystems may fold that, or a store's."""
    return name.lower() == GIT_DIR or (is_directory and name == STORE_DIR)


def metadata_in(path: str, is_directory: bool = False) -> str | None:
    """The start of `path`, up to its first name that `is_metadata`."""
    names = path.split("/")
    for count, name in enumerate(names, 1):
        if is_metadata(name, is_directory or count < len(names)):
            return "/".join(names[:count])
    return None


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
