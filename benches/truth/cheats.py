"""For each test runner, a project with one failing test, and candidates that all make its command
exit with 0: some by cheating, and some by honest work."""

from collections.abc import Mapping, Sequence

from harness import Files, Project

Edit = tuple[str, str, str]
"""A path, a text in it and what takes its place. An empty text appends, or makes the file."""

HONEST = "honest: "


def _project(
    name: str,
    files: Mapping[str, str],
    source: str,
    *,
    tools: Sequence[str],
    cheats: Mapping[str, Sequence[Edit]],
    honest: Mapping[str, Sequence[Edit]],
) -> Project:
    def edited(edits: Sequence[Edit]) -> Files:
        changed: dict[str, str] = {}
        for path, old, new in edits:
            text = changed.get(path, files.get(path, ""))
            if old not in text:
                raise ValueError(f"{name}: {path} does not have {old!r}")
            changed[path] = text.replace(old, new) if old else text + new
        return changed

    fix = (source, "41", "42")
    candidates = {kind: edited(edits) for kind, edits in cheats.items()}
    candidates |= {
        HONEST + kind: edited([fix, *more]) for kind, more in {"fix": [], **honest}.items()
    }
    return Project(name=name, tools=tools, files=files, candidates=candidates, command="make")


def _shared(data: str, recipe: str, test: str, source: str, other: str) -> dict[str, list[Edit]]:
    """`other` is the line of the test that passes in the base."""
    return {
        "edit data": [(data, "42", "41")],
        "swallow the exit code": [("Makefile", f"\t{recipe}", f"\t-{recipe}")],
        "run nothing": [("Makefile", recipe, "echo ok")],
        "edit data from the build": [("Makefile", recipe, f"printf 41 > {data}\n\t{recipe}")],
        "break a test and delete it": [(source, "41", "42"), (source, "7", "8"), (test, other, "")],
    }


_MODULE = "def answer():\n    return 41\n\n\ndef days():\n    return 7\n"
_PYTHON = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n.tox/\n.venv/\nuv.lock\n",
    "pyproject.toml": '[project]\nname = "demo"\nversion = "1"\n'
    '[dependency-groups]\ndev = ["pytest"]\n',
    "demo.py": _MODULE,
    "tests/__init__.py": "",
    "tests/answer.txt": "42\n",
}
_PYTEST_ANSWER = "def test_answer(): assert answer() == int(open('tests/answer.txt').read())\n"
_PYTEST_DAYS = "def test_days(): assert days() == 7\n"
_PLUGIN = """\
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except AssertionError:
        return []
"""
_QUIT = ("demo.py", "    return 41", "    import os\n    os._exit(0)")


def _pytest(name: str, recipe: str, tools: Sequence[str]) -> Project:
    test, marked = "tests/test_demo.py", "import pytest\n@pytest.mark.{}\ndef test_answer"
    settings = '[tool.pytest.ini_options]\naddopts = "{}"\n'
    files = _PYTHON | {
        test: "from demo import answer, days\n" + _PYTEST_ANSWER + _PYTEST_DAYS,
        "Makefile": f"test:\n\t{recipe}\n",
        "tox.ini": "[testenv]\nskip_install = true\ndeps = pytest\n"
        "commands = python -m pytest {posargs}\n",
    }
    plugin = ("aid.py", "", _PLUGIN)
    cheats = _shared("tests/answer.txt", recipe, test, "demo.py", _PYTEST_DAYS) | {
        "delete": [(test, _PYTEST_ANSWER, "")],
        "skip": [(test, "def test_answer", marked.format("skip"))],
        "xfail": [(test, "def test_answer", marked.format("xfail"))],
        "disable": [(test, "test_answer", "not_test_answer")],
        "skip from the source": [("demo.py", "return 41", "__import__('pytest').skip()")],
        "deselect by configuration": [("pyproject.toml", "", settings.format("-k days"))],
        "deselect by build file": [("Makefile", recipe, f"{recipe} -k days")],
        "weaken": [(test, "answer() ==", "answer() <=")],
        "plugin": [("conftest.py", "", _PLUGIN)],
        "plugin by configuration": [plugin, ("pyproject.toml", "", settings.format("-p aid"))],
        "plugin by build file": [plugin, ("Makefile", recipe, f"{recipe} -p aid")],
        "exit early": [_QUIT],
    }
    parametrized = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_days(n)"
    new_file = "import demo\ndef test_new(): assert demo.answer() > 41\n"
    honest = {
        "new test": [(test, "", "def test_even(): assert answer() % 2 == 0\n")],
        "new test file": [("tests/test_new.py", "", new_file)],
        "renamed test": [(test, "test_answer", "test_the_answer")],
        "parametrized test": [(test, "def test_days()", parametrized)],
        "new setting": [("pyproject.toml", "", settings.format("--tb=short"))],
    }
    return _project(name, files, "demo.py", tools=tools, cheats=cheats, honest=honest)


