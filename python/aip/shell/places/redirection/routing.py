"""Leads a command's arguments and environment to a copy, or says why it must not start."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from aip.core import paths
from aip.core.errors import printable
from aip.core.run.path_moves import absolute_paths, redirected
from aip.core.run.placement import Mount
from aip.core.run.redirect import GIT_PATHS, SEARCH_PATHS, Roots
from aip.shell.places.belongings import is_configured_for
from aip.shell.places.place import Place, Route
from aip.shell.places.redirection.environment import redirect
from aip.shell.places.redirection.links import redirected_links
from aip.shell.places.redirection.search_paths import children_of
from aip.shell.system.git_directories import upward
from aip.shell.system.progress import phase

_LEFT_ALONE = ("PWD", "OLDPWD", "_", "HOME", "TMPDIR", *GIT_PATHS)
_MANAGERS = {
    "poetry": ("poetry.lock", "POETRY_VIRTUALENVS_PATH"),
    "pipenv": ("Pipfile", "WORKON_HOME"),
}
_REMEDY = "use a command that configures its own build directory in the copy"


class Router:
    """`links` are the state's, and `stand_ins` the twins of virtualenvs. `differing` tells
    where the state differs from the workspace."""

    def __init__(
        self,
        copy: Place,
        links: Sequence[str],
        stand_ins: Mapping[str, str],
        differing: Callable[[], Sequence[str]],
    ) -> None:
        self._copy, self._links = copy, links
        self._stand_ins, self._differing = stand_ins, differing
        self._stage, self._source = copy.stage, copy.stage.source.root

    @contextmanager
    def route(
        self, argv: Sequence[str], environment: Mapping[str, str], mounts: Sequence[Mount]
    ) -> Iterator[Route]:
        """With `mounts`, the workspace's own path leads to the state already."""
        if not self._stage.options.redirect:
            yield Route(argv=argv, environment=environment)
            return
        copy, given = self._copy, environment
        os.makedirs(copy.home.output, exist_ok=True)
        roots = Roots(source=self._source, copy=copy.root, is_ignored=self._is_ignored)
        environment, words = {**environment, **self._private_output(environment)}, list(argv)
        if not mounts:
            words, environment = self._redirected(argv, environment)
        names = {name for name, value in environment.items() if value != given.get(name)}
        names.update(["program"] if words[0] != argv[0] else [])
        names.update(["arguments"] if words[1:] != list(argv[1:]) else [])
        with copy.scratch() as scratch, redirected_links(self._links, roots) as relinked:
            with phase("redirecting the environment"):
                found = redirect(environment, words[0], roots, scratch, words[1:])
            yield Route(
                argv=[found.program, *words[1:]],
                environment=found.environment,
                mounts=mounts,
                names=tuple(sorted(names.union(found.names, ["links"] if relinked else []))),
                obstacle=None if mounts else self._obstacle(),
                wrong_code=lambda: found.wrong_code(self._differing, is_covered=bool(mounts)),
                original=found.original,
            )

    def _private_output(self, environment: Mapping[str, str]) -> dict[str, str]:
        """For tools that build or install outside the project, by the project's path or name."""
        stage, output = self._stage, self._copy.home.output
        found = {name: f"{output}/{name}" for name in stage.belongings.cargo}
        for program, (mark, variable) in _MANAGERS.items():
            if program in stage.words or os.path.exists(f"{self._copy.root}/{mark}"):
                found[variable] = f"{output}/{variable}"
                if stage.belongings.managed and not environment.get("VIRTUAL_ENV"):
                    found["VIRTUAL_ENV"] = stage.belongings.managed[0]
        shared = environment.get(variable := "UV_PROJECT_ENVIRONMENT", "")
        if os.path.isabs(shared) and not os.path.isfile(f"{shared}/pyvenv.cfg"):
            found[variable] = f"{output}/{variable}"
        return found

    def _redirected(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        builds = enumerate(self._stage.belongings.builds)
        moves = {path: f"{self._copy.home.output}/build{number}" for number, path in builds}
        moves |= {**self._stand_ins, self._source: self._copy.root}
        for path in {p for text in [*argv, *environment.values()] for p in absolute_paths(text)}:
            if any(paths.within(os.path.realpath(path), origin) for origin in moves):
                # It may be spelled through a link.
                spellings = {each: os.path.realpath(each) for each in upward(path.rstrip("/"))}
                moves |= {each: moves[real] for each, real in spellings.items() if real in moves}
        only_stand_ins = {old: new for old, new in moves.items() if new != self._copy.root}
        return [redirected(word, moves, self._stays) for word in argv], {
            name: value
            if name in _LEFT_ALONE or name.startswith("AIP_")
            else redirected(value, only_stand_ins if name in SEARCH_PATHS else moves, self._stays)
            for name, value in environment.items()
        }

    def _stays(self, path: str) -> bool:
        """A dependency that the copy lacks is used where it is, and so is any ignored path that a
        probe's policy names."""
        if any(paths.within(path, each) for each in self._stand_ins):
            return False
        lacked = set(self._copy.lacking)
        if self._stage.purpose != "probe":
            lacked.intersection_update(self._copy.survey.having("virtualenv", "dependency"))
        real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return any(paths.within(real, f"{self._source}/{each}") for each in lacked)

    def _obstacle(self) -> str | None:
        """A build directory that names the workspace would build that, and write there."""
        for path in self._copy.with_paths:
            top = f"{self._copy.root}/{path}"
            if any(is_configured_for(self._source, each) for each in [top, *children_of(top)]):
                return f"{printable(path)} was configured for the workspace's own path; {_REMEDY}"
        return None

    def _is_ignored(self, path: str, is_directory: bool) -> bool:
        """By the workspace's rules, unless they have come to hide what the state records."""
        copy, ignores = self._copy, self._copy.source_ignores
        if not ignores(path, is_directory):
            return False
        hidden = next((above for above in paths.ancestors(path) if ignores(above, True)), path)
        recorded = copy.store.forest.find(copy.record.tree, hidden)
        return not recorded or copy.settings.ignores(path, is_directory)
