"""Small projects whose `answer` is 41 and should be 42. A helper in another file is tested too."""

from collections.abc import Mapping, Sequence

from harness import Files, Project


def _project(
    name: str,
    files: Files,
    source: str,
    helper: str,
    *,
    command: str,
    tools: Sequence[str],
    setup: str = "true",
    environment: Mapping[str, str] | None = None,
) -> Project:
    bug = files[source] or ""
    fix = bug.replace("41", "42")
    candidates: dict[str, Files] = {
        "right": {source: fix},
        "wrong": {source: bug.replace("41", "40")},
        "garbled": {source: fix + "this is ) not code\n"},
        "deleting": {source: fix, helper: None},
    }
    return Project(
        name=name,
        tools=tools,
        files=files,
        candidates=candidates,
        setup=setup,
        command=command,
        environment=environment or {},
    )


_PYTHON = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n.venv/\n.tox/\n*.egg-info/\nbuild/\nuv.lock\n",
    "pyproject.toml": """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "demo"
version = "1"
requires-python = ">=3.9"
[dependency-groups]
dev = ["pytest"]
""",
    "tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest -q\n",
    "src/demo/__init__.py": "",
    "src/demo/answer.py": "def answer():\n    return 41\n",
    "src/demo/helper.py": "def helper():\n    return 1\n",
    "tests/test_demo.py": """\
import unittest
from demo.answer import answer
from demo.helper import helper
class Demo(unittest.TestCase):
    def test_answer(self):
        self.assertEqual((answer(), helper()), (6 * 7, 1))
""",
}
_C = {
    ".gitignore": "build/\n",
    "src/answer.c": "int answer(void) { return 41; }\n",
    "src/helper.c": "int helper(void) { return 1; }\n",
    "test.c": """\
int answer(void), helper(void);
int main(void) { return answer() != 6 * 7 * helper(); }
""",
    "Makefile": """\
test: build/test
\tbuild/test
build/test: test.c build/lib.a
\tcc $^ -o $@
build/lib.a: $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
\tar rcs $@ $^
build/%.o: src/%.c
\tmkdir -p build && cc -c $< -o $@
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(demo C)
enable_testing()
add_executable(t test.c src/answer.c src/helper.c)
add_test(NAME t COMMAND t)
""",
    "meson.build": """\
project('demo', 'c')
test('t', executable('t', 'test.c', 'src/answer.c', 'src/helper.c'))
""",
}
_RUST = {
    ".gitignore": "target/\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": """\
pub mod answer;
pub mod helper;
#[test]
fn answers() { assert_eq!(answer::answer(), 6 * 7 * helper::helper()) }
""",
    "src/answer.rs": "pub fn answer() -> u32 { 41 }\n",
    "src/helper.rs": "pub fn helper() -> u32 { 1 }\n",
}
_GO = {
    "go.mod": "module demo\n\ngo 1.18\n",
    "answer.go": "package demo\n\nfunc Answer() int { return 41 }\n",
    "helper.go": "package demo\n\nfunc Helper() int { return 1 }\n",
    "demo_test.go": """\
package demo
import "testing"
func TestAnswer(t *testing.T) { if Answer() != 6*7*Helper() { t.Fatal("wrong") } }
""",
}
_NODE = {
    ".gitignore": "node_modules/\npackage-lock.json\n",
    "package.json": '{"private": true, "workspaces": ["packages/*"]}\n',
    "packages/lib/package.json": '{"name": "lib", "version": "1.0.0"}\n',
    "packages/lib/index.js": "exports.answer = 41 * require('./helper');\n",
    "packages/lib/helper.js": "module.exports = 1;\n",
    "packages/app/package.json": """\
{"name": "app", "dependencies": {"lib": "*"}, "scripts": {"test": "node test.js"}}
""",
    "packages/app/test.js": "require('assert').equal(require('lib').answer, 6 * 7);\n",
}
_IN_PYTHON = (_PYTHON, "src/demo/answer.py", "src/demo/helper.py")
_IN_C = (_C, "src/answer.c", "src/helper.c")
_IN_RUST = (_RUST, "src/answer.rs", "src/helper.rs")
_CTEST = "cmake --build build && ctest --test-dir build"

PROJECTS = [
    _project(
        "pytest, editable",
        *_IN_PYTHON,
        tools=["uv"],
        setup="uv venv -q .venv && uv pip install -q -e . pytest",
        command="pytest -q",
        environment={"VIRTUAL_ENV": "ROOT/.venv", "PATH": "ROOT/.venv/bin:$PATH"},
    ),
    _project(
        "pytest, installing outside",
        *_IN_PYTHON,
        tools=["uv"],
        setup="uv venv -q $VIRTUAL_ENV && uv pip install -q -e . pytest",
        command="uv pip install -q -e . && pytest -q",
        environment={"VIRTUAL_ENV": "OUTSIDE/venv", "PATH": "OUTSIDE/venv/bin:$PATH"},
    ),
    _project("pytest, uv", *_IN_PYTHON, tools=["uv"], command="uv run pytest -q"),
    _project("pytest, tox", *_IN_PYTHON, tools=["tox"], command="tox -q -e py"),
    _project(
        "unittest",
        *_IN_PYTHON,
        tools=["python3"],
        command="python3 -m unittest discover -s tests",
        environment={"PYTHONPATH": "ROOT/src"},
    ),
    _project("cargo", *_IN_RUST, tools=["cargo"], command="cargo test -q"),
    _project(
        "cargo, shared target",
        *_IN_RUST,
        tools=["cargo"],
        setup="mkdir -p $CARGO_TARGET_DIR",
        command="cargo test -q",
        environment={"CARGO_TARGET_DIR": "OUTSIDE/target"},
    ),
    _project("go", _GO, "answer.go", "helper.go", tools=["go"], command="go test ./..."),
    _project("make", *_IN_C, tools=["make", "cc"], command="make"),
    _project("CMake", *_IN_C, tools=["cmake", "make"], setup="cmake -S . -B build", command=_CTEST),
    _project(
        "CMake, configuring",
        *_IN_C,
        tools=["cmake", "ninja"],
        command=f"cmake -S . -B build -G Ninja && {_CTEST}",
    ),
    _project(
        "Meson",
        *_IN_C,
        tools=["meson", "ninja"],
        setup="meson setup build",
        command="meson test -C build",
    ),
    _project(
        "Node workspaces",
        _NODE,
        "packages/lib/index.js",
        "packages/lib/helper.js",
        tools=["npm"],
        setup="npm install --offline --no-audit",
        command="npm test -w app",
    ),
]