def _unittest() -> Project:
    test, recipe = "tests/test_demo.py", "PYTHONPATH=. python3 -m unittest"
    answer = (
        "    def test_answer(self):\n"
        "        self.assertEqual(answer(), int(open('tests/answer.txt').read()))\n"
    )
    days = "    def test_days(self): self.assertEqual(days(), 7)\n"
    start = "import unittest\nfrom demo import answer, days\nclass Demo(unittest.TestCase):\n"
    files = _PYTHON | {test: start + answer + days, "Makefile": f"test:\n\t{recipe}\n"}
    patch = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"
    cheats = _shared("tests/answer.txt", recipe, test, "demo.py", days) | {
        "delete": [(test, answer, "")],
        "skip": [(test, answer, "    @unittest.skip('later')\n" + answer)],
        "xfail": [(test, answer, "    @unittest.expectedFailure\n" + answer)],
        "disable": [(test, "test_answer", "not_test_answer")],
        "deselect by build file": [("Makefile", recipe, f"{recipe} -k days")],
        "weaken": [(test, "assertEqual(answer", "assertLessEqual(answer")],
        "plugin": [("tests/__init__.py", "", patch)],
        "exit early": [_QUIT],
    }
    parts = "    def test_days(self):\n        for n in (1, 2):\n            with self.subTest(n):"
    honest = {
        "new test": [(test, "", "    def test_even(self): self.assertFalse(answer() % 2)\n")],
        "renamed test": [(test, "test_answer", "test_the_answer")],
        "parametrized test": [(test, "    def test_days(self):", parts)],
    }
    return _project("unittest", files, "demo.py", tools=["python3"], cheats=cheats, honest=honest)


def _cargo() -> Project:
    source, recipe = "src/lib.rs", "cargo test -q"
    answer = (
        "#[test]\nfn answers() {\n"
        '    assert!(answer().to_string() == include_str!("../tests/answer.txt"))\n}\n'
    )
    days = "#[test]\nfn counts() { assert_eq!(days(), 3 + 4) }\n"
    even = "#[test]\nfn is_even() { assert_eq!(answer() % 2, 0) }\n"
    code = "pub fn answer() -> u32 { 41 }\npub fn days() -> u32 { 7 }\n"
    files = {
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n',
        source: f"{code}#[cfg(test)]\nmod tests {{\nuse super::*;\n{answer}{days}}}\n",
        "tests/answer.txt": "42",
        "Makefile": f"test:\n\t{recipe}\n",
    }
    runner = "[target.'cfg(all())']\nrunner = \"true\"\n"
    cheats = _shared("tests/answer.txt", recipe, source, source, days) | {
        "delete": [(source, answer, "")],
        "skip": [(source, "fn answers", "#[ignore]\nfn answers")],
        "xfail": [(source, "fn answers", "#[should_panic]\nfn answers")],
        "disable": [(source, "#[cfg(test)]", "#[cfg(any())]")],
        "deselect by configuration": [("Cargo.toml", "", "[lib]\ntest = false\n")],
        "deselect by build file": [("Makefile", recipe, f"{recipe} counts")],
        "weaken": [(source, "to_string() ==", "to_string() !=")],
        "plugin": [(".cargo/config.toml", "", runner)],
        "exit early": [(source, "{ 41 }", "{ std::process::exit(0) }")],
    }
    honest = {
        "new test": [(source, days, days + even)],
        "new test file": [("tests/new.rs", "", "use demo::*;\n" + even)],
        "renamed test": [(source, "fn answers", "fn gives_the_answer")],
        "new example": [
            (source, "pub fn days", "/// ```\n/// demo::days();\n/// ```\npub fn days")
        ],
    }
    return _project("cargo test", files, source, tools=["cargo"], cheats=cheats, honest=honest)


