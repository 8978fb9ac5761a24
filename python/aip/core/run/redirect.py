"""What leads a command back to the source workspace, and what to conclude if it got there."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from aip.core import paths
from aip.core.errors import listed, printable

SEARCH_PATHS = ("NODE_PATH", "PATH", "PYTHONPATH")
GIT_PATHS = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)
_GIT_DEPENDENTS = ("GIT_IMPLICIT_WORK_TREE", "GIT_NAMESPACE", "GIT_PREFIX")

EXTENSIONS = (".so", ".dylib")
_COMPILED = (
    r".*\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|m|mm|s|asm|cu|cuh|i|rs|go|zig|nim|swift"
    r"|pyx|pxd|pxi|pyf|f|for|f77|f90|f95|f03|f08|cmake)(\.in|\.tp)?"
    r"|cargo\.(toml|lock)|go\.(mod|sum)|cmakelists\.txt|meson\.build|setup\.py"
)

_SHIMS = ("versions", "installs/python")
_MANAGED = {
    "poetry.lock": (".cache/pypoetry/virtualenvs", "Library/Caches/pypoetry/virtualenvs"),
    "Pipfile": (".local/share/virtualenvs",),
}


class Roots(NamedTuple):
    """The source and its copy, as real absolute paths, with the source's ignore rules."""

    source: str
    copy: str
    is_ignored: Callable[[str, bool], bool]

    def holds(self, path: str) -> bool:
        return paths.within(path, self.source)

    def relative(self, path: str) -> str:
        return path[len(self.source) + 1 :]

    def records(self, path: str, is_directory: bool) -> bool:
        if not self.holds(path):
            return False
        return path == self.source or not self.is_ignored(self.relative(path), is_directory)

    def twin(self, path: str) -> str:
        return self.copy + path[len(self.source) :]


def stem(path: str) -> str:
    """The name by which a module's file, bytecode or directory is imported."""
    return paths.split(path)[1].partition(".")[0]


def is_module(name: str) -> bool:
    # Bytecode is left out on purpose: it would bring a deleted module back.
    return name.endswith((".py", ".so")) and not name.startswith(".")


def is_installed(path: str) -> bool:
    return "/site-packages/" in path + "/" or "/dist-packages/" in path + "/"


def is_interpreter(name: str) -> bool:
    return name.startswith("py") and bool(re.fullmatch(r"(python|pypy)[\d.]*t?", name))


def is_runner(name: str) -> bool:
    return name in {"pytest", "py.test", "coverage", "nox", "tox"} or is_interpreter(name)


def shim_homes(directory: str) -> list[str]:
    """Where pyenv, asdf or mise keep their Pythons, if `directory` holds their shims."""
    root, name = paths.split(directory)
    return [f"{root}/{home}" for home in _SHIMS] if name == "shims" else []


def managed_homes(home: str, top_level: Collection[str]) -> list[str]:
    """Where Poetry or Pipenv keep virtualenvs, if the project's files show that it uses them."""
    return [f"{home}/{path}" for mark in _MANAGED if mark in top_level for path in _MANAGED[mark]]


def shared_prefix(configuration: str) -> list[str]:
    """The prefix of the base Python, if a `pyvenv.cfg` lets its packages in."""
    if not re.search(r"(?mi)^include-system-site-packages\s*=\s*true", configuration):
        return []
    return [paths.split(home)[0] for home in re.findall(r"(?m)^home\s*=\s*(.*\S)", configuration)]


def named_programs(text: str) -> list[str]:
    """Absolute paths into a `bin` directory, in a shebang or a shell's command string."""
    return re.findall(r"""(?<![\w.}/)-])/(?:[^\s\0'":;=]*/)?bin/[\w.-]+""", text)


def read_pth(text: str) -> tuple[list[str], list[str]]:
    """The paths that a `.pth` file names, and the editable finders that it imports."""
    entries: list[str] = []
    finders: list[str] = []
    # A file with NUL in it is not text: macOS leaves such `._name.pth` files about.
    for line in () if "\0" in text else text.removeprefix("\ufeff").splitlines():
        if line.startswith(("import ", "import\t")):
            entries += quoted_paths(line)
            finders += re.findall(r"import\s+(_\w+)", line)
        elif line.strip() and not line.startswith("#"):
            entries.append(line.rstrip())
    return entries, finders


