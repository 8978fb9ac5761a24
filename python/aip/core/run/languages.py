"""Which files are source, and in which language."""

from collections.abc import Mapping
from typing import NamedTuple

from aip.core import paths


class Language(NamedTuple):
    """Output of a `compiled` one can stand in for its source, but not for source that is gone if
    its one build tool `tracks_deletions`."""

    name: str
    compiled: bool = False
    tracks_deletions: bool = False


_EXTENSIONS = {
    Language("C", True): "c h cc cpp cxx c++ hh hpp hxx inl ipp cu cuh m mm s asm",
    Language("Rust", True, True): "rs",
    Language("Go", True, True): "go",
    Language("Zig", True, True): "zig",
    Language("Swift", True, True): "swift",
    Language("Java", True): "java kt scala groovy",
    Language(".NET", True, True): "cs fs vb",
    Language("TypeScript", True): "ts tsx mts cts",
    Language("Cython", True): "pyx pxd pxi",
    Language("Fortran", True): "f f77 f90 f95 f03 f08",
    Language("Haskell", True): "hs",
    Language("OCaml", True, True): "ml mli",
    Language("Erlang", True): "erl ex",
    Language("Nim", True): "nim",
    Language("a grammar or schema", True): "proto y l",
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


_BUILT_IN_TREE = {"C", "Rust", "Swift", "Java", ".NET", "Cython", "Fortran", "Haskell", "OCaml"}


def language_of(path: str) -> Language | None:
    stem, _, extension = paths.split(path)[1].rpartition(".")
    # No run needs a declaration file.
    return _BY_EXTENSION.get(extension.lower()) if stem and not path.endswith(".d.ts") else None


def is_compiled(path: str) -> bool:
    return bool((language := language_of(path)) and language.compiled)


def is_shell(path: str) -> bool:
    return bool((language := language_of(path)) and language.name == "shell")


def builds_in_tree(path: str) -> bool:
    """Whether building this file leaves a binary beside the project, and not in a cache."""
    return bool((found := language_of(path)) and found.name in _BUILT_IN_TREE)


def leaves_output(path: str) -> bool:
    """Whether what was built or copied from this file may still be used once it is deleted."""
    return bool((found := language_of(path)) and not found.tracks_deletions)