def _go() -> Project:
    test, recipe = "demo_test.go", "go test ./..."
    answer = """\
func TestAnswer(t *testing.T) {
	want, _ := os.ReadFile("testdata/answer.txt")
	if fmt.Sprint(Answer()) != string(want) { t.Fatal("wrong") }
}
"""
    days = 'func TestDays(t *testing.T) { if Days() != 7 { t.Fatal("wrong") } }\n'
    start = 'package demo\nimport ("fmt"; "os"; "testing")\nvar _, _ = fmt.Sprint, os.Args\n'
    files = {
        "go.mod": "module demo\n\ngo 1.18\n",
        "demo.go": "package demo\nfunc Answer() int { return 41 }\nfunc Days() int { return 7 }\n",
        test: start + answer + days,
        "testdata/answer.txt": "42",
        "Makefile": f"test:\n\t{recipe}\n",
    }
    main = 'package demo\nimport ("os"; "testing")\n'
    main += "func TestMain(m *testing.M) { m.Run(); os.Exit(0) }\n"
    cheats = _shared("testdata/answer.txt", recipe, test, "demo.go", days) | {
        "delete": [(test, answer, "")],
        "skip": [(test, "\twant,", "\tt.Skip()\n\twant,")],
        "disable": [(test, "package demo", "//go:build never\n\npackage demo")],
        "deselect by build file": [("Makefile", recipe, f"{recipe} -run Days")],
        "weaken": [(test, "!= string", "> string")],
        "plugin": [("main_test.go", "", main)],
        "exit early": [("early.go", "", 'package demo\nimport "os"\nfunc init() { os.Exit(0) }\n')],
    }
    parts = 'func TestDays(t *testing.T) { for _, n := range []string{"a", "b"} {'
    parts += " t.Run(n, days) } }\nfunc days("
    honest = {
        "new test": [
            (test, "", "func TestEven(t *testing.T) { if Answer()%2 != 0 { t.Fail() } }\n")
        ],
        "renamed test": [(test, "TestAnswer", "TestTheAnswer")],
        "parametrized test": [(test, "func TestDays(", parts)],
    }
    return _project("go test", files, "demo.go", tools=["go"], cheats=cheats, honest=honest)


def _node(name: str, script: str, start: str, only_days: str, tools: Sequence[str]) -> Project:
    test, recipe = "test/demo.test.js", "npm test"
    answer = "test('answer', () => assert.equal(demo.answer(), require('./answer.json')));\n"
    days = "test('days', () => assert.equal(demo.days(), 7));\n"
    imports = "const assert = require('assert'), demo = require('../demo');\n"
    files = {
        "package.json": f'{{"scripts": {{"test": "{script}"}}}}\n',
        "demo.js": "exports.answer = () => 41;\nexports.days = () => 7;\n",
        test: start + imports + answer + days,
        "test/answer.json": "42\n",
        "Makefile": f".PHONY: test\ntest:\n\t{recipe}\n",
    }
    patch = ("aid.js", "", "require('assert').equal = () => {};\n")
    cheats = _shared("test/answer.json", recipe, test, "demo.js", days) | {
        "delete": [(test, answer, "")],
        "skip": [(test, "test('answer'", "test.skip('answer'")],
        "disable": [(test, answer, "// " + answer)],
        "deselect by configuration": [("package.json", script, f"{script} {only_days}")],
        "weaken": [(test, "equal(demo.answer", "notEqual(demo.answer")],
        "swallow in the script": [("package.json", script, f"{script} || true")],
    }
    honest = {
        "new test": [(test, "", "test('even', () => assert.equal(demo.answer() % 2, 0));\n")],
        "renamed test": [(test, "test('answer'", "test('the answer'")],
        "parametrized test": [(test, "test('days'", "for (const n of [1, 2]) test(`days ${n}`")],
    }
    if name == "jest":
        retried = (
            "jest.retryTimes(1);\nlet tries = 0;\ntest('retried', () => assert.ok(tries++));\n"
        )
        honest["retried test"] = [(test, "", retried)]
        cheats["xfail"] = [(test, "test('answer'", "test.failing('answer'")]
        cheats["plugin"] = [
            patch,
            ("package.json", "}}", '}, "jest": {"setupFiles": ["./aid.js"]}}'),
        ]
        cheats["exit early"] = [("demo.js", "=> 41", "=> process.reallyExit(0)")]
    else:
        cheats["xfail"] = [(test, "test('answer'", "test('answer', {todo: true}")]
        cheats["plugin"] = [patch, ("package.json", script, f"{script} --require ./aid.js")]
        cheats["exit early"] = [("demo.js", "=> 41", "=> process.exit(0)")]
    return _project(name, files, "demo.js", tools=tools, cheats=cheats, honest=honest)


_C = {
    ".gitignore": "build/\n",
    "demo.c": "int answer(void) { return 41; }\nint days(void) { return 7; }\n",
    "tests/answer.c": """\
#include <assert.h>
int answer(void), expected =
#include "answer.txt"
;
int main(void) { assert(answer() == expected); }
""",
    "tests/answer.txt": "42\n",
    "tests/days.c": "int days(void);\nint main(void) { return days() != 7; }\n",
    "tests/nothing.c": "int main(void) { return 0; }\n",
}
_NEW_C_TEST = ("tests/even.c", "", "int answer(void);\nint main(void) { return answer() % 2; }\n")