def quoted_paths(code: str) -> list[str]:
    """The absolute paths among the string literals of generated Python code."""
    found = re.findall(r"""(['"])(/(?:\\.|(?!\1)[^\\\n])+)\1""", code)
    return [re.sub(r"""\\([\\'"])""", r"\1", literal) for _, literal in found]


def editable_project(direct_url: str) -> str | None:
    """The project directory of an editable install, from its `direct_url.json`."""
    url = re.search(r'"url":\s*"file://([^"]*)"', direct_url)
    if not url or not re.search(r'"editable":\s*true', direct_url):
        return None
    quoted = url[1].encode(errors="surrogateescape")
    path = re.sub(rb"%([0-9a-fA-F]{2})", lambda found: bytes([int(found[1], 16)]), quoted)
    return path.decode(errors="surrogateescape")


def dropped_git(
    environment: Mapping[str, str], resolved: Mapping[str, list[str]], source: str, git: list[str]
) -> list[str]:
    """The variables to drop, given their real paths and the source's own Git directories."""
    pointing = [
        name
        for name, values in resolved.items()
        if any(paths.within(value, root) for value in values for root in (source, *git))
        or (name == "GIT_WORK_TREE" and any(paths.within(source, value) for value in values))
    ]
    if "GIT_DIR" in pointing or "GIT_WORK_TREE" in pointing:
        # The others describe that same repository, wherever they are.
        return [name for name in (*GIT_PATHS, *_GIT_DEPENDENTS) if name in environment]
    return pointing


def launcher_script(directory: str, startup: str) -> str:
    """Runs the program of its own name in `directory`, with the hook back on PYTHONPATH."""
    directory, startup = ("'" + path.replace("'", "'\\''") + "'" for path in (directory, startup))
    return (
        "#!/bin/sh\n"
        f'case "$PYTHONPATH:" in {startup}:*) ;; *)\n'
        f'  export PYTHONPATH={startup}"${{PYTHONPATH:+:$PYTHONPATH}}"\n'
        "esac\n"
        f'exec {directory}/"${{0##*/}}" "$@"\n'
    )


def entrance_pth(directory: str, startup: str, virtualenv: str | None) -> str:
    """The `.pth` line by which a stand-in virtualenv becomes the Python in `directory`.

    An interpreter finds `pyvenv.cfg` by its own location, so this works under `-I` and `-E` too.
    """
    prefixes = (
        [ascii(virtualenv)] * 2 if virtualenv else ["sys.base_prefix", "sys.base_exec_prefix"]
    )
    steps = [
        "import os, site, sys",
        # The last entry is the directory of this very file.
        f"sys.path[:] = {startup!a}, *sys.path[:-1]",
        f"real = os.path.join({directory!a}, os.path.basename(sys.executable))",
        "sys._base_executable = sys._base_executable.replace(sys.executable, real)",
        "sys.executable = real",
        f"site.PREFIXES[:] = {', '.join(prefixes)}, *filter(sys.prefix.__ne__, site.PREFIXES)",
        "sys.prefix, sys.exec_prefix = site.PREFIXES[:2]",
    ]
    if virtualenv:
        steps.append("site.addsitepackages(None, [sys.prefix])")
    return "; ".join(steps) + "\n"


def wrong_code(
    modules: Iterable[str], extensions: Iterable[str], differing: Callable[[], Sequence[str]]
) -> str | None:
    """Why a run says nothing about the state, given what it loaded from the workspace."""
    if modules := sorted(modules):
        return f"recorded Python code was loaded from the workspace: {listed(modules, 1)}"
    if extensions := sorted(extensions):
        # Cython and mypyc compile a plain module to an extension of the same name.
        compiled = {stem(path) + ".py" for path in extensions}
        stale = sorted(
            path
            for path in differing()
            if (name := paths.split(path)[1]) in compiled or re.fullmatch(_COMPILED, name.lower())
        )
        if stale:
            name = printable(paths.split(extensions[0])[1])
            return f"{name} was built in the workspace, but the state differs in {listed(stale, 1)}"
    return None
