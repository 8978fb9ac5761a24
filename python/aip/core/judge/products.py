"""Which files of a build may hold the code of some source, as far as their names tell."""

import re
from collections.abc import Iterable
from posixpath import commonprefix, splitext

from aip.core import paths
from aip.core.run.languages import is_header, language_name, language_of

_SCRIPTS = (".js", ".mjs", ".cjs")
_SCRIPT_OUTPUT = ("dist", "build", "lib", "out")
_CONSTANT = re.compile(rb"(?:static\s+final|final\s+static|\b[A-Z][A-Z\d_]+\s*=)[^;{]*|const val.*")
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib|node|wasm)")
_TYPESCRIPT_PATH = re.compile(r"(?<![\w@./+-])[\w@./+-]+\.[cm]?tsx?\b")
_FILE_NAME = re.compile(r"(?<![<\w./+-])[\w./+-]+\.\w+")


def is_library(path: str) -> bool:
    return bool(_LIBRARY.fullmatch(path))


def is_archive(path: str) -> bool:
    return path.endswith((".a", ".jar"))


def is_script(path: str) -> bool:
    return path.endswith(_SCRIPTS)


def object_names(source: str) -> list[str]:
    """What a file compiled from this one alone may be called."""
    name = paths.split(source)[1]
    stem = name.rpartition(".")[0]
    if language_name(source) == "Java":
        return [f"{stem}.class", f"{stem}Kt.class"]
    is_unit = language_name(source) in ("C", "Fortran") and not is_header(source)
    return [f"{stem}.o", f"{name}.o"] if is_unit else []


def is_emitted_to(output: str, source: str) -> bool:
    """Whether an ignored path is where this TypeScript would go, perhaps bundled with more."""
    if language_name(source) != "TypeScript":
        return False
    package, name = paths.split(output)
    if is_script(name):
        return output.rpartition(".")[0] == source.rpartition(".")[0]
    return name in _SCRIPT_OUTPUT and package in ("", *paths.ancestors(source))


def source_of_script(script: str, sources: Iterable[str]) -> str:
    """Of the TypeScript with its name, the one that ends in most of the same directories."""

    def likeness(source: str) -> tuple[int, int]:
        ends = [splitext(path)[0].split("/")[::-1] for path in (script, source)]
        return len(commonprefix(ends)), -paths.depth(source)

    return max((each for each in sources if language_name(each) == "TypeScript"), key=likeness)


def bundled_sources(script: str, source_map: str) -> list[str]:
    """The ends of their paths. A bundler gives each in a comment, or several in the map."""
    listed = re.search(r'"sources":\s*\[[^]]*', source_map)
    mapped = _TYPESCRIPT_PATH.findall(listed[0]) if listed else []
    comments = "\n".join(re.findall(r"(?m)^[ \t]*(?:;?//|/\*).*", script))
    found = mapped if len(mapped) > 1 else _TYPESCRIPT_PATH.findall(comments)
    return [path.rpartition("./")[2].lstrip("/") for path in found]


def changes_constant(before: bytes, after: bytes) -> bool:
    """In Java or Kotlin."""
    return not set(_CONSTANT.findall(before)) <= set(_CONSTANT.findall(after))


def sources_among(symbols: Iterable[str]) -> set[str]:
    """A linker keeps the name of each file that was compiled, and that of GCC's own start-up."""
    names = {paths.split(symbol)[1] for symbol in symbols if "." in symbol and language_of(symbol)}
    return names - {"crtstuff.c"}


def sources_named_in(text: str) -> set[str]:
    """A unity build includes its source, and an amalgamation says where each part came from."""
    return sources_among(set(_FILE_NAME.findall(text)))
