"""Writes down each test of pytest and unittest, in the lines that `core/reports/hooks.py` reads.

It is copied for the project's Python, from 3.7 on, and imports nothing more until a runner starts.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_SWITCH = "AIP_REPORTS"
_open = open
"""Bound now, since tests may replace it with a mock."""
_MESSAGE_CHARS = 2000
"""More than is stored, so that a secret across that cut is still redacted."""
_IN_WORKER = """
import atexit, pathlib
names = dict(__file__={0!r})
exec(pathlib.Path({0!r}).read_bytes(), names)
atexit.register(names["_note_installed_copies"])
"""


class _Spool:
    """While one is open, the environment is the command's own again. So the runners that tests
    start, which may be meant to fail, report nothing."""

    def __init__(self) -> None:
        import json

        self._taken = {name: os.environ.pop(name, "") for name in (_SWITCH, "PYTHONPATH")}
        own = [entry for entry in self._taken["PYTHONPATH"].split(":") if entry != _HERE]
        if any(own):
            os.environ["PYTHONPATH"] = ":".join(own)
        # Tests may replace `open` and the like with mocks, or fork.
        self._file = open(f"{self._taken[_SWITCH]}/{os.urandom(8).hex()}.cases", "ab", 0)  # noqa: SIM115
        self._encode, self._getpid, self._pid = json.JSONEncoder().encode, os.getpid, os.getpid()

    def write(self, key: object, name: str, status: str, message: str = "") -> None:
        if self._getpid() == self._pid and not self._file.closed:
            texts = [
                text.encode(errors="replace").decode() for text in (name, message[:_MESSAGE_CHARS])
            ]
            line = self._encode([key, texts[0], status, texts[1]])
            try:  # noqa: SIM105
                self._file.write(line.encode() + b"\n")
            except OSError:
                pass

    def close(self) -> None:
        try:
            self._file.close()
            _note_installed_copies()
        except OSError:
            pass
        os.environ.update({name: value for name, value in self._taken.items() if value})


def _note_installed_copies() -> None:
    """Lists the watched files in whose place this runner has loaded another version."""
    import json
    from binascii import crc32

    with _open(f"{_HERE}/watched", "rb") as file:
        watched = json.loads(file.read())
    loaded = list(_loaded_files()) if watched else []
    installed = {path.rpartition("-packages")[2]: path for path in loaded if "-packages/" in path}
    own = set(loaded).difference(installed.values())
    for path, module, name, checksum in watched:
        endings = (each for each in installed if each.endswith(f"/{name}"))
        ending = next(filter(f"/{module}".endswith, endings), None)
        if not ending or any(each.endswith(f"/{module}") for each in own):
            continue
        twin = f"{os.path.dirname(installed[ending])}/{path[module.rfind('/') + 1 :]}"
        if os.path.isfile(twin):
            with _open(twin, "rb") as copy, _open(f"{_HERE}/passed-over", "ab") as log:
                if crc32(copy.read()) != checksum:
                    log.write(os.fsencode(path) + b"\0")


def _loaded_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        if issubclass(type(module), type(sys)):
            # A lazy module would load at an ordinary look at its attributes.
            path = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(path, str):
                yield path


def _spool() -> _Spool | None:
    return _Spool() if os.access(os.environ.get(_SWITCH, ""), os.W_OK) else None


class _PytestPlugin:
    def __init__(self, spool: _Spool, root: str) -> None:
        self._spool, self._root = spool, root
        self._statuses: dict[str, str] = {}
        self._retried: set[str] = set()
        self._modules: set[str] = set()
        self._raised = False

    def _note(self, node: str, status: str, report: Any = None) -> None:
        self._statuses[node] = status
        cause = report.longrepr if report and report.failed else ""
        message = str(getattr(getattr(cause, "reprcrash", None), "message", cause))
        # As in pytest's own JUnit reports.
        address, bracket, parameters = node.partition("[")
        path, *inner = address.split("::")
        module = (path[:-3] if path.endswith(".py") else path).replace("/", ".")
        name = "::".join([".".join([module, *inner[:-1]]), *inner[-1:]]) + bracket + parameters
        self._spool.write(node, f"{self._root}/{name}", status, message)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._note(report.nodeid, "unloaded" if report.failed else "skipped", report)
        elif report.nodeid.endswith(".py"):
            self._modules.add(report.nodeid)

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            self._note(item.nodeid, "unrun")
        for module in self._modules.difference(node.partition("::")[0] for node in self._statuses):
            self._note(module, "empty")

    def pytest_runtest_call(self) -> None:
        self._raised = False

    def pytest_runtest_makereport(self, call: Any) -> None:
        """What really happened, before any plugin has rewritten the outcome."""
        self._raised = call.when == "call" and call.excinfo is not None

    def pytest_runtest_logreport(self, report: Any) -> None:
        node, raised, self._raised = report.nodeid, self._raised, False
        is_part = "subtest" in type(report).__name__.lower()
        if report.outcome == "rerun":
            self._retried.add(node)
            self._note(node, "unrun")
        elif report.failed or (report.passed and raised and not hasattr(report, "wasxfail")):
            self._note(node, "failed", report)
        elif is_part or self._statuses.get(node) == "failed":
            return
        elif report.skipped:
            self._note(node, "skipped")
        elif report.passed and report.when == "call":
            self._note(node, "retried" if node in self._retried else "passed")

    def pytest_sessionfinish(self, session: Any) -> None:
        if not (session.shouldstop or session.shouldfail or "unrun" in self._statuses.values()):
            self._spool.write("", "", "complete")


class _XdistPlugin:
    """Its workers load the tests, and start without this hook."""

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen:
            gateway.remote_exec(_IN_WORKER.format(f"{_HERE}/aip_python.py")).waitclose()


def _hook_pytest(main: Any) -> None:
    wrap_session = main.wrap_session

    def reporting(config: Any, doit: Any) -> Any:
        options = vars(config.option)
        only_lists = any(map(options.get, ("collectonly", "setuponly", "setupplan")))
        spool = _spool() if doit.__name__ == "_main" and not only_lists else None
        if spool is None:
            return wrap_session(config, doit)
        if os.path.exists(f"{_HERE}/keep-going"):
            options.update(continue_on_collection_errors=True, maxfail=0)
        root = getattr(config, "rootpath", None) or config.rootdir
        config.pluginmanager.register(_PytestPlugin(spool, str(root)), "aip-report")
        if hasattr(config.hook, "pytest_xdist_newgateway"):
            config.pluginmanager.register(_XdistPlugin(), "aip-workers")
        try:
            return wrap_session(config, doit)
        finally:
            spool.close()

    main.wrap_session = reporting


def _cases(suite: Any) -> Iterator[Any]:
    for test in suite:
        if hasattr(test, "id"):
            yield test
        elif hasattr(test, "__iter__"):
            yield from _cases(test)


class _UnittestWatch:
    """Reads each test's outcome from the lists of the result, which every runner keeps."""

    _LISTS = (
        *(("skipped", "skipped"), ("expectedFailures", "skipped")),
        *(("unexpectedSuccesses", "failed"), ("failures", "failed"), ("errors", "failed")),
    )

    def __init__(self, spool: _Spool, suite: Any, result: Any) -> None:
        self._spool, self._result, self._stop = spool, result, result.stopTest
        self._read = {name: len(getattr(result, name, ())) for name, _ in self._LISTS}
        # Holding the tests keeps their IDs from being used again.
        self._tests = list(_cases(suite))
        for test in self._tests:
            self._note(test, "unrun")
        tested = {type(test).__module__ for test in self._tests}
        for name in [name for name in sys.modules if name.rpartition(".")[2].startswith("test")]:
            if name not in tested:
                spool.write(name, name, "empty")

    def _note(self, test: Any, status: str, message: object = "") -> None:
        name = test.id()
        if name.startswith("unittest.loader."):
            name, status = name.split(".", 3)[3], "unloaded" if status == "failed" else status
        elif type(test).__name__ == "_ErrorHolder":
            # A class or a module could not be set up, so its tests never start.
            owner = name.rpartition("(")[2].rstrip(")") + "."
            for each in self._tests:
                if each.id().startswith(owner):
                    self._note(each, status, message)
            return
        said = [line for line in str(message).splitlines()[1:] if not line.startswith(" ")]
        self._spool.write(id(test), name, status, "\n".join(said))

    def stop_test(self, test: Any) -> None:
        self._stop(test)
        self._note(test, "passed")
        self.catch_up()

    def catch_up(self) -> None:
        for name, status in self._LISTS:
            found = getattr(self._result, name, [])
            for each in found[self._read[name] :]:
                test, message = each if isinstance(each, tuple) else (each, "")
                is_part = type(test).__name__ == "_SubTest"
                if status == "failed" or not is_part:
                    self._note(test.test_case if is_part else test, status, message)
            self._read[name] = len(found)


