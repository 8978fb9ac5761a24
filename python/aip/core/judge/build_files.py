"""The files that say how a project is built and checked, and edits that could blunt a check."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from aip.core.diff import linediff

_MANIFEST = (
    r"pyproject\.toml|setup\.(py|cfg)|[\w-]*requirements[\w-]*\.(txt|in)|Pipfile|environment\.ya?ml"
    r"|package(-lock)?\.json|pnpm-lock\.yaml|[\w.]+\.lock|Cargo\.toml|go\.(mod|sum|work)|pom\.xml"
    r"|[\w.]*\.gradle(\.kts)?|Gemfile|composer\.json|vcpkg\.json|conanfile\.\w+"
)
_BUILD_FILE = (
    r"(GNUm|[Mm])akefile(\.\w+)?|[^/]*\.(mk|cmake|bzl|gradle|gradle\.kts|csproj)|\.?[Jj]ustfile"
    r"|Taskfile\.\w+|Rakefile|CMakeLists\.txt|CMakePresets\.json|meson\.(build|options)"
    r"|configure(\.ac)?|BUILD(\.bazel)?|\.bazelrc|Cargo\.toml|\.cargo/config(\.toml)?"
    r"|go\.(mod|work)"
    r"|package\.json|\.npmrc|\.babelrc|(babel|vite)\.config\.\w+|pyproject\.toml|setup\.(py|cfg)"
    r"|hatch\.toml|pom\.xml|\.mvn/.*|mvnw|gradlew|gradle\.properties"
    r"|(run|check|ci|verify|validate|build|lint)([_-][\w-]*)?\.(sh|bash)"
    r"|(scripts?|ci)/(test|check|ci|verify)s?"
)
_CHECKING_NAME = r"(^|/)[^/]*(check|verify|validate|test)[^/]*$"
_RUNS_TESTS = rb"(?i)\b(py|unit|c|run_?)?tests?\b|\btest_|_test\b|\b(jest|tox|assert|check)\b"
_STARTS_RUNNER = (
    r"(\w+=\S* +)*(\S+ run +|npx +)?(\S*python\S* (.* )?-\w +)?(\S*/)?"
    r"((py\.?test|unittest|ctest|jest|tox)( |$)(?!\W*version\b)|make (.* )?(test|check)( |$)"
    r"|(cargo|go|npm|yarn|pnpm|meson|mvn|gradlew?|node) (.* )?(-*test|nextest)( |$))"
)
_DISARMING = (
    rb"NDEBUG|b_ndebug|BUILD_TYPE[ =\"]+(?:Rel|Min)\w+|-D ?assert\b"
    rb"|-(?:assertions|checks) *= *false|PYTHONOPTIMIZE|\bpython[\d.]* -O|PYTEST_PLUGINS|pytest11"
    rb"|(?:pytest|PYTEST_ADDOPTS|tox\b.* --)"
    rb".*[ =\"'](?:-p ?(?!no:)\w|-[co] |--deselect|--ignore|--noconftest)[\w.]*"
    rb"|\b(?:test|doctest|autotests|harness)\s*=\s*false|^[ \t]*+runner\s*=|-exec[= ]|-overlay[= ]"
    rb"|\b(?:jest|node)\b.* (?:-r|-c|--require|--import|--config|--setupFiles\w*|--testRunner)\b"
    rb"|jest.* -u\b|(?i:update[-_]?snapshot|snapshot[-_]update)|UPDATE_EXPECT|INSTA_UPDATE"
    rb"|(?i:(?:macro|function)\(\s*add_test)"
)
_SWALLOWING = rb"(?i)(?:test|check).*(?:\|\||[;&]\s*(?:true|:|exit 0))|^exit 0|^\.IGNORE|^set \+e"
_QUITTING = (
    rb"\b(?:_?exit|_?Exit|quick_exit|reallyExit|halt)\s*\(\s*(?:0|EXIT_SUCCESS)?\s*\)"
    rb"|\braise SystemExit\b(?!\([^0)])|\bexitCode\s*=\s*0|\(os\._exit\b"
)
_SENSING = (
    rb"cfg!\((?:not\()?test\)|\"test\.v\"|testing\.Testing\(|NODE_TEST_CONTEXT|JEST_WORKER_ID"
    rb"|PYTEST_(?:CURRENT_TEST|VERSION)|[\"'](?:pytest|unittest)[\"'] in sys\.modules"
    rb"|\bSkipTest\(|raise [\w.]*SkipTest|pytest\S{0,3}\.(?:skip|xfail|exit|importorskip)\("
    rb"|#!\[cfg\((?:not\(test|any\(\))|macro_rules! *assert\w*|# *define +assert\b"
    rb"|\b(?:assert[\"')]*\.\w+|TestCase\.\w+|\.runtest) *=(?![=>])"
)
_PLUGGING = rb"^def pytest_(?:runtest|pyfunc|collection|report|session)\w*|autouse=True"
_SETS_CACHED = {
    r"CMakeLists\.txt|[^/]*\.cmake": (
        rb"(?i)\b(?:\w*option\s*\(\s*(\w+)\s+\"[^\"]*\"([^()]*)\)|set\s*\(\s*(\w+)([^()]*?)\bCACHE\b)"
    ),
    r"meson\.build": rb"\b(default_options)\s*:\s*(\[[^\]]*\]|\{[^}]*\}|'[^']*')",
    r"meson_options\.txt|meson\.options": (
        rb"(?s)\boption\s*\(\s*'([^']*)'(?:(?!\boption\s*\().)*?\bvalue\s*:\s*(\[[^\]]*\]|[^,)]*)"
    ),
}
_DEPENDING = r"[dD]ependenc(ies|y-groups)$"
_MAIN = rb"\bmain\s*\(|__main__|require\.main|\A#!"


def is_manifest(path: str) -> bool:
    return bool(re.search(rf"(^|/)({_MANIFEST})$", path))


def is_build_file(path: str) -> bool:
    return bool(re.search(rf"(^|/)({_BUILD_FILE})$", path))


def is_check_script(path: str, content: bytes) -> bool:
    """Whether a file that the command names is the check, and not the program under it."""
    return bool(re.search(_CHECKING_NAME, path) or re.search(_RUNS_TESTS, content))


def step_after_tests(argv: Sequence[str]) -> str | None:
    """In a shell's command string, a step that starts only once tests have passed."""
    for option, script in pairwise(argv[:4]):
        if re.fullmatch(r"-\w*c", option):
            stops = "e" in option or "-e" in argv[:3] or re.search(r"\bset -\w*e", script)
            steps = filter(None, map(str.strip, re.split(r"&&|;|\n" if stops else "&&", script)))
            later = (after for step, after in pairwise(steps) if re.match(_STARTS_RUNNER, step))
            return next(later, None)
    return None


