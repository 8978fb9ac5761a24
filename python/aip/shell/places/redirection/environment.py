"""The environment that a command gets in a copy, and what its run is found to have loaded."""

import marshal
import os
from collections.abc import Callable, Mapping, Sequence
from os.path import basename, dirname, isabs, isdir, isfile, join, lexists, realpath

from aip.core import paths
from aip.core.run import redirect as core
from aip.shell.places.redirection.import_routes import ImportRoutes
from aip.shell.places.redirection.links import redirect_linked_entry
from aip.shell.places.redirection.pythons import program_directories, sites_of
from aip.shell.places.redirection.search_paths import (
    names_in,
    read_text,
    write_text,
)


class Redirection:
    """The `environment` and `program` to run with, and the `names` of what was changed."""

    def __init__(self, environment: Mapping[str, str], program: str, routes: ImportRoutes) -> None:
        self.environment = dict(environment)
        self.program = program
        self.names: tuple[str, ...] = ()
        self._routes = routes
        self._launchers: dict[str, str] = {}
        self._startup = routes.scratch + "/startup"
        self._trace = routes.scratch + "/trace"

    def original(self, executable: str) -> str:
        """The program that `executable` stands for, if it is one of this run's launchers."""
        return next((k for k, v in self._launchers.items() if v == executable), executable)

    def wrong_code(
        self, differing_paths: Callable[[], Sequence[str]], *, is_covered: bool = False
    ) -> str | None:
        """After the run: why its result must be `unknown`, if it must. Where the workspace
        `is_covered`, its modules are the state's."""
        roots, built = self._routes.roots, self._routes.extensions
        loaded = set(read_text(self._startup + "/loaded").split("\0"))
        traced = {
            realpath(f"{directory[len(self._trace) :]}/{core.stem(name)}.py")
            for directory, _, names in os.walk(self._trace)
            for name in names
        }
        homes = {dirname(path) for path in built}
        own = (path for path in traced if not core.is_installed(path))
        if homes & set(map(dirname, traced)) or any(paths.within(p, roots.copy) for p in own):
            # A Python ran without the hook, and extensions leave no trace.
            loaded |= built
        extensions = {path for path in loaded if path.endswith(core.EXTENSIONS)}
        modules = [
            roots.relative(path)
            for path in (() if is_covered else (loaded | traced) - extensions)
            if roots.records(path, False) and not core.is_installed(roots.relative(path))
        ]
        return core.wrong_code(modules, filter(self._was_built, extensions), differing_paths)

    def _was_built(self, extension: str) -> bool:
        roots = self._routes.roots
        original = extension
        if paths.within(extension, roots.copy):
            original = roots.source + extension[len(roots.copy) :]
            if roots.records(original, False):
                return False
        own = roots.holds(original) and not core.is_installed(original)
        if not own and original not in self._routes.extensions:
            return False
        # One in the copy was either brought from the workspace or built by the command.
        return original == extension or read_text(original) == read_text(extension)

    def install_hook(self, directories: list[str]) -> None:
        environment, routes = self.environment, self._routes
        os.mkdir(self._startup)
        stand_ins = {directory: self._add_launchers(directory) for directory in directories}
        if stand_ins and "PATH" in environment:
            entries = environment["PATH"].split(":")
            entries = [e for entry in entries for e in (*stand_ins.get(entry, ()), entry)]
            environment["PATH"] = ":".join(entries)
        if "/" in self.program and core.is_interpreter(basename(self.program)):
            path = os.path.normpath(join(routes.roots.copy, self.program))
            self.program = self._launchers.get(path, self.program)
        settings = {
            "source": routes.roots.source,
            "copy": routes.roots.copy,
            "moves": routes.moves,
            "products": routes.products,
            "metadata": [routes.metadata] if isdir(routes.metadata) else [],
            "launchers": self._launchers,
            "trace": self._trace,
            "pycache_prefix": environment.get("PYTHONPYCACHEPREFIX") or None,
            "dont_write_bytecode": environment.pop("PYTHONDONTWRITEBYTECODE", "") not in ("", "0"),
        }
        with open(self._startup + "/settings", "wb") as file:
            marshal.dump(settings, file, 4)
        with open(dirname(__file__) + "/startup/sitecustomize.py", encoding="utf-8") as hook:
            write_text(self._startup + "/sitecustomize.py", hook.read())
        write_text(self._startup + "/loaded", "")
        inherited = environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = f"{self._startup}:{inherited}" if inherited else self._startup
        environment["PYTHONPYCACHEPREFIX"] = self._trace

    def _add_launchers(self, directory: str) -> list[str]:
        """Stand-ins for the programs in `directory`, which reach the hook without PYTHONPATH."""
        real = os.path.normpath(join(self._routes.roots.copy, directory))
        prefix, home = dirname(real), realpath(real)
        configuration = read_text(prefix + "/pyvenv.cfg")
        names = [name for name in names_in(real) if configuration or core.is_runner(name)]
        names = [name for name in names if os.access(f"{real}/{name}", os.X_OK)]
        if not names:
            return []
        root = f"{self._routes.scratch}/python{len(self._launchers)}"
        write_text(root + "/launch", core.launcher_script(real, self._startup), 0o700)
        base = f"home = {home}\ninclude-system-site-packages = true\n"
        write_text(root + "/pyvenv.cfg", configuration or base)
        entrance = core.entrance_pth(real, self._startup, prefix if configuration else None)
        versions = list(filter(core.is_interpreter, names_in(prefix + "/lib")))
        for version in versions:
            write_text(f"{root}/lib/{version}/site-packages/aip.pth", entrance)
        os.mkdir(root + "/bin")
        for name in names:
            program, launcher = f"{real}/{name}", f"{root}/bin/{name}"
            if core.is_interpreter(name) and (
                configuration or realpath(program) in [f"{home}/{v}" for v in versions]
            ):
                os.symlink(program, launcher)
            else:
                os.link(root + "/launch", launcher)
            self._launchers[program] = launcher
        return [root + "/bin"]