def _hook_unittest(suite: Any) -> None:
    run = suite.TestSuite.run

    def reporting(self: Any, result: Any, *arguments: Any, **options: Any) -> Any:
        spool = _spool() if hasattr(result, "failures") and "stopTest" not in vars(result) else None
        if spool is None:
            return run(self, result, *arguments, **options)
        watch = _UnittestWatch(spool, self, result)
        result.stopTest = watch.stop_test
        try:
            returned = run(self, result, *arguments, **options)
            watch.catch_up()
            if not result.shouldStop:
                spool.write("", "", "complete")
            return returned
        finally:
            del result.stopTest
            spool.close()

    suite.TestSuite.run = reporting


def _hook_tox(_: Any) -> None:
    """It gives its commands an environment of their own, which would leave this hook out."""
    import subprocess

    popen: Any = subprocess.Popen
    start = popen.__init__

    def passing_on(self: Any, *arguments: Any, **options: Any) -> None:
        if options.get("env") is not None and _SWITCH in os.environ:
            search = ":".join(filter(None, [_HERE, options["env"].get("PYTHONPATH")]))
            options["env"] = {**options["env"], "PYTHONPATH": search, _SWITCH: os.environ[_SWITCH]}
        start(self, *arguments, **options)

    popen.__init__ = passing_on


class _AfterImport:
    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        hook = self._hooks.pop(name, None)
        if hook is None:
            return None
        from importlib.util import find_spec

        spec: Any = find_spec(name)
        self._hooks[name] = hook
        # Each file has a loader of its own, but one serves a whole archive.
        if spec is not None and hasattr(spec.loader, "path"):
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                del spec.loader.exec_module
                execute(module)
                hook(module)

            spec.loader.exec_module = execute_and_hook
        return spec


def install() -> None:
    if _SWITCH not in os.environ or any(isinstance(each, _AfterImport) for each in sys.meta_path):
        return
    hooks = {"_pytest.main": _hook_pytest, "unittest.suite": _hook_unittest, "tox": _hook_tox}
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))
