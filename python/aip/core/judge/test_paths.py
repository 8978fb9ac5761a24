"""Which paths are tests, their data, or a runner's own configuration."""

import re
from collections.abc import Sequence

from aip.core.rules.path_patterns import Patterns
from aip.core.run.languages import language_of

# These start with a slash, as a path is made to, and so are tried only where a name starts.
_TESTS = re.compile(
    r"/((\w+[_-])?([Tt]ests?|__tests__|__snapshots__|test[_-]?(data|suite|cases)|unittests?)/"
    r"|test[_-]?(support|helpers?)/"
    r"|(fixtures|__fixtures__|e2e|cypress|\w+\.Tests?|src/\w+Test|src/testFixtures)/"
    r"|(?<=^/)(testing|specs?|t)/|specs?/.*\.(rb|[jt]sx?)$"
    r"|(?=[^/]*+$)(test[_-].*|tests?\.\w+|runtests?\.\w+|.*[_.-](test|tests|unittest)\.\w+"
    r"|.*\.(spec|approved|verified|golden|expected)\.\w+|.*_spec\.(rb|lua|[jt]s)"
    r"|.*\.(bats|feature|snap|golden|expected|ambr)"
    r"|\w+(Test|Tests|IT|Spec)\.(java|kt|scala|groovy|cs|swift|php))$)",
    re.DOTALL,
)
_TEST_DATA = re.compile(r"/((expected|golden|snapshot)s?([_.-][^/]*$|/)|[^/]*[_-]expected\.\w+$)")
_RUNNER_SETTINGS = re.compile(
    r"/((conftest\.py|(site|user)customize\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py"
    r"|(jest|vitest|karma|playwright|ava)\.(config|conf|setup|workspace)\.\w+|setupTests\.\w+"
    r"|\.mocharc\.\w+|\.rspec|phpunit\.xml(\.dist)?|testng\.xml|junit-platform\.properties"
    r"|nextest\.toml|CTest(Custom|Config)\.cmake(\.in)?)$"
    # At the top, these take the runner's own place under `python -m`.
    r"|__mocks__/|(?<=^/)(pytest|unittest)(\.py$|/))"
)


def is_runner_setting(path: str) -> bool:
    """Whether it can change how tests run, and is none itself."""
    return bool(_RUNNER_SETTINGS.search("/" + path))


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".rst", ".adoc"))


def may_be_sample(path: str) -> bool:
    """Whether it lies among the tests and is none, so that it may be invalid on purpose."""
    name = path.rpartition("/")[2]
    return is_test_path(path) and not (is_test_path(name) or TestPaths().may_be_offered(path))


def is_test_path(path: str) -> bool:
    """By the languages' conventions."""
    is_data = bool(_TEST_DATA.search("/" + path)) and not language_of(path)
    return is_data or bool(_TESTS.search("/" + path)) or is_runner_setting(path)


class TestPaths:
    """The conventions, with a project's own `patterns`. One that starts with `!` excepts paths.
    Raises `MalformedPattern`."""

    __test__ = False

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        numbered = list(enumerate(patterns))
        self._more = Patterns({n: each for n, each in numbered if not each.startswith("!")})
        self._fewer = Patterns({n: each[1:] for n, each in numbered if each.startswith("!")})
        self._has_patterns = bool(patterns)

    def __call__(self, path: str) -> bool:
        if not self._has_patterns:
            return is_test_path(path)
        return (is_test_path(path) or self._more.covers(path)) and not self._fewer.covers(path)

    def excepts(self, path: str) -> bool:
        return self._has_patterns and self._fewer.covers(path)

    def may_be_offered(self, path: str) -> bool:
        """Whether it is a module of a Python library that only looks like a test by its name."""
        in_library = re.fullmatch(r"(.*/)?src/\w+/(?!(.*/)?tests/).*\.py", path)
        is_named = self._has_patterns and self._more.covers(path)
        return bool(in_library) and self(path) and not (is_named or is_runner_setting(path))
