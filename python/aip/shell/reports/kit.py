"""Puts the hooks where a command's test runners will load them."""

import glob
import os
import re
import shutil
import sys
from binascii import crc32
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import filterfalse

import msgspec
from msgspec.structs import replace

from aip.core import limits, paths
from aip.core.judge import watching
from aip.core.judge.test_paths import is_test_path
from aip.shell.places.place import Place, Route
from aip.shell.places.redirection.search_paths import read_text, write_text
from aip.shell.run.warden import find_program

_HOOKS = os.path.dirname(__file__) + "/hooks"
_LARGEST_WATCHED = 64 << 20
_TEED = ("go", "cargo")
_LOADING = {
    b"PYTHONPATH": ("python", "python3", "pytest", "coverage", "tox", "uv", "poetry"),
    b"NODE_OPTIONS": ("node",),
    b"node-options": ("node",),
}
"""A script that sets such a variable drops the hooks. Shims for these programs put them back."""
_SCRIPTS = ("Makefile", "GNUmakefile", "makefile", "justfile", "package.json", ".npmrc")
_DEFAULTING = r"""NAME *\?=|\$\{NAME:?[-=]|(ifn?def |ifn?eq.*|-[zn] "?\$\{?)NAME"""
_PTH = (
    "import os, sys; os.path.isdir({0}) and sys.version_info >= (3, 7) and "
    "(sys.path.append({0}), __import__('aip_python').install(), sys.path.remove({0}))\n"
)


class Kit:
    """It lives in the empty directory `home`. The hooks write to `spool`."""

    def __init__(self, place: Place, home: str) -> None:
        self._place, self._home, self.spool = place, home, f"{home}/spool"
        self._changed = [*place.watched, *place.edited_data]
        os.mkdir(self.spool)
        for name in ("sitecustomize.py", "aip_python.py", "aip_node.cjs"):
            shutil.copyfile(f"{_HOOKS}/{name}", f"{home}/{name}")

    def watch_modules(self) -> None:
        """Python's hook finds out whether an installed copy stood in for any changed file."""
        store, tree, watched = self._place.store, self._place.record.tree, []
        for path in filterfalse(is_test_path, self._changed):
            module = watching.module_of(store.forest, tree, path)
            name = module and watching.installed_as(store.forest, tree, module)
            if name and (entry := store.forest.find(tree, path)) and entry.size <= _LARGEST_WATCHED:
                watched.append((path, module, name, crc32(store.read(entry.id))))
        with open(f"{self._home}/watched", "wb") as file:
            file.write(msgspec.json.encode(watched))

    def passed_over(self) -> set[str]:
        return set(read_text(f"{self._home}/passed-over").split("\0")).intersection(self._changed)

    def enter_virtualenvs(self, stack: ExitStack) -> None:
        """There the hook loads whatever becomes of PYTHONPATH. Only a private one is written."""
        for virtualenv in self._place.stage.belongings.virtualenvs:
            for site in glob.glob(glob.escape(virtualenv) + "/lib/python*/site-packages"):
                with suppress(OSError):
                    if path := self._place.private_twin(f"{site}/aip-reports.pth"):
                        write_text(path, _PTH.format(ascii(self._home)))
                        stack.callback(_remove, path)

    def ask_to_keep_going(self) -> None:
        """The hooks of pytest and Cargo look for this."""
        write_text(f"{self._home}/keep-going", "")

    def equip(self, route: Route) -> Route:
        home, given, (program, *arguments) = self._home, route.environment, route.argv
        search, name = given.get("PATH", os.defpath), os.path.basename(program)
        preload = f'--require "{home}/aip_node.cjs"'
        environment = {
            **given,
            "AIP_REPORTS": self.spool,
            "PYTHONPATH": ":".join(filter(None, [home, given.get("PYTHONPATH")])),
            "NODE_OPTIONS": f"{given.get('NODE_OPTIONS', '')} {preload}".strip(),
        }
        scripts = self._scripts()
        # A script's default for one of these must still count.
        for variable in {"PYTHONPATH", "NODE_OPTIONS"}.difference(given):
            pattern = _DEFAULTING.replace("NAME", variable).encode()
            if variable.encode() in scripts and re.search(pattern, scripts):
                del environment[variable]
        at_risk = [name for key, names in _LOADING.items() if key in scripts for name in names]
        start = os.path.join(self._place.root, self._place.stage.cwd)
        real = {each: find_program(each, search, start) for each in [*_TEED, *at_risk]}
        if name in _TEED and os.path.isabs(program) and os.access(program, os.X_OK):
            real[name] = environment["AIP_RUNNER"] = program
            program = f"{home}/bin/{name}"
        shims = {f"{home}/bin/{each}": path for each, path in real.items() if path}
        if shims:
            self._add_shims(list(shims))
            environment["PATH"] = f"{home}/bin:{search}"

        def original(executable: str) -> str:
            return route.original(shims.get(executable, executable))

        return replace(
            route,
            argv=[program, *arguments],
            environment=environment,
            original=original,
        )

    def _scripts(self) -> bytes:
        """The command, and the files that it most likely takes more commands from."""
        place, stage = self._place, self._place.stage
        named = [word for word in stage.words if re.search(r"\.(sh|bash|mk)$|^\./|scripts?/", word)]
        scripts = {os.path.normpath(paths.join(stage.cwd, each)) for each in [*_SCRIPTS, *named]}
        entries = [place.store.forest.find(place.record.tree, path) for path in scripts]
        small = [e.id for e in entries if e and e.kind != "dir" and e.size < limits.CONFIG_BYTES]
        return b"\n".join([os.fsencode(" ".join(stage.words)), *place.store.read_many(small)])

    def _add_shims(self, shims: Sequence[str]) -> None:
        home = self._home
        os.mkdir(f"{home}/bin")
        os.symlink(os.path.realpath(sys.executable), f"{home}/python")
        shutil.copyfile(f"{_HOOKS}/aip_tee.py", f"{home}/aip_tee.py")
        os.chmod(shutil.copyfile(f"{_HOOKS}/shim.sh", f"{home}/shim"), 0o700)
        for shim in shims:
            os.symlink("../shim", shim)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
