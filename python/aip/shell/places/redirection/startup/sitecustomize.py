"""Runs as each Python of an evaluated command starts, and leads its imports into the copy.

It is copied beside its settings and never imported by AIP. It has to run on CPython 3.8, and to
import only what costs nothing at that point.
"""

from __future__ import annotations

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

_HERE = os.path.dirname(__file__)
# Bound now, since the tests that run later may replace them with mocks.
_open, _write, _close, _realpath = os.open, os.write, os.close, os.path.realpath


class Hook:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.source: str = settings["source"] + "/"
        self.copy: str = settings["copy"] + "/"
        self.moves: dict[str, list[str]] = settings["moves"]
        self.products: dict[str, dict[str, str]] = settings["products"]
        self.launchers: dict[str, str] = settings["launchers"]
        self.seen: set[str] = set()

    def redirect(self, path: str) -> list[str]:
        """What takes the place of one entry of a search path."""
        if not os.path.isabs(path):
            return [path]
        real = _realpath(path)
        if real in self.moves:
            return self.moves[real]
        # This Python was not among those found beforehand, so the ignore rules were not asked.
        own = (_realpath(sys.prefix) + "/lib", _realpath(sys.base_prefix) + "/lib")
        if (real + "/").startswith(self.source) and not real.startswith(own):
            twin = self.copy + real[len(self.source) :]
            if os.path.exists(twin) or os.path.exists(twin + ".py"):
                return [twin.rstrip("/")]
        return [path]

    def redirect_all(self, entries: Sequence[str]) -> list[str]:
        return [each for entry in entries for each in self.redirect(entry)]

    def redirect_imports(self) -> None:
        # A stand-in virtualenv lists site-packages twice, which would double every entry point.
        sys.path[:] = dict.fromkeys(self.redirect_all(sys.path))
        for name, module in list(sys.modules.items()):
            members = getattr(module, "__dict__", {})
            if name.startswith("__editable__") and "MAPPING" in members:
                for package, path in module.MAPPING.items():
                    module.MAPPING[package] = self.redirect(path)[0]
                for portions in members.get("NAMESPACES", {}).values():
                    portions[:] = self.redirect_all(portions)
            elif name == "editables.redirector":
                mapping = module.RedirectingFinder._redirections
                for package, path in list(mapping.items()):
                    mapping[package] = self.redirect(path)[0]
                    if not os.path.exists(mapping[package]):
                        del mapping[package]
            elif members.get("__file__"):
                self.note(members["__file__"])
            elif "__path__" in members:
                # A namespace package that a `-nspkg.pth` file has made.
                module.__path__ = self.redirect_all(module.__path__)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        """As the last finder, supply the ignored build products that the copy lacks."""
        from importlib.machinery import PathFinder

        for entry in sys.path if path is None else path:
            if not isinstance(entry, str):
                continue
            home = self.products.get(_realpath(entry), {}).get(name.rpartition(".")[2])
            spec = PathFinder.find_spec(name, [home]) if home else None
            if spec is not None:
                if spec.loader is not None:
                    # Its bytecode would be written into the workspace.
                    vars(spec.loader)["set_data"] = lambda *args, **options: None
                else:
                    # Left alone, a namespace's path would be worked out again from its parent's.
                    spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                return spec
        return None

    def invalidate_caches(self) -> None:
        pass

    def note(self, path: str) -> None:
        """Report a loaded file at once, as the process may never exit in an orderly way."""
        if path in self.seen or path.startswith("<") or "\0" in path:
            return
        self.seen.add(path)
        real = _realpath(path)
        if real.endswith((".so", ".dylib")) or real.startswith(self.source):
            log = _open(_HERE + "/loaded", os.O_WRONLY | os.O_APPEND)
            try:
                _write(log, os.fsencode(real) + b"\0")
            finally:
                _close(log)

    def watch_loads(self) -> None:
        note = self.note
        watched = frozenset(("exec", "import", "ctypes.dlopen"))

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event not in watched:
                return
            if event == "exec":
                path = getattr(args[0], "co_filename", None)
            else:
                # An import event names a file only when that is an extension.
                path = args[1] if event == "import" else args[0]
            if isinstance(path, (str, bytes, os.PathLike)):
                note(os.fsdecode(path))

        sys.addaudithook(audit)

    def redirect_children(self) -> None:
        """Start `sys.executable` and its scripts by their launchers, whatever their environment."""
        import _posixsubprocess

        fork_exec: Any = _posixsubprocess.fork_exec
        posix_spawn = os.posix_spawn

        def redirected_fork_exec(argv: Any, programs: Any, *rest: Any) -> Any:
            launcher = len(programs) == 1 and self.launchers.get(os.fsdecode(programs[0]))
            if launcher:
                argv, programs = [launcher, *argv[1:]], [os.fsencode(launcher)]
            return fork_exec(argv, programs, *rest)

        def redirected_posix_spawn(program: Any, argv: Any, *rest: Any, **options: Any) -> int:
            launcher = self.launchers.get(os.fsdecode(program))
            if launcher:
                program, argv = launcher, [launcher, *argv[1:]]
            return posix_spawn(program, argv, *rest, **options)

        vars(_posixsubprocess)["fork_exec"] = redirected_fork_exec
        vars(os)["posix_spawn"] = redirected_posix_spawn
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
            vars(sys.modules["subprocess"])["_fork_exec"] = redirected_fork_exec


def start() -> None:
    with open(_HERE + "/settings", "rb") as file:
        settings = marshal.load(file)
    # The trace is for Pythons that miss this hook. The rest get their usual caches back.
    if sys.pycache_prefix == settings["trace"]:
        sys.pycache_prefix = settings["pycache_prefix"]
    if settings["dont_write_bytecode"]:
        sys.dont_write_bytecode = True
    sys.path[:] = [entry for entry in sys.path if entry != _HERE] + settings["metadata"]
    hook = Hook(settings)
    hook.redirect_imports()
    if hook.products:
        sys.meta_path.append(hook)
    if hook.launchers:
        hook.redirect_children()
    hook.watch_loads()

    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    start()
