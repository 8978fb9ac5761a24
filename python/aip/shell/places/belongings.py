"""What lies outside the workspace but belongs to it, so that no run may change it."""

import glob
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os.path import dirname, isdir, isfile, join, realpath

from aip.core import paths
from aip.core.run import placement, redirect
from aip.core.run.path_moves import redirected
from aip.shell.places.redirection.pythons import sites_of
from aip.shell.places.redirection.search_paths import children_of, names_in, read_text
from aip.shell.places.survey import Survey
from aip.shell.system.git_directories import common_directory, git_directory, upward

_BUILD_FILES = (
    "CMakeCache.txt",
    "meson-info/meson-info.json",
    "config.status",
    "build.ninja",
    "Makefile",
)
_CROWD = 300
CARGO_DIRECTORIES = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
_PYTHON_PROJECTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")
_ENVIRONMENTS = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")


class Belongings:
    """For a command of these `words`, run in `directory`. Each list has real absolute paths."""

    def __init__(
        self,
        root: str,
        survey: Survey,
        words: Sequence[str],
        environment: Mapping[str, str],
        directory: str,
    ) -> None:
        self._root, self._survey, self._words = root, survey, words
        self._environment, self._start = environment, join(root, directory)
        self._home = environment.get("HOME", "")

    @cached_property
    def cargo(self) -> dict[str, str]:
        """By variable, the directories that Cargo shares with other checkouts."""
        found = {}
        for key, names in CARGO_DIRECTORIES.items():
            given = next(filter(None, map(self._environment.get, names)), None)
            path = join(self._start, given) if given else self._cargo_setting(key)
            if path and (os.path.isabs(given or "") or self._outside([path])):
                found[names[0]] = realpath(path.partition("{")[0])
        if self._has("Cargo.toml") and "CARGO_TARGET_DIR" not in found:
            above = [
                top
                for top in upward(self._root)[1:]
                if "[workspace" in read_text(f"{top}/Cargo.toml")
            ]
            if above and "[workspace" not in read_text(f"{self._root}/Cargo.toml"):
                found["CARGO_TARGET_DIR"] = f"{above[0]}/target"
        return found

    @cached_property
    def builds(self) -> list[str]:
        """Those that the command names or may make, and those linked to or beside the workspace."""
        named = [join(self._start, path) for path in placement.paths_among(self._words)]
        planned = [
            p for p in named if placement.is_build_name(p) and not (names_in(p) or isfile(p))
        ]
        beside = children_of(dirname(self._root))
        beside = [] if len(beside) > _CROWD else beside
        beside += [p for top in beside if placement.is_build_name(top) for p in children_of(top)]
        found = filter(self._is_build, self._outside_each([*named, *beside, *self._linked]))
        return self._outside([*self.cargo.values(), *planned, *found])

    @cached_property
    def _linked(self) -> list[str]:
        ignored = (f"{self._root}/{path}" for path in self._survey.having("other"))
        return [path for path in ignored if os.path.islink(path) and isdir(path)]

    def _is_build(self, directory: str) -> bool:
        is_cargos = isfile(f"{directory}/.rustc_info.json") and self._has("Cargo.toml")
        return is_cargos or is_configured_for(self._root, directory)

    @cached_property
    def virtualenvs(self) -> list[str]:
        """Those in the workspace too. A project that is not Python has none."""
        found = [f"{self._root}/{path}" for path in self._survey.having("virtualenv")]
        if any(map(self._has, _PYTHON_PROJECTS)):
            found += [join(self._root, self._environment.get(name, "")) for name in _ENVIRONMENTS]
            found += [dirname(directory) for directory in self._program_directories]
            found += self.managed
        return [
            path for path in dict.fromkeys(map(realpath, found)) if isfile(f"{path}/pyvenv.cfg")
        ]

    @cached_property
    def managed(self) -> list[str]:
        """The virtualenvs that Poetry and Pipenv have named after the workspace's path."""
        import base64
        import hashlib

        digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(self._root)).digest())[:8]
        homes = redirect.managed_homes(self._home, os.listdir(self._root))
        environment = self._environment
        homes += filter(None, map(environment.get, ("POETRY_VIRTUALENVS_PATH", "WORKON_HOME")))
        caches = [
            environment.get("POETRY_CACHE_DIR"),
            environment.get("XDG_CACHE_HOME", "") + "/pypoetry",
        ]
        homes += [f"{cache}/virtualenvs" for cache in caches if cache]
        return [
            path
            for home in homes
            for path in sorted(glob.glob(glob.escape(home) + "/*"))
            if f"-{digest.decode()}-py" in path or read_text(f"{path}/.project") == self._root
        ]

    def uv_keys(self, *, if_it_would_build: bool) -> list[str]:
        """uv caches the project's build, for every later run, by the times of these files."""
        if "uv" not in self._words and not self._has("uv.lock"):
            return []
        found = [join(top, "pyproject.toml") for top in dict.fromkeys([self._root, self._start])]
        found = list(filter(isfile, found))
        pattern = "/lib/*/site-packages/*.dist-info/uv_cache.json"
        marks = (
            mark for each in self.virtualenvs for mark in glob.glob(glob.escape(each) + pattern)
        )
        built = max(map(os.path.getmtime, marks), default=0) if if_it_would_build else 0
        return [
            os.path.relpath(path, self._root) for path in found if os.path.getctime(path) > built
        ]

    @cached_property
    def everything(self) -> list[str]:
        """Outermost first. Some may not exist yet."""
        found = [*self.builds, *self._linked, *self.virtualenvs, *self._git]
        found += [f"{self._root}/{path}" for path in self._survey.having("dependency")]
        if any(map(self._has, _PYTHON_PROJECTS)):
            given = map(self._environment.get, ("UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX"))
            found += [join(self._root, path) for path in given if path]
            found.append(self._pip_wheels)
            found += [
                site
                for directory in self._program_directories
                for site in sites_of(directory, self._environment)
            ]
        if self._has("pom.xml") and isdir(maven := f"{self._home}/.m2/repository"):
            found.append(maven)
        return sorted(path for path in self._outside(found, above=True) if not isfile(path))

    @property
    def _pip_wheels(self) -> str:
        """pip builds a project's wheel there, in a directory named after a path that every view
        has. Two runs at once would install each other's."""
        caches = self._environment.get("XDG_CACHE_HOME") or f"{self._home}/.cache"
        return join(
            self._start, self._environment.get("PIP_CACHE_DIR") or f"{caches}/pip", "wheels"
        )

    @cached_property
    def _git(self) -> list[str]:
        """The checkout's data; and all of the checkout, if the root lies below its top."""
        for top in upward(self._root):
            if git := git_directory(top):
                return [git, common_directory(git), *([top] if top != self._home else [])]
        return []

    @cached_property
    def _program_directories(self) -> list[str]:
        search = self._environment.get("PATH", os.defpath)
        programs = [shutil.which(name, path=search) for name in ("python3", "pip")]
        programs += [join(self._start, word) for word in self._words if "bin/" in word]
        return list(dict.fromkeys(dirname(program) for program in programs if program))

    def _cargo_setting(self, key: str) -> str | None:
        import tomllib

        home = self._environment.get("CARGO_HOME") or f"{self._home}/.cargo"
        for directory in [*(f"{top}/.cargo" for top in upward(self._start)), home]:
            text = read_text(f"{directory}/config.toml") or read_text(f"{directory}/config")
            if key in text:
                with suppress(ValueError, LookupError, TypeError):
                    return join(dirname(directory), tomllib.loads(text)["build"][key])
        return None

    def _has(self, name: str) -> bool:
        return isfile(f"{self._root}/{name}") or isfile(f"{self._start}/{name}")

    def _outside_each(self, found: Sequence[str]) -> list[str]:
        return [real for path in found if isdir(path) for real in self._outside([path])]

    def _outside(self, found: Sequence[str], *, above: bool = False) -> list[str]:
        real = {path for path in map(realpath, found) if not paths.within(path, self._root)}
        real = {
            path for path in real if path != "/" and (above or not paths.within(self._root, path))
        }
        return sorted(path for path in real if real.isdisjoint(upward(path)[1:]))


def is_configured_for(root: str, directory: str) -> bool:
    """Whether it is a build directory that names this source tree. A project with a Makefile of its
    own is none."""
    if os.path.lexists(f"{directory}/{paths.GIT_DIR}"):
        return False
    texts = (read_text(f"{directory}/{name}", 1 << 20) for name in _BUILD_FILES)
    return any(redirected(text, {root: ""}) != text for text in texts)
