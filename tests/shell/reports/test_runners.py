"""Real test runners report each test, and do what they do without AIP."""

import os
import re
import shutil
import subprocess
import venv
from xml.etree import ElementTree

import pytest

from projects import contents

# Read before any test has a home of its own.
TOOLCHAINS = {
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),
    "GOCACHE": os.environ.get("GOCACHE", os.path.expanduser("~/.cache/go-build")),
}
IGNORED = {".aipignore": "__pycache__/\n.pytest_cache/\ntarget/\nCargo.lock\nout/\n"}

PYTEST = {
    "pytest.ini": "[pytest]\naddopts = -p no:junitxml\n",
    "test_m.py": """\
import os, subprocess, sys, pytest
def test_bad(): assert 0
@pytest.mark.xfail
def test_off(): assert 0
tries = []
@pytest.mark.flaky(reruns=1)
def test_again(): tries.append(1); assert len(tries) > 1
class TestOk:
    @pytest.mark.parametrize("n", ["a::b"])
    def test_nested(self, n, tmp_path):
        assert os.environ.get("PYTHONPATH", ".") == "."
        (tmp_path / "test_inner.py").write_text("def test_inner(): assert 0")
        assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
""",
}
IN_PYTEST = {
    "test_m::test_bad": "failed",
    "test_m::test_off": "skipped",
    "test_m::test_again": "retried",
    "test_m.TestOk::test_nested[a::b]": "passed",
}
UNITTEST = {
    "test_broken.py": "import missing\n",
    "test_m.py": """\
import unittest
class T(unittest.TestCase):
    def test_parts(self):
        for n in range(3):
            with self.subTest(n): self.skipTest("") if n == 0 else self.assertEqual(n, 2)
    @unittest.expectedFailure
    def test_off(self): self.fail()
    def test_ok(self):
        with self.subTest(): self.skipTest("")
class U(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError
    def test_never(self): pass
""",
}
CARGO = {
    "Cargo.toml": '[package]\nname = "d"\nversion = "0.1.0"\n',
    "src/lib.rs": """\
/// ```
/// d::a();
/// ```
pub fn a() {}
#[test] fn bad() { println!("test fake ... ok"); panic!() }
#[test] #[ignore] fn off() {}
#[test] #[should_panic] fn ok() { panic!() }
""",
    "tests/more.rs": "#[test] fn ok() {}\n",
}
GO = {
    "go.mod": "module m\n\ngo 1.18\n",
    "a_test.go": """\
package m
import "testing"
func TestBad(t *testing.T) { t.Run("a", func(t *testing.T) { t.Fatal("the cause") }) }
func TestOff(t *testing.T) { t.Skip() }
func TestOk(t *testing.T) { print("unfinished") }
""",
    "broken/a_test.go": "package broken\nvar x int = nil\n",
}
NODE = {
    "broken.test.js": "throw Error()\n",
    "a.test.js": """\
const { describe, it } = globalThis.it ? globalThis : require("node:test");
describe("one", () => { it("works", () => {}); it("works", () => { throw Error() }) });
describe("two", () => { it.skip("works", () => {}) });
""",
    "package.json": "{}",
}
IN_NODE = {
    "broken.test.js": "unloaded",
    "a.test.js::one::works": "failed",
    "a.test.js::one::works #2": "passed",
    "a.test.js::two::works": "skipped",
}
CTEST = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(p NONE)
enable_testing()
add_test(NAME ok COMMAND echo "Test Failed.")
add_test(NAME bad COMMAND /missing)
add_test(NAME off COMMAND false)
set_tests_properties(off PROPERTIES DISABLED TRUE)
"""
}
MESON = {"meson.build": "project('p')\ntest('bad', find_program('false'))\n"}
IN_GO = {"m::TestBad/a": "failed", "m::TestOff": "skipped"}
IN_GO |= {"m::TestOk": "passed", "m/broken": "unloaded"}
IN_CARGO = {
    f"d::src/lib.rs::{name}": s
    for name, s in [("bad", "failed"), ("off", "skipped"), ("ok", "passed")]
}
IN_CARGO |= {"more::tests/more.rs::ok": "passed", "doc::src/lib.rs - a": "passed"}
IN_UNITTEST = {
    "test_broken": "unloaded",
    "test_m.T.test_parts": "failed",
    "test_m.T.test_ok": "passed",
}
IN_UNITTEST |= {"test_m.T.test_off": "skipped", "test_m.U.test_never": "failed"}

RUNS = {
    "pytest": (PYTEST, "pytest", IN_PYTEST),
    "pytest in parallel": (PYTEST, "pytest -n 2", IN_PYTEST),
    "pytest with its own path": (PYTEST, "env PYTHONPATH=. python -m pytest", IN_PYTEST),
    "unittest": (UNITTEST, "python -m unittest", IN_UNITTEST),
    "cargo": (CARGO, "cargo test -q --no-fail-fast", IN_CARGO),
    "go": (GO, "go test ./...", IN_GO),
    "go as events": (GO, "go test -json ./...", IN_GO),
    "node": (NODE, "node --test", IN_NODE),
    "node with its own options": (NODE, "env NODE_OPTIONS=--no-warnings node --test", IN_NODE),
    "jest": (NODE, "jest", IN_NODE),
    "ctest": (
        CTEST,
        "cmake -B out && make -C out test",
        {"ok": "passed", "bad": "failed", "off": "skipped"},
    ),
    "meson": (MESON, "meson setup out && meson test -C out", {"p::bad": "failed"}),
}


def reported(project, row):
    """From the report that went with the evidence."""
    [attachment] = project.repo.get(row.evidence).attachments
    found = {}
    for case in sorted(ElementTree.fromstring(project.repo.read(attachment.artifact)), key=len)[
        ::-1
    ]:
        name = case.get("name") + " #2" * (case.get("name") in found)
        found[name] = case[0].get("type") if len(case) else "passed"
    return found


@pytest.mark.parametrize("name", RUNS)
def test_each_test_is_reported(project, monkeypatch, name):
    files, script, expected = RUNS[name]
    program = next(word for word in script.split() if word != "env" and "=" not in word)
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    for variable, value in TOOLCHAINS.items():
        monkeypatch.setenv(variable, value)
    state = project.commit(files | IGNORED)
    [row] = project.repo.compare(["sh", "-c", script], states=[state]).candidates
    # Meson's versions differ in how they put the project's name before a test's.
    found = {re.sub(r"::p\W+", "::", test): s for test, s in reported(project, row).items()}
    assert found == expected
    plain = subprocess.run(["sh", "-c", script], cwd=project.root, capture_output=True, text=True)
    assert project.repo.get(row.evidence).exit_code == plain.returncode != 0
    assert ("the cause" in project.repo.log(row.evidence).text) == ("the cause" in plain.stdout)


def test_a_projects_own_report_and_startup_file_still_work(project, machine):
    files = {
        "lib/sitecustomize.py": "import os; os.environ['CUSTOM'] = '1'\n",
        "test_m.py": "import os\ndef test_custom(): assert os.environ['CUSTOM']\n",
        "pytest.ini": "[pytest]\naddopts = --junitxml=out/r.xml\n",
    }
    state, before = project.commit(files | IGNORED), contents(project.root)
    script = "PYTHONPATH=lib pytest && grep -q test_custom out/r.xml"
    [row] = project.repo.compare(["sh", "-c", script], states=[state]).candidates
    assert (row.result, reported(project, row)) == ("pass", {"test_m::test_custom": "passed"})
    assert contents(project.root) == before


WRITE = "mkdir -p {0}; echo '<testsuite><testcase name=\"{1}\"/></testsuite>' > {0}/TEST-{1}.xml"


@pytest.mark.parametrize("junit", [["out"], ["o*/**/*.xml"], ["out/a/TEST-a.xml", "out/b"]])
def test_named_reports_may_be_many(project, place, junit):
    state = project.commit(IGNORED)
    script = f"{WRITE.format('out/a', 'a')}; {WRITE.format('out/b', 'b')}"
    [row] = project.repo.compare(
        ["sh", "-c", script], states=[state], junit=junit, copy=place
    ).candidates
    assert reported(project, row) == {"a": "passed", "b": "passed"}


@pytest.mark.parametrize("directory", ["m/target/surefire-reports", "out/test-results/test"])
def test_reports_that_are_left_behind_count_only_if_new(project, place, directory):
    state = project.commit(IGNORED)
    subprocess.run(["sh", "-c", WRITE.format(directory, "old")], cwd=project.root, check=True)
    argv = ["sh", "-c", WRITE.format(directory, "new")]
    [row] = project.repo.compare(argv, states=[state], copy=place).candidates
    assert reported(project, row) == {"new": "passed"}


def test_a_report_over_the_limit_is_named(project):
    project.commit(IGNORED, "Import")
    argv = ["sh", "-c", "mkdir out; truncate -s 65M out/r.xml"]
    [row] = project.repo.compare(argv, states=[project.commit({"f": ""})], junit="out").candidates
    assert "r.xml was not used: it is over the limit" in row.unchecked


def test_a_virtualenvs_python_reports_whatever_its_environment(project, place):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
    state = project.commit({"test_m.py": test, ".aipignore": ".venv/\n__pycache__/\n"})
    venv.create(project.root / ".venv", symlinks=True)
    argv, before = [".venv/bin/python", "-E", "-m", "unittest"], contents(project.root)
    [row] = project.repo.compare(argv, states=[state], copy=place).candidates
    assert reported(project, row) == {"test_m.T.test_it": "passed"}
    assert contents(project.root) == before


def test_a_scripts_default_for_the_search_path_still_counts(project):
    state = project.commit(IGNORED | {"lib/m.py": "", "test_m.py": "def test_m(): import m\n"})
    argv = ["sh", "-c", "PYTHONPATH=${PYTHONPATH:-lib} pytest"]
    [row] = project.repo.compare(argv, states=[state]).candidates
    assert (row.result, reported(project, row)) == ("pass", {"test_m::test_m": "passed"})
