"""What the workspace built earlier never decides for changed source."""

import os
import shutil
import subprocess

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
    main = 'package main\nimport "os"\nfunc main() { os.Exit(0) }'
    base = {"go.mod": "module example.com/m\n", "app/main.go": main, "tool/main.go": main}
    script = f"go build -buildvcs=false {flags} -o bin ./..."
    copy = built(base, script, broken={"app/main.go": main.replace("0", "1")})
    assert results(checkout, ["broken"], "gofmt app && bin/app", copy) == ["stale_output"]
    assert results(checkout, ["broken"], "bin/tool && go run ./app", copy) == ["fail"]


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


def test_typescript(checkout, built):
    script = "mkdir dist && cp src/a.ts dist/a.js && touch dist/b.js"
    copy = built({"src/a.ts": "good"}, script, broken={"src/a.ts": "bad"})
    test = "grep good dist/a.js dist/b.js"
    assert results(checkout, ["broken"], f"cat src/a.ts && {test}", copy) == ["stale_output"]
    assert results(checkout, ["broken"], f"cp src/a.ts dist/a.js && {test}", copy) == ["fail"]
