"""Which files of a build may hold the code of some source, as far as their names tell."""

import re
from collections.abc import Iterable

from aip.core import paths
from aip.core.run.languages import language_of

_NATIVE = {"C", "Cython", "Fortran", "Go", "Haskell", "Nim", "OCaml", "Rust", "Swift", "Zig"}
_SCRIPTS = (".js", ".mjs", ".cjs")
_SCRIPT_OUTPUT = ("dist", "build", "lib", "out")
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib|node)")


def language_name(path: str) -> str:
    return language.name if (language := language_of(path)) else ""


def is_native(source: str) -> bool:
    """Whether it is linked into programs and shared libraries."""
    return language_name(source) in _NATIVE


def is_library(path: str) -> bool:
    return bool(_LIBRARY.fullmatch(path))


def is_archive(path: str) -> bool:
    return path.endswith((".a", ".jar"))


def is_script(path: str) -> bool:
    return path.endswith(_SCRIPTS)


def object_names(source: str) -> list[str]:
    """What a file compiled from this one alone may be called."""
    name = paths.split(source)[1]
    stem, _, extension = name.rpartition(".")
    if language_name(source) == "Java":
        return [f"{stem}.class", f"{stem}Kt.class"]
    is_unit = language_name(source) in ("C", "Fortran") and not extension.startswith("h")
    return [f"{stem}.o", f"{name}.o"] if is_unit else []


def is_emitted_to(output: str, source: str) -> bool:
    """Whether an ignored path is where this TypeScript would go, perhaps bundled with more."""
    if language_name(source) != "TypeScript":
        return False
    package, name = paths.split(output)
    if is_script(name):
        return output.rpartition(".")[0] == source.rpartition(".")[0]
    return name in _SCRIPT_OUTPUT and package in ("", *paths.ancestors(source))


def sources_among(symbols: Iterable[str]) -> set[str]:
    """A linker keeps the name of each file that was compiled, and that of GCC's own start-up."""
    names = {paths.split(symbol)[1] for symbol in symbols if language_of(symbol)}
    return names - {"crtstuff.c"}
