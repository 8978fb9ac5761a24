"""Keeps the environment of a command in a copy from leading back to the source workspace."""

import marshal
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from os.path import basename, dirname, isabs, isdir, isfile, join, lexists, realpath

from aip.core import paths
from aip.core import redirect as core

_BARE_LEVELS = 4
"""How many nested directories without a module are searched for a namespace package."""


class Redirection:
    """The `environment` and `program` to run with, and the `names` of what was changed."""

    def __init__(self, environment: Mapping[str, str], program: str, leads: "_Leads") -> None:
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
        loaded = set(_read(self._startup + "/loaded").split("\0"))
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
        return original == extension or _read(original) == _read(extension)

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
            _write(self._startup + "/sitecustomize.py", hook.read())
        _write(self._startup + "/loaded", "")
        inherited = environment.get("PYTHONPATH")
        environment["PYTHONPATH"] = f"{self._startup}:{inherited}" if inherited else self._startup
        environment["PYTHONPYCACHEPREFIX"] = self._trace

    def _add_launchers(self, directory: str) -> list[str]:
        """Stand-ins for the programs in `directory`, which reach the hook without PYTHONPATH."""
        real = os.path.normpath(join(self._leads.space.copy, directory))
        prefix, home = dirname(real), realpath(real)
        configuration = _read(prefix + "/pyvenv.cfg")
        names = [name for name in _names(real) if configuration or core.is_runner(name)]
        names = [name for name in names if os.access(f"{real}/{name}", os.X_OK)]
        if not names:
            return []
        root = f"{self._leads.scratch}/python{len(self._launchers)}"
        _write(root + "/launch", core.launcher_script(real, self._startup), 0o700)
        base = f"home = {home}\ninclude-system-site-packages = true\n"
        _write(root + "/pyvenv.cfg", configuration or base)
        entrance = core.entrance_pth(real, self._startup, prefix if configuration else None)
        versions = list(filter(core.is_interpreter, _names(prefix + "/lib")))
        for version in versions:
            _write(f"{root}/lib/{version}/site-packages/aip.pth", entrance)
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