def redirect(
    environment: Mapping[str, str],
    program: str,
    roots: core.Roots,
    scratch: str,
    arguments: Sequence[str] = (),
) -> Redirection:
    """Leads a command from the source into the copy, writing only under `scratch`.

    `arguments` are never changed. They may name a virtualenv (`sh -c /venv/bin/pytest`), or
    send Python to the source (`pytest /source/tests`), which is then watched for.
    """
    source, copy = roots.source, roots.copy
    routes = ImportRoutes(roots, scratch)
    result = Redirection(environment, _redirect_program(program, roots), routes)
    names = _dropped_git(environment, source)
    for name in names:
        del result.environment[name]
    if result.program != program:
        names.append("program")
    for name in environment.keys() & core.SEARCH_PATHS:
        entries = [
            e for entry in environment[name].split(":") for e in _redirect_entry(entry, roots)
        ]
        entries = [
            e for entry in entries for e in redirect_linked_entry(name, entry, roots, scratch)
        ]
        if (value := ":".join(entries)) != environment[name]:
            result.environment[name] = value
            names.append(name)

    directories = program_directories(result.environment, result.program, arguments, roots)
    sites = {directory: sites_of(join(copy, directory), environment) for directory in directories}
    every = sorted({site for found in sites.values() for site in found})
    leading = set(filter(routes.add_site, every))
    if leading:
        names.append("editable-install")
    search = filter(isabs, environment.get("PYTHONPATH", "").split(":"))
    named = filter(isabs, arguments if core.is_runner(basename(program)) else ())
    watched = any(roots.records(realpath(word), isdir(word)) for word in named)
    if any([*map(routes.add, search), leading, watched]):
        result.install_hook([name for name, found in sites.items() if leading & found])
    result.names = tuple(sorted(names))
    return result


def _redirect_program(program: str, roots: core.Roots) -> str:
    if isabs(program):
        for path in (join(realpath(dirname(program)), basename(program)), realpath(program)):
            if roots.records(path, False):
                return roots.twin(path)
    return program


def _redirect_entry(entry: str, roots: core.Roots) -> list[str]:
    if not isabs(entry) or not roots.holds(path := realpath(entry)):
        return [entry]
    if roots.records(path, not isfile(path)):
        return [roots.twin(path)]
    # Where an ignored directory was brought along, its links resolve inside the copy.
    return [roots.twin(path), entry] if isdir(roots.twin(path)) else [entry]


def _dropped_git(environment: Mapping[str, str], source: str) -> list[str]:
    values = {name: environment[name] for name in core.GIT_PATHS if environment.get(name)}
    if not values:
        return []
    above = (f"{path}/.git" for path in (source, *reversed(paths.ancestors(source))))
    git = next(filter(lexists, above), source)
    git = join(dirname(git), read_text(git).removeprefix("gitdir:").strip() or git)
    common = join(git, read_text(git + "/commondir").strip())
    resolved = {
        name: [realpath(join(source, part)) for part in [value, *value.split(":")] if part]
        for name, value in values.items()
    }
    return core.dropped_git(environment, resolved, source, [realpath(git), realpath(common)])
