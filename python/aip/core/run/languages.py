"""Which files are source, and in which language."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from aip.core import paths


class Language(NamedTuple):
    """Output of a `compiled` one can stand in for its source, but not for source that is gone if
    its one build tool `tracks_deletions`. A `native` one is linked into programs and shared
    libraries. Building one that is `in_tree` leaves a binary beside the project, not in a cache."""

    name: str
    compiled: bool = False
    tracks_deletions: bool = False
    native: bool = False
    in_tree: bool = False


_compiled = partial(Language, compiled=True)
_native = partial(_compiled, native=True)

_HEADERS = "h hh hpp hxx inl ipp cuh"
_EXTENSIONS = {
    _native("C", in_tree=True): f"c cc cpp cxx c++ cu m mm s asm {_HEADERS}",
    _native("Rust", in_tree=True, tracks_deletions=True): "rs",
    _native("Go", tracks_deletions=True): "go",
    _native("Zig", tracks_deletions=True): "zig",
    _native("Swift", in_tree=True, tracks_deletions=True): "swift",
    _native("Cython", in_tree=True): "pyx pxd pxi",
    _native("Fortran", in_tree=True): "f f77 f90 f95 f03 f08",
    _native("Haskell", in_tree=True): "hs",
    _native("OCaml", in_tree=True, tracks_deletions=True): "ml mli",
    _native("Nim"): "nim",
    _compiled("Java", in_tree=True): "java kt scala groovy",
    _compiled(".NET", in_tree=True, tracks_deletions=True): "cs fs vb",
    _compiled("TypeScript"): "ts tsx mts cts",
    _compiled("Erlang"): "erl ex",
    _compiled("a grammar or schema"): "proto y l",
    Language("Python"): "py",
    Language("JavaScript"): "js jsx mjs cjs vue svelte",
    Language("Ruby"): "rb",
    Language("PHP"): "php",
    Language("Perl"): "pl pm",
    Language("Lua"): "lua",
    Language("R"): "r",
    Language("Julia"): "jl",
    Language("Dart"): "dart",
    Language("Clojure"): "clj cljs cljc",
    Language("shell"): "sh bash zsh",
}
_BY_EXTENSION: Mapping[str, Language] = {
    extension: language for language, listed in _EXTENSIONS.items() for extension in listed.split()
}


def language_of(path: str) -> Language | None:
    stem, _, extension = paths.split(path)[1].rpartition(".")
    # No run needs a declaration file.
    return _BY_EXTENSION.get(extension.lower()) if stem and not path.endswith(".d.ts") else None


def language_name(path: str) -> str:
    return language.name if (language := language_of(path)) else ""


def is_header(path: str) -> bool:
    return path.rpartition(".")[2].lower() in _HEADERS.split()


def is_native(path: str) -> bool:
    return bool((language := language_of(path)) and language.native)


def is_compiled(path: str) -> bool:
    return bool((language := language_of(path)) and language.compiled)


def is_shell(path: str) -> bool:
    return language_name(path) == "shell"


def builds_in_tree(path: str) -> bool:
    return bool((found := language_of(path)) and found.in_tree)


def leaves_output(path: str) -> bool:
    """Whether what was built or copied from this file may still be used once it is deleted."""
    return bool((found := language_of(path)) and not found.tracks_deletions)
