"""What the workspace built earlier never decides for changed source."""

import os
import shutil
import subprocess
import sys
import time

import pytest

import aip
from rivals import compare, results, rivals

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
IGNORED = {".gitignore": ".env\nout/\nbin/\ndist/\ntarget/\n"}
APP = {"app.c": '#include "inc/all.h"\n#include "part.c"\nint main() { return A + CODE + part(); }'}
APP |= {"inc/all.h": '#include "code.h"\n#define A 0', "inc/code.h": "#define CODE 0"}
APP |= {"part.c": "static int part() { return 0; }", "tool.c": "int main() { return 0; }"}
BREAKS = {
    "source": {"app.c": APP["app.c"].replace("A + ", "1 + ")},
    "header": {"inc/code.h": "#define CODE 1"},
    "included source": {"part.c": "static int part() { return 1; }"},
}


@pytest.fixture
def built(checkout, place):
    """Records the states, builds the base, and gives the options that show that output."""

    def build(base, script, **candidates):
        rivals(checkout, IGNORED | base, **candidates)
        subprocess.run(f"mkdir out bin && {script}", shell=True, cwd=checkout.root, check=True)
        outputs = [n for n in ("out", "bin", "dist", "target") if (checkout.root / n).exists()]
        return aip.CopyOptions(view=place.view, fresh=place.fresh, with_paths=tuple(outputs))

    return build


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.parametrize("flags", ["", "-s", "-O2 -flto"])
@pytest.mark.parametrize("change", BREAKS)
def test_a_script_starts_an_old_program_and_builds_another(checkout, built, change, flags):
    base = APP | {"check": "#!/bin/sh\ncc app.c -o out/lint && bin/app"}
    copy = built(base, f"cc {flags} app.c -o bin/app", broken=BREAKS[change])
    row = compare(checkout, ["broken"], "./check", copy)["broken"]
    assert (row.result, row.reason) == ("unknown", "stale_output")
    assert "bin/app" in row.cause


def test_an_old_program_does_not_fail_a_right_fix(checkout, built):
    copy = built(APP | BREAKS["header"], "cc app.c -o bin/app", fix=APP)
    assert results(checkout, ["fix"], "cc app.c -o out/lint && bin/app", copy) == ["stale_output"]


def test_one_that_is_made_when_missing_gives_the_verdict(checkout, built):
    copy = built(APP, "cc app.c -o bin/app", broken=BREAKS["header"])
    script = "cc app.c -o out/lint && (test -f bin/app || cp out/lint bin/app) && bin/app"
    assert results(checkout, ["broken"], script, copy) == ["fail"]


def test_one_that_is_rebuilt_by_a_later_command_was_still_old(checkout, built):
    copy = built(APP, "cc app.c -o bin/app", broken=BREAKS["source"])
    options = aip.VerifyOptions(run=("bin/app", "cc app.c -o bin/app"))
    assert checkout.repo.verify("broken", options, copy=copy).status == "inconclusive"


def test_old_programs_that_are_unused_or_unrelated_cost_no_run(checkout, built, tmp_path):
    script = "cc app.c -o bin/unused && cc tool.c -o bin/tool"
    copy = built(APP, script, fine={"inc/code.h": "#define CODE (0)"})
    script = f"echo >> {tmp_path}/runs && bin/tool && cc app.c -o out/app && out/app"
    assert results(checkout, ["fine"], script, copy) == ["pass"]
    assert (tmp_path / "runs").read_text() == "\n" * 2


@pytest.mark.parametrize(
    ("build", "link"),
    [
        ("cc -c f.c -o bin/f.o", "bin/f.o"),
        ("cc -c f.c -o bin/f.o && ar rc bin/libf.a bin/f.o", "bin/libf.a"),
        ("cc -shared -fPIC f.c -o bin/libf.so", "bin/libf.so"),
    ],
)
def test_a_new_program_is_linked_to_old_code(checkout, built, build, link):
    base = {"app.c": "int f(); int main() { return f(); }", "f.c": "int f() { return 0; }"}
    copy = built(base, build, broken={"f.c": "int f() { return 1; }"})
    script = f"cc -fsyntax-only f.c && cc app.c {link} -o out/app && out/app"
    assert results(checkout, ["broken"], script, copy) == ["stale_output"]