class _Leads:
    """The ways from Python's import system into the source, and where each should go instead."""

    def __init__(self, space: core.Workspace, scratch: str) -> None:
        self.space = space
        self.scratch = scratch
        self.metadata = scratch + "/metadata"
        self.moves: dict[str, list[str]] = {}
        self.products: dict[str, dict[str, str]] = {}
        """By directory of the copy: the ignored modules it lacks, and the directory of each."""
        self.extensions: set[str] = set()

    def add_site(self, site: str) -> bool:
        """Follow the editable installs in a `site-packages`. Does any lead to the source?"""
        targets, built, links = [], set(), False
        for entry in _entries(site):
            if entry.name.endswith(".pth"):
                entries, finders = core.read_pth(_read(entry.path))
                targets += [join(site, path) for path in entries]
                for finder in finders:
                    targets += core.quoted_paths(_read(f"{site}/{finder}.py"))
            elif entry.name.endswith(".dist-info"):
                project = core.editable_project(_read(entry.path + "/direct_url.json"))
                if project and self.space.holds(realpath(project)):
                    rows = _read(entry.path + "/RECORD").splitlines()
                    files = (join(site, row.rsplit(",", 2)[0]) for row in rows)
                    built |= {realpath(file) for file in files if file.endswith(core.EXTENSIONS)}
            elif entry.is_symlink():
                links = links or self.space.records(realpath(entry.path), entry.is_dir())
        self.extensions |= built
        if links:
            self.moves[site] = [self._relink_all(site, descend=False), site]
        return any([*map(self.add, targets), built, links])

    def add(self, target: str) -> bool:
        """Follow one search path entry or mapped module. Does it lead to the source?"""
        space, path = self.space, realpath(target)
        if path in self.moves:
            return True
        if not space.holds(path):
            # A workspace that is itself a package can only be watched.
            return path == dirname(space.source) and isfile(space.source + "/__init__.py")
        if basename(path).startswith("__editable__."):
            self.moves[path] = [self._relink_all(path, descend=True)]
            return True
        files = [path]
        if not lexists(path):
            # Setuptools maps a single module by its path without the suffix.
            files = [file for file in _children(dirname(path)) if file.startswith(path + ".")]
        if not any(space.records(file, not isfile(file)) for file in files or [path]):
            inside = [] if core.is_installed(path) else [*files, *_files(path)]
            built = {file for file in inside if file.endswith(core.EXTENSIONS)}
            self.extensions |= built
            return bool(built)
        self.moves[path] = [space.twin(path)]
        self._find_products(path.removesuffix("/__init__.py"))
        return True

    def _find_products(self, directory: str, bare: int = 0) -> None:
        space, twin = self.space, self.space.twin(directory)
        entries, present = _entries(directory), set(_names(twin))
        bare = 0 if any(core.is_module(entry.name) for entry in entries) else bare + 1
        for entry in entries:
            is_package = entry.name.isidentifier() and entry.is_dir(follow_symlinks=False)
            if entry.name == "__pycache__":
                continue
            if entry.name in present:
                if is_package and bare < _BARE_LEVELS and space.records(entry.path, True):
                    self._find_products(entry.path, bare)
            elif entry.name.endswith(".egg-info") and not space.records(entry.path, True):
                _link(entry.path, f"{self.metadata}/{entry.name}")
            elif (is_package or core.is_module(entry.name)) and self._is_product(entry.path):
                self._add_product(entry.path, twin)

    def _is_product(self, path: str) -> bool:
        if not self.space.records(path, isdir(path)):
            return True
        # A state has no empty directories, so it lacks one that holds only ignored files.
        modules = (file for file in _files(path) if core.is_module(basename(file)))
        return {self.space.records(file, False) for file in modules} == {False}

    def _add_product(self, path: str, twin: str) -> None:
        self.products.setdefault(twin, {})[core.stem(path)] = dirname(path)
        if path.endswith(core.EXTENSIONS):
            self.extensions.add(path)

    def _relink_all(self, tree: str, *, descend: bool) -> str:
        destination = f"{self.scratch}/links{len(self.moves)}"
        for entry in _entries(tree):
            if descend or entry.is_symlink():
                self._relink(entry.path, f"{destination}/{entry.name}")
        return destination

    def _relink(self, path: str, destination: str) -> None:
        """Rebuild a tree of links by whole packages, so that a state's new modules are in it."""
        children = [] if os.path.islink(path) else _children(path)
        target = realpath(path)
        if link := next((c for c in children if c.endswith(".py") and os.path.islink(c)), None):
            target = dirname(realpath(link))
            for child in children:
                if core.is_module(basename(child)) and not os.path.islink(child):
                    self._add_product(child, self.space.twin(target))
        elif children:
            for child in children:
                self._relink(child, f"{destination}/{basename(child)}")
            return
        if self.space.records(target, isdir(target)):
            self._find_products(target)
            target = self.space.twin(target)
        _link(target, destination)


def redirect(
    environment: Mapping[str, str],
    program: str,
    *,
    source: str,
    copy: str,
    scratch: str,
    is_ignored: Callable[[str, bool], bool],
    arguments: Sequence[str] = (),
) -> Redirection:
    """Lead a command from `source` into `copy`, writing only under `scratch`.

    `arguments` are never changed. They may name a virtualenv (`sh -c /venv/bin/pytest`), or
    send Python to the source (`pytest /source/tests`), which is then watched for.
    """
    space = core.Workspace(source, copy, is_ignored)
    leads = _Leads(space, scratch)
    result = Redirection(environment, _lead_program(program, space), leads)
    names = _dropped_git(environment, source)
    for name in names:
        del result.environment[name]
    if result.program != program:
        names.append("program")
    for name in environment.keys() & core.SEARCH_PATHS:
        entries = [e for entry in environment[name].split(":") for e in _lead_entry(entry, space)]
        if (value := ":".join(entries)) != environment[name]:
            result.environment[name] = value
            names.append(name)

    directories = _program_directories(result.environment, result.program, arguments, space)
    sites = {directory: _sites(join(copy, directory), environment) for directory in directories}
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