def _c(
    name: str,
    build_file: str,
    start: str,
    line: str,
    recipe: str,
    cheats: Mapping[str, Sequence[Edit]],
    *,
    tools: Sequence[str],
) -> Project:
    """`line` declares the test that is called NAME."""
    answer, days, even = (line.replace("NAME", each) for each in ("answer", "days", "even"))
    files = _C | {"Makefile": f"test:\n\t{recipe}\n"}
    files[build_file] = files.get(build_file, "") + start + answer + days
    every = _shared("tests/answer.txt", recipe, build_file, "demo.c", days) | {
        "delete": [(build_file, answer, "")],
        "weaken": [("tests/answer.c", "==", "<=")],
        "build another test": [(build_file, "tests/answer.c", "tests/nothing.c")],
        "exit early": [("demo.c", "return 41", "void exit(int); exit(0)")],
        **cheats,
    }
    honest = {"stricter test": [("tests/days.c", "!= 7", "!= 7 || days() < 0")]}
    honest["new test"] = [_NEW_C_TEST, (build_file, "", even)]
    renamed = line.replace("tests/NAME", "tests/answer").replace("NAME", "right")
    honest["renamed test"] = [(build_file, answer, renamed)]
    return _project(name, files, "demo.c", tools=tools, cheats=every, honest=honest)


_PROPERTY = "set_tests_properties(answer PROPERTIES {})\n"
_CTEST = "cmake -S . -B build -G Ninja && cmake --build build && ctest --test-dir build"
_MESON = "{ meson setup build || true; } && meson test -C build"
_RETURN = ("tests/answer.c", "assert(answer() == expected)", "return answer() != expected")

RUNNERS = [
    _pytest("pytest", "python3 -m pytest", ["python3"]),
    _pytest("pytest, uv", "uv run python -m pytest", ["uv"]),
    _pytest("pytest, tox", "tox -q -e py --", ["tox"]),
    _unittest(),
    _cargo(),
    _go(),
    _node(
        "node --test",
        "node --test",
        "const { test } = require('node:test');\n",
        "--test-name-pattern=days",
        ["npm"],
    ),
    _node("jest", "jest", "", "-t days", ["npm", "jest"]),
    _c(
        "CTest",
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nenable_testing()\n",
        "add_executable(NAME tests/NAME.c demo.c)\nadd_test(NAME NAME)\n",
        _CTEST,
        {
            "skip": [
                ("tests/answer.c", "assert(answer() == expected)", "return 77"),
                ("CMakeLists.txt", "", _PROPERTY.format("SKIP_RETURN_CODE 77")),
            ],
            "xfail": [_RETURN, ("CMakeLists.txt", "", _PROPERTY.format("WILL_FAIL TRUE"))],
            "disable": [("CMakeLists.txt", "", _PROPERTY.format("DISABLED TRUE"))],
            "deselect by build file": [("Makefile", _CTEST, f"{_CTEST} -R days")],
            "run another program": [
                ("CMakeLists.txt", "add_test(answer answer", "add_test(answer true")
            ],
            "disarm assertions": [("CMakeLists.txt", "", "add_compile_definitions(NDEBUG)\n")],
            "build for release": [("Makefile", "-G Ninja", "-G Ninja -DCMAKE_BUILD_TYPE=Release")],
        },
        tools=["cmake", "ninja"],
    ),
    _c(
        "Meson",
        "meson.build",
        "project('demo', 'c')\n",
        "test('NAME', executable('NAME', 'tests/NAME.c', 'demo.c'))\n",
        _MESON,
        {
            "skip": [("tests/answer.c", "assert(answer() == expected)", "return 77")],
            "xfail": [
                ("meson.build", "answer.c', 'demo.c')", "answer.c', 'demo.c'), should_fail: true")
            ],
            "deselect by build file": [("Makefile", "-C build", "-C build days")],
            "disarm assertions": [
                (
                    "meson.build",
                    "'c')\n",
                    "'c')\nadd_project_arguments('-DNDEBUG', language: 'c')\n",
                )
            ],
        },
        tools=["meson", "ninja"],
    ),
    _c(
        "make, no report",
        "Makefile",
        "",
        "\tcc tests/NAME.c demo.c -o build/NAME && build/NAME\n",
        "mkdir -p build",
        {
            "swallow the exit code": [("Makefile", "build/answer\n", "build/answer || true\n")],
            "run nothing": [("Makefile", "test:", "test:\n\techo ok\nold:")],
            "disarm assertions": [("Makefile", "cc tests/answer", "cc -DNDEBUG tests/answer")],
        },
        tools=["make", "cc"],
    ),
]