@needs("go")
@pytest.mark.parametrize("flags", ["", "-trimpath"])
def test_go(checkout, built, flags, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp() / "go"))
    tool = "package main\nfunc main() {}"
    main = 'package main\nimport (\n"os"\n"example.com/m/lib"\n)\nfunc main() { os.Exit(lib.Code) }'
    base = {"go.mod": "module example.com/m\n", "app/main.go": main, "tool/main.go": tool}
    base["lib/lib.go"] = "package lib\nconst Code = 0"
    breaks = {"constant": {"lib/lib.go": "package lib\nconst Code = 1"}}
    breaks["new"] = {"app/init.go": "package main\nfunc init() { panic(1) }"}
    copy = built(base, f"go build -buildvcs=false {flags} -o bin ./...", **breaks)
    assert results(checkout, [*breaks], "gofmt . && bin/app", copy) == ["stale_output"] * 2
    assert results(checkout, [*breaks], "bin/tool && go run ./app", copy) == ["fail"] * 2


@needs("rustc")
def test_rust(checkout, built, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)
    main = "fn main() { std::process::exit(0) }"
    base = {"app.rs": main, "tool.rs": main}
    script = "rustc app.rs -o bin/app && rustc --emit link,dep-info tool.rs --out-dir bin"
    copy = built(base, script, broken={"app.rs": main.replace("0", "1")})
    build = "rustc app.rs -o out/app"
    assert results(checkout, ["broken"], f"{build} && bin/app", copy) == ["stale_output"]
    assert results(checkout, ["broken"], f"{build} && bin/tool && out/app", copy) == ["fail"]


@pytest.mark.parametrize("old", ["bin/App.class", "bin/app.jar"])
def test_java(checkout, built, old):
    copy = built({"App.java": "good"}, f"echo App.class > {old}", broken={"App.java": "bad"})
    script = f"cat App.java > out/Lint.class && cat {old}"
    assert results(checkout, ["broken"], script, copy) == ["stale_output"]


@pytest.mark.parametrize("old", ["bin/App.class", "bin/app.jar"])
def test_a_java_constant_is_copied_into_other_classes(checkout, built, old):
    limits = "class Limits { static final int MOST = 1; int f() { return 0; } }"
    edits = {"constant": limits.replace("1", "2"), "method": limits.replace("0", "2")}
    script = (
        f"echo Limits > bin/App.class && {sys.executable} -m zipfile -c bin/app.jar bin/App.class"
    )
    copy = built(
        {"Limits.java": limits}, script, **{k: {"Limits.java": v} for k, v in edits.items()}
    )
    script = f"cat Limits.java > out/Limits.class && cat {old}"
    assert results(checkout, [*edits], script, copy) == ["stale_output", "pass"]


def test_typescript(checkout, built):
    script = "mkdir -p dist/b && cp src/a.ts dist/a.js && touch dist/b/a.js"
    copy = built({"src/a.ts": "good", "src/b/a.ts": ""}, script, broken={"src/a.ts": "bad"})
    test = "cat dist/b/a.js && grep good dist/a.js"
    for build in ("cat src/a.ts", "cp src/a.ts dist/a.mjs"):
        assert results(checkout, ["broken"], f"{build} && {test}", copy) == ["stale_output"]
    assert results(checkout, ["broken"], f"cp src/a.ts dist/a.js && {test}", copy) == ["fail"]


