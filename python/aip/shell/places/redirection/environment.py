"""The environment that a command gets in a copy, and what its run is found to have loaded."""

import marshal
import os
from collections.abc import Callable, Mapping, Sequence
from os.path import basename, dirname, isabs, isdir, isfile, join, lexists, realpath

from aip.core import paths
from aip.core.run import redirect as core
from aip.shell.places.redirection.import_routes import Leads
from aip.shell.places.redirection.links import lead_linked_entry
from aip.shell.places.redirection.pythons import program_directories, sites_of
from aip.shell.places.redirection.search_paths import (
    names_in,
    read_text,
    write_text,
)


class Redirection:
    """The `environment` and `program` to run with, and the `names` of what was changed."""

    def __init__(self, environment: Mapping[str, str], program: str, leads: Leads) -> None:
        self.environment = dict(environment)
        self.program = program
        self.names: tuple[str, ...] = ()
        self._leads = leads
        self._launchers: dict[str, str] = {}
        self._startup = leads.scratch + "/startup"
        self._trace = leads.scratch + "/trace"

    def original(self, executable: str) -> str:
        """The program that `executable` stands for, if it is one of this run's launchers."""
        return next((k for k, v in self._launchers.items() if v == executable), executable)

    def wrong_code(self, differing_paths: Callable[[], Sequence[str]]) -> str | None:
        """After the run: why its result must be `unknown`, if it must."""
        space, built = self._leads.space, self._leads.extensions
        loaded = set(read_text(self._startup + "/loaded").split("\0"))
        traced = {
            realpath(f"{directory[len(self._trace) :]}/{core.stem(name)}.py")
            for directory, _, names in os.walk(self._trace)
            for name in names
        }
        homes = {dirname(path) for path in built}
        own = (path for path in traced if not core.is_installed(path))
        if homes & set(map(dirname, traced)) or any(paths.within(p, space.copy) for p in own):
            # A Python ran without the hook, and extensions leave no trace.
            loaded |= built
        extensions = {path for path in loaded if path.endswith(core.EXTENSIONS)}
        modules = [
            space.relative(path)
            for path in (loaded | traced) - extensions
            if space.records(path, False) and not core.is_installed(space.relative(path))
        ]
        return core.wrong_code(modules, filter(self._was_built, extensions), differing_paths)

    def _was_built(self, extension: str) -> bool:
        space = self._leads.space
        original = extension
        if paths.within(extension, space.copy):
            original = space.source + extension[len(space.copy) :]
            if space.records(original, False):
                return False
        own = space.holds(original) and not core.is_installed(original)
        if not own and original not in self._leads.extensions:
            return False
        # One in the copy was either brought from the workspace or built by the command.
        return original == extension or read_text(original) == read_text(extension)

    def _install_hook(self, directories: list[str]) -> None:
        environment, leads = self.environment, self._leads
        os.mkdir(self._startup)
        stand_ins = {directory: self._add_launchers(directory) for directory in directories}
        if stand_ins and "PATH" in environment:
            entries = environment["PATH"].split(":")
            entries = [e for entry in entries for e in (*stand_ins.get(entry, ()), entry)]
            environment["PATH"] = ":".join(entries)
        if "/" in self.program and core.is_interpreter(basename(self.program)):
            path = os.path.normpath(join(leads.space.copy, self.program))
            self.program = self._launchers.get(path, self.program)
        settings = {
            "source": leads.space.source,
            "copy": leads.space.copy,
            "moves": leads.moves,
            "products": leads.products,
            "metadata": [leads.metadata] if isdir(leads.metadata) else [],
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
        real = os.path.normpath(join(self._leads.space.copy, directory))
        prefix, home = dirname(real), realpath(real)
        configuration = read_text(prefix + "/pyvenv.cfg")
        names = [name for name in names_in(real) if configuration or core.is_runner(name)]
        names = [name for name in names if os.access(f"{real}/{name}", os.X_OK)]
        if not names:
            return []
        root = f"{self._leads.scratch}/python{len(self._launchers)}"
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
    space: core.Spaces,
    scratch: str,
    arguments: Sequence[str] = (),
) -> Redirection:
    """Leads a command from the source into the copy, writing only under `scratch`.

    `arguments` are never changed. They may name a virtualenv (`sh -c /venv/bin/pytest`), or
    send Python to the source (`pytest /source/tests`), which is then watched for.
    """
    source, copy = space.source, space.copy
    leads = Leads(space, scratch)
    result = Redirection(environment, _lead_program(program, space), leads)
    names = _dropped_git(environment, source)
    for name in names:
        del result.environment[name]
    if result.program != program:
        names.append("program")
    for name in environment.keys() & core.SEARCH_PATHS:
        entries = [e for entry in environment[name].split(":") for e in _lead_entry(entry, space)]
        entries = [e for entry in entries for e in lead_linked_entry(name, entry, space, scratch)]
        if (value := ":".join(entries)) != environment[name]:
            result.environment[name] = value
            names.append(name)

    directories = program_directories(result.environment, result.program, arguments, space)
    sites = {directory: sites_of(join(copy, directory), environment) for directory in directories}
    every = sorted({site for found in sites.values() for site in found})
    leading = set(filter(leads.add_site, every))
    if leading:
        names.append("editable-install")
    search = filter(isabs, environment.get("PYTHONPATH", "").split(":"))
    named = filter(isabs, arguments if core.is_runner(basename(program)) else ())
    watched = any(space.records(realpath(word), isdir(word)) for word in named)
    if any([*map(leads.add, search), leading, watched]):
        result._install_hook([name for name, found in sites.items() if leading & found])
    result.names = tuple(sorted(names))
    return result


def _lead_program(program: str, space: core.Spaces) -> str:
    if isabs(program):
        for path in (join(realpath(dirname(program)), basename(program)), realpath(program)):
            if space.records(path, False):
                return space.twin(path)
    return program


def _lead_entry(entry: str, space: core.Spaces) -> list[str]:
    if not isabs(entry) or not space.holds(path := realpath(entry)):
        return [entry]
    if space.records(path, not isfile(path)):
        return [space.twin(path)]
    # Where an ignored directory was brought along, its links resolve inside the copy.
    return [space.twin(path), entry] if isdir(space.twin(path)) else [entry]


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
