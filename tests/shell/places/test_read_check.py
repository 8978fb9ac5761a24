"""A run that never looked at the change gives no verdict on it."""

import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

import aip
from aip.shell.places import read_check
from projects import write
from rivals import compare, results, rivals


@pytest.fixture
def fix(checkout):
    base = {
        ".gitignore": ".env\n*.so\n__pycache__\n",
        "pkg/__init__.py": "X = 1",
        "pkg/fast.c": "old",
    }
    return rivals(checkout, base, fix={"pkg/__init__.py": "X = 2", "pkg/fast.c": "new"})


@pytest.mark.parametrize("script", ["true", "false", "ls -lR"])
def test_a_run_that_reads_nothing_is_unknown(checkout, fix, place, script):
    assert results(checkout, fix, script, place) == ["change_not_read"]
    assert checkout.repo.state("fix").verdict == "unknown"
    allowed = results(checkout, fix, script, replace(place, allow_unread=True))
    assert allowed == ["fail" if script == "false" else "pass"]


def test_unread_compiled_source_matters_only_beside_old_output(checkout, fix, place):
    script = f"{sys.executable} -c 'import pkg'"
    row = compare(checkout, fix, script, place)["fix"]
    assert (row.result, row.unread) == ("pass", ("pkg/fast.c",))
    checkout.write({"pkg/fast.so": "built"})
    assert results(checkout, fix, script, place) == ["change_not_read"]