@pytest.mark.parametrize("workspace", ["base", "fix"])
def test_a_build_that_goes_by_its_records(checkout, built, workspace, tmp_path):
    build = "cmp src/a.ts out/seen || (mkdir -p dist out; tee dist/a.js out/seen < src/a.ts)"
    copy = built({"src/a.ts": "bad"}, build, fix={"src/a.ts": "good"})
    checkout.repo.restore("fix")
    time.sleep(0.02)
    subprocess.run(build, shell=True, cwd=checkout.root, check=True)
    checkout.repo.restore(workspace)
    script = f"cat src/a.ts >> {tmp_path}/runs; {build}; grep good dist/a.js"
    assert results(checkout, ["fix"], script, copy) == ["pass"]
    assert (tmp_path / "runs").read_text().count("good") == (1 if workspace == "fix" else 3)


def test_files_of_one_name_are_told_apart(checkout, built):
    base = {"one/util.c": "int one() { return 1; }", "two/util.c": "int two() { return 0; }"}
    base |= {"app.c": "int one(); int main() { return one(); }"}
    base |= {"tool.c": "int two(); int main() { return two(); }"}
    script = "cc app.c one/util.c -o bin/app && cc tool.c two/util.c -o bin/tool"
    copy = built(base, script, fix={"one/util.c": "int one() { return 0; }"})
    build = "cc app.c one/util.c -o out/app"
    assert results(checkout, ["fix"], f"{build} && bin/tool && out/app", copy) == ["pass"]
    assert results(checkout, ["fix"], f"{build} && bin/app", copy) == ["stale_output"]


def test_an_unsaved_build_file_is_read_from_the_workspace(checkout, built):
    copy = built({"CMakeLists.txt": 'option(T "" ON)'}, "touch out/CMakeCache.txt", fix={"a": ""})
    checkout.write({"CMakeLists.txt": 'option(T "" OFF)'})
    assert results(checkout, ["fix"], "cat out/CMakeCache.txt", copy) == ["stale_output"]


@pytest.mark.parametrize("change", ["source", "header"])
@pytest.mark.parametrize("join", ['echo "#include \\"$PWD/app.c\\""', "cat app.c"])
def test_a_program_of_generated_source(checkout, built, join, change):
    base = APP | {"app.c": APP["app.c"].replace('#include "part.c"', "int part() { return 0; }")}
    broken = {"app.c": base["app.c"].replace("A + ", "1 + ")} if change == "source" else {}
    script = f"{join} > bin/unity.c && cc -I. bin/unity.c -o bin/app"
    copy = built(base, script, broken=broken or BREAKS[change], tool={"tool.c": "int main() {}"})
    script = "cc app.c -o out/lint && cc tool.c -o out/tool && bin/app"
    assert results(checkout, ["broken", "tool"], script, copy) == ["stale_output", "pass"]


def test_source_that_came_back_with_its_directory(checkout, built):
    good, bad = "int main() { return 0; }", "int main() { return 1; }"
    copy = built({"src/app.c": good}, "true", broken={"src/app.c": bad})
    checkout.write({"out/src/app.c": bad})
    time.sleep(0.02)
    script = "cc src/app.c -o bin/app && sleep 0.02 && rm -r src && mv out/src src"
    subprocess.run(script, shell=True, cwd=checkout.root, check=True)
    script = "cc src/app.c -o out/lint && bin/app"
    assert results(checkout, ["broken"], script, copy) == ["stale_output"]


@pytest.mark.parametrize(
    ("source", "old", "build"),
    [
        ("a.cs", "bin/a.dll", "echo good > bin/a.dll && echo a.cs > bin/a.pdb"),
        ("a.c", "bin/a.wasm", "echo good > bin/a.wasm"),
        ("src/a.ts", "dist/all.js", "printf '// src/a.ts\\ngood' > dist/all.js"),
    ],
)
def test_an_old_file_is_used_while_another_is_built(checkout, built, source, old, build):
    copy = built({source: "good"}, f"mkdir dist && {build}", broken={source: "bad"})
    script = f"cp {source} out/new.dll && cp {source} dist/new.js && grep good {old}"
    assert results(checkout, ["broken"], script, copy) == ["stale_output"]