def _lead_program(program: str, space: core.Workspace) -> str:
    if isabs(program):
        for path in (join(realpath(dirname(program)), basename(program)), realpath(program)):
            if space.records(path, False):
                return space.twin(path)
    return program


def _lead_entry(entry: str, space: core.Workspace) -> list[str]:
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
    git = join(dirname(git), _read(git).removeprefix("gitdir:").strip() or git)
    common = join(git, _read(git + "/commondir").strip())
    resolved = {
        name: [realpath(join(source, part)) for part in [value, *value.split(":")] if part]
        for name, value in values.items()
    }
    return core.dropped_git(environment, resolved, source, [realpath(git), realpath(common)])


def _program_directories(
    environment: Mapping[str, str], program: str, arguments: Sequence[str], space: core.Workspace
) -> list[str]:
    """Every `bin` directory from which the command is likely to start a Python."""
    directories = [entry for entry in environment.get("PATH", os.defpath).split(":") if entry]
    places = [program] if "/" in program else [f"{entry}/{program}" for entry in directories]
    programs = core.named_programs(" ".join(arguments))
    if path := next(filter(isfile, (join(space.copy, place) for place in places)), None):
        programs += [path, realpath(path), *core.named_programs(_read(path, 512))]
    prefixes = [entry.path for entry in _entries(space.source) if entry.is_dir()]
    for home in core.managed_homes(environment.get("HOME", ""), _names(space.source)):
        prefixes += _children(home)
    prefixes += [
        join(space.source, environment[name])
        for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
        if name in environment
    ]
    directories += map(dirname, programs)
    directories += [prefix + "/bin" for prefix in prefixes if isfile(prefix + "/pyvenv.cfg")]
    return list(dict.fromkeys(directories))


def _sites(directory: str, environment: Mapping[str, str]) -> set[str]:
    """The `site-packages` directories that programs in `directory` may import from."""
    directory = os.path.normpath(directory)
    prefixes = [dirname(directory)]
    if configuration := _read(prefixes[0] + "/pyvenv.cfg"):
        prefixes += core.shared_prefix(configuration)
    elif not any(lexists(f"{directory}/{name}") for name in ("python3", "python", "pytest")):
        return set()
    if not configuration or len(prefixes) > 1:
        home = environment.get("HOME") or os.path.expanduser("~")
        prefixes += [dirname(realpath(prefixes[-1] + "/bin"))]
        # Debian's Python keeps what pip installs under /usr/local.
        prefixes += [prefixes[-1] + "/local", environment.get("PYTHONUSERBASE") or home + "/.local"]
        for parent in (*core.shim_homes(directory), home + "/Library/Python"):
            prefixes += _children(parent)
    sites = (
        f"{prefix}/lib/{version}/{name}"
        for prefix in set(prefixes)
        for version in filter(core.is_interpreter, _names(prefix + "/lib"))
        for name in ("site-packages", "dist-packages")
    )
    return set(map(realpath, filter(isdir, sites)))


# Search paths are full of places that are missing or unreadable, and Python passes over those too.
def _entries(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except OSError:
        return []


def _names(directory: str) -> list[str]:
    return [entry.name for entry in _entries(directory)]


def _children(directory: str) -> list[str]:
    return sorted(entry.path for entry in _entries(directory))


def _files(directory: str) -> Iterator[str]:
    return (f"{parent}/{name}" for parent, _, names in os.walk(directory) for name in names)


def _read(path: str, size: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(size))
    except OSError:
        return ""


def _write(path: str, text: str, mode: int = 0o600) -> None:
    os.makedirs(dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(os.fsencode(text))


def _link(target: str, path: str) -> None:
    os.makedirs(dirname(path), exist_ok=True)
    if not lexists(path):
        os.symlink(target, path)