def test_cached_bytecode_does_not_stand_in_for_the_change(checkout, fix, place):
    checkout.repo.restore("fix")
    compiling = ["-m", "compileall", "--invalidation-mode", "unchecked-hash", "pkg"]
    subprocess.run([sys.executable, *compiling], cwd=checkout.root, check=True)
    rows = compare(checkout, fix, f"{sys.executable} -c 'import pkg; assert pkg.X == 2'", place)
    assert [row.result for row in rows.values()] == ["fail", "pass"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_it_works_where_access_times_are_off(checkout, fix, no_namespaces, monkeypatch):
    monkeypatch.setattr(read_check, "_was_accessed", lambda file: False)
    assert results(checkout, fix, "true") == ["change_not_read"]
    assert compare(checkout, fix, "cat pkg/fast.c")["fix"].unread == ("pkg/__init__.py",)


def test_verify_judges_all_its_commands_together_but_not_the_gate(checkout, fix, place):
    def reason(*commands):
        return checkout.repo.verify("fix", aip.VerifyOptions(run=commands), copy=place).reason

    assert reason("true") == "change_not_read"
    assert reason("cat pkg/__init__.py", "true") is None


def test_evaluate_keeps_its_result_and_says_what_went_unread(checkout, fix, machine):
    said = checkout.cli("evaluate", "fix", "--", "cat", "pkg/fast.c").stdout
    assert "unread  pkg/__init__.py" in said


def test_only_the_base_can_allow_it(checkout, fix):
    allowing = {"aip.toml": "[judge]\nallow_unread = true\n"}
    checkout.sibling("base", allowing | {"pkg/fast.c": "other"}, label="cheat")
    assert results(checkout, ["cheat"], "true") == ["change_not_read"]
    assert results(checkout, rivals(checkout, allowing, next={"pkg/fast.c": ""}), "true") == [
        "pass"
    ]


@pytest.mark.parametrize("workers", ["", "-n 1"])
def test_a_linter_does_not_vouch_for_an_installed_copy(
    checkout, place, tmp_path, monkeypatch, workers
):
    base = {"src/pkg/__init__.py": "X = 1", "test_pkg.py": "import pkg\ndef test_x(): assert pkg.X"}
    states = rivals(checkout, base, broken={"src/pkg/__init__.py": "X = 0", "src/pkg/new.py": ""})
    write(site := tmp_path / "site-packages", {"pkg/__init__.py": "X = 1"})
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    test = f"{sys.executable} -m pytest -p no:cacheprovider {workers}"
    assert results(checkout, states, f"cat src/pkg/*.py && {test}", place) == ["change_not_read"]
    assert results(checkout, states, f"cp -r src/pkg {site} && {test}", place) == ["fail"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_linter_does_not_vouch_for_an_old_binary(checkout, tmp_path):
    base = {".gitignore": ".env\nout/\n", "app.c": "int main() { return 0; }"}
    base["compile"] = '#!/bin/sh\ncc app.c -o "$1"'
    broken, fine = ({"app.c": f"int main() {{ return {code}; }}"} for code in ("1", "0 * 1"))
    states = rivals(checkout, base, broken=broken, fine=fine)
    subprocess.run("mkdir out && cc app.c -o out/app", shell=True, cwd=checkout.root, check=True)
    copy = aip.CopyOptions(with_paths=("out",))
    for state, result in zip(states, ["fail", "pass"], strict=True):
        assert results(checkout, [state], "cat app.c && out/app", copy) == ["stale_output"]
        for binary in ("out/app", tmp_path / "elsewhere"):
            script = f"./compile {binary} && {binary}"
            assert results(checkout, [state], script, copy) == [result]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("code", [0, 1])
def test_other_output_does_not_vouch_for_an_old_binary(checkout, code):
    base = {".gitignore": ".env\nout/\n", "app.c": f"int main() {{ return {code}; }}"}
    states = rivals(checkout, base, other={"app.c": f"int main() {{ return {1 - code}; }}"})
    subprocess.run("mkdir out && cc app.c -o out/app", shell=True, cwd=checkout.root, check=True)
    copy = aip.CopyOptions(with_paths=("out",))
    for lint in ("cc -c app.c -o out/lint.o", "cc -fsyntax-only app.c"):
        assert results(checkout, states, f"{lint} && out/app", copy) == ["stale_output"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_old_program_may_load_a_new_library(checkout):
    base = {".gitignore": ".env\nout/\n", "app.c": "int f(); int main() { return f(); }"}
    base["f.c"] = "int f() { return 1; }"
    fix, typo = {"f.c": "int f() { return 0; }"}, {"f.c": "int f( {"}
    states = rivals(checkout, base, fix=fix, typo=typo)
    library = "cc -shared -fPIC f.c -o out/libf.so"
    build = f"mkdir out && {library} && cc app.c -Lout -lf -o out/app"
    subprocess.run(build, shell=True, cwd=checkout.root, check=True)
    script, copy = f"{library} && LD_LIBRARY_PATH=out out/app", aip.CopyOptions(with_paths=("out",))
    assert results(checkout, states, script, copy) == ["pass", "fail"]


def test_an_installed_copy_does_not_stand_in_for_data(checkout, place, tmp_path, monkeypatch):
    package = {"pkg/__init__.py": "", "pkg/pages/a.html": "good"}
    test = "import pkg\ndef test_x(): assert open(pkg.__path__[0] + '/pages/a.html').read()"
    base = {f"src/{path}": text for path, text in package.items()} | {"test_pkg.py": test}
    states = rivals(checkout, base, broken={"src/pkg/pages/a.html": ""})
    write(site := tmp_path / "site-packages", package)
    monkeypatch.setenv("PYTHONPATH", str(site))
    test = f"{sys.executable} -B -m pytest -p no:cacheprovider"
    assert results(checkout, states, test, place) == ["change_not_read"]
    assert results(checkout, states, f"cp -r src/pkg {site} && {test}", place) == ["fail"]


@pytest.mark.parametrize(
    ("name", "old", "new", "is_kept"),
    [
        ("CMakeLists.txt", 'option(T "Tests" ON)', 'option(T "Tests" OFF)', True),
        ("CMakeLists.txt", 'option(T "Some" ON)', 'option(T "All" ON)\noption(U "" ON)', False),
        ("a.cmake", 'set(STD 11 CACHE STRING "")', 'set(STD 98 CACHE STRING "")', True),
        ("meson.build", "project('a')", "project('a', default_options : ['c_std=c89'])", True),
        ("meson.options", "option('t', value : true)", "option('t', value : false)", True),
    ],
)
def test_a_configured_build_does_not_decide_for_a_changed_default(
    checkout, name, old, new, is_kept
):
    states = rivals(checkout, {".gitignore": ".env\nout/\n", name: old}, other={name: new})
    write(checkout.root, {"out/CMakeCache.txt": ""})
    found = results(
        checkout, states, "cat out/CMakeCache.txt", aip.CopyOptions(with_paths=("out",))
    )
    assert found == ["stale_output" if is_kept else "pass"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_an_ignored_tool_need_not_be_rebuilt(checkout):
    base = {".gitignore": ".env\nout/\ntools/\n", "app.c": "int main() { return 1; }"}
    states = rivals(checkout, base, fix={"app.c": "int main() { return 0; }"})
    (checkout.root / "tools").mkdir()
    shutil.copy(shutil.which("env"), checkout.root / "tools")
    script = "mkdir out && tools/env cc app.c -o out/app && out/app"
    assert results(checkout, states, script, aip.CopyOptions(with_paths=("tools",))) == ["pass"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_source_that_does_not_compile_fails_although_old_tests_then_pass(checkout):
    base = {".gitignore": ".env\nout/\n", "app.c": "int main() { return 0; }"}
    base["test_app.py"] = "import os\ndef test_app(): assert os.system('out/app') == 0"
    base["compile"] = "#!/bin/sh\ncc app.c -o out/app"
    [broken] = rivals(checkout, base, broken={"app.c": "not C"})
    subprocess.run("mkdir out && ./compile", shell=True, cwd=checkout.root, check=True)
    run = ("./compile", f"{sys.executable} -B -m pytest -p no:cacheprovider")
    copy = aip.CopyOptions(with_paths=("out",))
    assert checkout.repo.verify(broken, aip.VerifyOptions(run=run), copy=copy).status == "fail"
