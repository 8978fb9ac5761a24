"""Which adapter reads which file."""

import re
from collections.abc import Callable, Collection
from importlib import import_module
from typing import NamedTuple

from aip.core.reports.report import Listing

SEPARATOR = b"\0aip\0"
"""Stands between the parts of what an adapter reads, if there are several."""


class Adapter(NamedTuple):
    """`path` finds its files. Each is read together with the `companions` beside it, in whose
    names `\\1` stands for the first group of that match."""

    path: str
    reader: str
    companions: tuple[str, ...] = ()

    @property
    def read(self) -> Callable[[bytes], Listing]:
        """Raises `ValueError` with the cause. It is loaded only now, which keeps start-up quick."""
        module, _, function = self.reader.partition(".")
        found: Callable[[bytes], Listing] = vars(import_module(f"{__package__}.{module}"))[function]
        return found


JUNIT = Adapter(
    r"/(surefire-reports|failsafe-reports|test-results/.+)/TEST-[^/]*\.xml$"
    r"|/nextest/[^/]+/[^/]+\.xml$",
    "junit.read",
)
"""As Maven, Gradle and nextest leave it."""

_HOOKS = Adapter(r"\.cases$", "hooks.read")

SPOOLED = (
    _HOOKS,
    Adapter(r"\.go$", "go.read"),
    Adapter(r"(\w+)\.cargo$", "cargo.read", (r"\1.errors", r"\1.ending")),
)
"""For what AIP's hooks write."""

_MESON = Adapter(r"/meson-logs/[^/]+\.junit\.xml$", "junit.read_meson")

LEFT_BEHIND = (
    JUNIT,
    _MESON,
    Adapter(
        r"/Testing/Temporary/LastTest(_[\d-]+|)\.log$",
        "ctest.read",
        (r"LastTestsFailed\1.log", r"LastTestsDisabled\1.log"),
    ),
)

_NO_REPORTS_BELOW = re.compile(
    r"\.(git|aip|tox|nox|venv)|node_modules|site-packages|__pycache__|CMakeFiles|classes"
    r"|deps|incremental|\.fingerprint"
)

_GOING_ON = {"--no-fail-fast", "-fae", "--fail-at-end", "--continue"}
_STOPPING = {"--stop-on-failure", "--maxfail", "-failfast"}


def for_named(path: str) -> Adapter:
    """For a JUnit file that the user has named."""
    known = (each for each in (JUNIT, _MESON) if re.search(each.path, path))
    return next(known, Adapter("", JUNIT.reader))


def stops_at_failure(adapter: Adapter, words: Collection[str]) -> bool:
    """For runners whose reports do not tell. `words` are the command's."""
    is_default = adapter is JUNIT and _GOING_ON.isdisjoint(words)
    return is_default or (adapter is not _HOOKS and not _STOPPING.isdisjoint(words))


def holds_no_reports(directory: str) -> bool:
    return bool(_NO_REPORTS_BELOW.fullmatch(directory.rpartition("/")[2]))