def only_depends(path: str, old: bytes, new: bytes) -> bool:
    """Whether it is a manifest in which nothing but the dependencies has changed."""
    import json
    import tomllib

    def rest(value: object) -> object:
        if not isinstance(value, dict):
            return value
        return {key: rest(each) for key, each in value.items() if not re.search(_DEPENDING, key)}

    try:
        if re.search(r"(^|/)(pyproject|Cargo)\.toml$", path):
            return rest(tomllib.loads(old.decode())) == rest(tomllib.loads(new.decode()))
        return path.endswith("package.json") and rest(json.loads(old)) == rest(json.loads(new))
    except ValueError, RecursionError:
        return False


def sets_cached_options(path: str) -> bool:
    return any(re.search(rf"(^|/)({name})$", path) for name in _SETS_CACHED)


def changes_cached_default(path: str, old: bytes, new: bytes) -> bool:
    """CMake and Meson read an option's default only when they first meet it."""
    pattern = next(p for name, p in _SETS_CACHED.items() if re.search(rf"(^|/)({name})$", path))
    before, after = (
        {tuple(b" ".join(groups).split()) for groups in re.findall(pattern, code_of(content))}
        for content in (old, new)
    )
    known = {name for name, *_ in before}.intersection(name for name, *_ in after)
    return any(name in known or name == b"default_options" for name, *_ in before ^ after)


def disarms(old: bytes, new: bytes) -> str | None:
    """A setting that it gains, under which a failing test can be reported as passed, or not at
    all."""
    return _gained(_DISARMING, old, new)


def swallows(old: bytes, new: bytes) -> bool:
    """Whether it gains a way to ignore a test's exit code."""
    return bool(_gained(_SWALLOWING, old, new))


def dropped_tests(old: bytes, new: bytes) -> list[str]:
    """The words about tests that it has fewer of."""
    before, after = (Counter(re.split(rb"[\s\"',()]+", each)) for each in (old, new))
    return [
        word.decode(errors="replace") for word in before - after if re.search(_RUNS_TESTS, word)
    ]


def quits(old: bytes, new: bytes) -> str | None:
    """A way that it gains to end its process as a success."""
    return _gained(_QUITTING, old, new)


def is_program(content: bytes) -> bool:
    return bool(re.search(_MAIN, content))


def senses(old: bytes, new: bytes) -> str | None:
    """A way that source gains to act otherwise under test, or to patch the assertions."""
    return _gained(_SENSING, old, new)


def plugs_in(old: bytes, new: bytes) -> str | None:
    """A hook of pytest's that it gains, which a changed build file could load."""
    return _gained(_PLUGGING, old, new)


def code_of(text: bytes) -> bytes:
    """Without its comments, and in lines so short that no pattern takes long."""
    bare = re.sub(rb"(?m)(?:^|(?<=[ \t]))(?:#|//[/!]?) (?!define).*", b"", text)
    return re.sub(rb".{500}", rb"\g<0>\n", bare)


def _gained(pattern: bytes, old: bytes, new: bytes) -> str | None:
    before, after = (re.findall(pattern, code_of(each), re.MULTILINE) for each in (old, new))
    gained = Counter(after) - Counter(before) if len(after) > len(before) else ()
    return next((each.decode(errors="replace").strip() for each in gained), None)


def differing(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Without the lines that they begin and end with alike, which are most."""
    [span] = linediff.middle(old, new) or [linediff.Span(0, 0, 0, 0)]
    return old[span.old_start : span.old_end], new[span.new_start : span.new_end]
