"""In any place, a state gets the result that it would get in the checkout, and leaves no trace."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

import aip
from checkouts import commit_all, git, new_checkout
from projects import Project, contents
from rivals import compare, results, rivals

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="written for GNU tools")
IGNORED = ".env\nbuild/\n.venv/\nnode_modules/\ndata/\n__pycache__/\n"


@pytest.fixture
def fixes(checkout):
    """The workspace holds the right one."""
    base = {".gitignore": IGNORED, "code.sh": "exit 1", "sub/file": ""}
    states = rivals(checkout, base, right={"code.sh": "exit 0"}, wrong={"code.sh": "exit 2"})
    checkout.repo.restore("right")
    return states


@pytest.mark.parametrize("way", ["argument", "variable", "link"])
def test_the_workspaces_path_leads_to_the_state(checkout, fixes, place, monkeypatch, tmp_path, way):
    (tmp_path / "alias").symlink_to(checkout.root)
    monkeypatch.setenv("REPO_ROOT", str(checkout.root))
    top = {"argument": checkout.root, "variable": "$REPO_ROOT", "link": tmp_path / "alias"}[way]
    before = contents(checkout.root)
    assert results(checkout, fixes, f"touch {top}/made; sh {top}/code.sh", place) == [
        "pass",
        "fail",
    ]
    assert contents(checkout.root) == before


def test_dependencies_are_there_and_private(checkout, fixes, place):
    checkout.write(
        {"sub/node_modules/m/index": "old", ".venv/pyvenv.cfg": "", ".venv/lib/x": "old"}
    )
    (checkout.root / "out").mkdir()
    git(checkout.root, "tag", "v1")
    before = contents(checkout.root)
    files = ".env sub/node_modules/m/index .venv/lib/x"
    script = f"""set -e; test "$(cat {files})" = "hidden valueoldold"; test "$(git tag)" = v1
        test ! -e build; test -z "$(ls out)"; test "$(git log --oneline | wc -l)" = 1
        echo new | tee {files} out/result; mkdir build; touch build/object
        git tag v2; git -c user.name=a -c user.email=a@b commit -qam Mine; sh code.sh"""
    for _ in range(2):
        assert results(checkout, fixes, script, place) == ["pass", "fail"]
    assert contents(checkout.root) == before


@pytest.mark.parametrize("below", ["", "sub"])
def test_a_linked_worktrees_git_directory_is_private(tmp_path, place, below):
    main = new_checkout(tmp_path / "main", {"sub/a": "old"})
    git(main, "worktree", "add", "../linked")
    project = Project(tmp_path / "linked" / below, bare_rules=False)
    states = rivals(project, {}, fix={"a": "new"})
    before = git(main, "log", "--all"), git(project.root, "status", "--short")
    script = "git add -A . && git -c user.name=a -c user.email=a@b commit -m Mine"
    assert results(project, states, script, place) == ["pass"]
    project.repo.attempt(["sh", "-c", f"touch new && {script}"], "Try")
    assert (git(main, "log", "--all"), git(project.root, "status", "--short")) == before


def test_what_lies_above_and_beside_is_found(checkout, fixes, place, tmp_path):
    (tmp_path / "sibling").write_text("beside")
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/own").symlink_to(checkout.root)
    script = "grep beside ../sibling && sh ../node_modules/own/code.sh"
    assert results(checkout, fixes, script, place) == ["pass", "fail"]


def test_a_shared_target_directory_is_private(checkout, fixes, place, tmp_path, monkeypatch):
    target = tmp_path / "shared/target"
    monkeypatch.setenv("CARGO_TARGET_DIR", str(target))
    script = "mkdir -p $CARGO_TARGET_DIR && mkdir $CARGO_TARGET_DIR/once && sh code.sh"
    assert results(checkout, fixes, script, place) == ["pass", "fail"]
    assert checkout.repo.evaluate("right", ["sh", "-c", script]).result == "pass"
    assert not target.parent.exists()


@pytest.mark.parametrize("inside", [True, False])
def test_an_installer_leaves_the_virtualenv_alone(checkout, place, tmp_path, monkeypatch, inside):
    base = {".gitignore": IGNORED, "pyproject.toml": "", "src/demo.py": "X = 1"}
    states = rivals(checkout, base, right={"src/demo.py": "X = 2"}, wrong={"src/demo.py": "X = 3"})
    venv = checkout.root / ".venv" if inside else tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    (site / "demo.pth").write_text(f"{checkout.root}/src\n")
    (venv / "bin/tool").write_text(
        f"#!{venv}/bin/python -I\nimport os, sys, demo\n"
        "os.mkdir(sys.prefix + '/new')\nassert demo.X == 2"
    )
    (venv / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    before = contents(venv)
    assert results(checkout, states, "tool", place) == ["pass", "fail"]
    assert checkout.repo.evaluate("right", ["sh", "-c", "tool"]).result == "pass"
    assert contents(venv) == before
    assert not (venv / "new").exists()


def test_poetry_is_given_its_environment_and_leaves_none(checkout, fixes, no_namespaces):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(checkout.root)).digest()).decode()[:8]
    home = f"{os.environ['HOME']}/.cache/pypoetry/virtualenvs"
    checkout.write(
        {"pyproject.toml": "", "poetry.lock": "", f"{home}/p-{digest}-py3/pyvenv.cfg": "its"}
    )
    script = (
        f'grep its $VIRTUAL_ENV/pyvenv.cfg && mkdir -p "${{POETRY_VIRTUALENVS_PATH:-{home}}}/new"'
    )
    assert checkout.repo.evaluate(checkout.commit(), ["sh", "-c", script]).result == "pass"
    assert os.listdir(home) == [f"p-{digest}-py3"]


def test_a_program_among_the_dependencies_is_found(checkout, fixes, place):
    checkout.write({".venv/pyvenv.cfg": "", ".venv/bin/run": "#!/bin/sh\n. ./code.sh"})
    found = checkout.repo.compare([".venv/bin/run"], states=fixes, copy=place)
    assert [row.result for row in found.candidates] == ["pass", "fail"]
    options = aip.VerifyOptions(run=(".venv/bin/run",), no_baseline=True)
    assert checkout.repo.verify("right", options, copy=place).status == "pass"


def test_files_and_directories_that_a_state_lacks_or_swaps_are_gone(checkout, place):
    base = {".gitignore": IGNORED, "package/m.txt": "", "file": "", "directory/in": ""}
    start = checkout.commit(base, label="base")
    checkout.write({"file": None, "package/m.txt": None})
    shutil.rmtree(checkout.root / "directory")
    checkout.commit({"file/in": "", "directory": ""}, label="fix")
    checkout.repo.restore(start)
    checkout.write({"package/__pycache__/m.pyc": "", "unsaved": ""})
    script = "test ! -e package -a ! -e unsaved -a -f file/in -a -f directory"
    assert results(checkout, ["fix"], script, place) == ["pass"]


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
@pytest.mark.parametrize("extra", [{}, {"reuse": True, "fresh": False}, {"with_paths": ("build",)}])
def test_the_old_output_of_deleted_source_gives_no_pass(checkout, place, extra):
    base = {
        ".gitignore": IGNORED,
        "Makefile": "test: build/lib.a\n\tcc main.c $< -o build/t && build/t\n"
        "build/lib.a: $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))\n\tar rcs $@ $^\n"
        "build/%.o: src/%.c\n\tmkdir -p build; cc -c $< -o $@\n",
        "main.c": "int a(void), b(void); int main(void) { return a() + b(); }",
        "src/a.c": "int a(void) { return 1; }",
        "src/b.c": "int b(void) { return 0; }",
        "src/unused.c": "int unused;",
    }
    fix = {"src/a.c": "int a(void) { return 0; }"}
    states = rivals(
        checkout, base, tidy=fix | {"src/unused.c": None}, broken=fix | {"src/b.c": None}
    )
    subprocess.run(["make"], cwd=checkout.root, capture_output=True)
    assert results(checkout, states, "make", replace(place, **extra)) == ["pass", "fail"]


def test_an_old_list_of_inputs_does_not_fail_a_state_that_deletes_one(checkout, views):
    states = rivals(checkout, {".gitignore": IGNORED, "old.h": ""}, fix={"old.h": None})
    checkout.write({"build/inputs": "old.h"})
    assert results(checkout, states, "ls $(cat build/inputs)") == ["pass"]


def test_the_secrets_of_a_dotenv_file_stay_out_of_the_store(checkout, fixes, place, monkeypatch):
    monkeypatch.setenv("API_KEY", "from the shell")
    checkout.write({".env": 'export API_KEY="first value"\r\nDB_PASSWORD=second-value # note\n'})
    assert results(checkout, fixes, "cat .env; sh code.sh", place) == ["pass", "fail"]
    stored = checkout.stored_bytes()
    assert b"first value" not in stored and b"second-value" not in stored


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("spelling", ["../build", "{}/build"])
def test_a_build_directory_beside_the_workspace_is_private(
    checkout, fixes, place, tmp_path, exists, spelling
):
    checkout.write({"../build/CMakeCache.txt": f"HOME={checkout.root}\n"} if exists else {})
    build, before = spelling.format(tmp_path), contents(tmp_path / "build")
    script = f"mkdir -p {build} && mkdir {build}/once && touch {build}/once/f && sh code.sh"
    assert results(checkout, fixes, script, place, jobs=2) == ["pass", "fail"]
    assert (contents(tmp_path / "build"), (tmp_path / "build").exists()) == (before, exists)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat build/a.js build/b.js", "change_not_read"),
        ("mkdir -p build; cp src/* build; cat build/b.js", "fail"),
    ],
)
def test_a_state_that_only_deletes_does_not_pass_on_an_old_copy(checkout, views, script, expected):
    base = {".gitignore": IGNORED, "src/a.js": "a", "src/b.js": "b"}
    states = rivals(checkout, base, fix={"src/b.js": None})
    checkout.write({"build/a.js": "a", "build/b.js": "b"})
    assert results(checkout, states, script) == [expected]


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
def test_what_a_plain_makefile_overlooks_is_built_again(checkout, views):
    rules = "t: build/m.o\n\tcc $< -o build/t && build/t\n"
    rules += "build/m.o: m.c\n\tmkdir -p build; cc $(F) -c $< -o $@\n"
    base = {".gitignore": IGNORED, "Makefile": rules, "m.h": "#define X 0\n"}
    base["m.c"] = '#include "m.h"\nint main(void) { return X; }'
    states = rivals(
        checkout,
        base,
        flags={"Makefile": rules + "F = -no-such-flag"},
        header={"m.h": "#define X 1\n"},
    )
    subprocess.run(["make"], cwd=checkout.root, capture_output=True, check=True)
    assert results(checkout, states, "make") == ["fail", "fail"]


def test_a_dependency_that_kept_its_size_and_date_is_copied_again(checkout, fixes, no_namespaces):
    checkout.write({"node_modules/m": "v1"})
    edit = "cd node_modules; touch -r m date; printf {} > m; touch -r date m; rm date"
    assert results(
        checkout, fixes, f"grep v1 node_modules/m && ({edit.format('v2')}) && sh code.sh"
    ) == ["pass", "fail"]
    subprocess.run(["sh", "-c", edit.format("v3")], cwd=checkout.root, check=True)
    assert results(checkout, fixes, "grep v3 node_modules/m && sh code.sh") == ["pass", "fail"]


def test_cwd_is_a_directory_of_the_state_and_the_root_is_announced(checkout, fixes, machine):
    arguments = ["compare", "right", "--", "sh", "../code.sh"]
    assert "ran at the repository's root" in checkout.cli(*arguments, cwd="sub", status=3).stdout
    data = checkout.json(*arguments[:2], "--cwd", ".", *arguments[2:], cwd="sub")
    assert (data["cwd"], checkout.repo.get(data["base"]["evidence"]).directory) == ("sub", "sub")
    checkout.write({"aip.toml": '[run]\ncwd = "sub"\nplace = "fresh"\n'})
    assert [row["place"] for row in checkout.json(*arguments)["candidates"]] == ["fresh"]


def test_each_command_of_verify_sees_the_state(checkout, fixes, place):
    commands = ("sh -c 'echo exit 0 > code.sh; rm -r sub'", "test -f sub/file", "sh code.sh")
    found = checkout.repo.verify(
        "wrong", aip.VerifyOptions(run=commands, no_baseline=True), copy=place
    )
    assert [command.status for command in found.after.commands] == ["pass", "pass", "fail"]
    assert "code.sh" in checkout.repo.get(found.after.commands[0].evidence).changed_paths


def test_a_copy_says_what_it_lacked(checkout, fixes, no_namespaces):
    checkout.write({"data/table": "", "build/object": ""})
    rows = compare(checkout, fixes, "(. ./code.sh) && cat data/table")
    assert (rows["right"].reason, rows["wrong"].result) == ("ignored_path_missing", "fail")
    assert (rows["wrong"].place, rows["wrong"].lacked) == ("fresh", ("build", "data"))
    said = checkout.cli("compare", "wrong", "--", "sh", "code.sh", status=2).stdout
    assert "the copy lacked build, data" in said
    assert "Ran in fresh copies; no view, since" in said
    with_data = aip.CopyOptions(with_paths=("data",))
    assert results(checkout, fixes, "cat data/table && sh code.sh", with_data) == ["pass", "fail"]


def test_a_build_directory_that_names_the_workspace_is_not_run(checkout, fixes, no_namespaces):
    checkout.write({"build/CMakeCache.txt": f"HOME={checkout.root}"})
    found = checkout.repo.evaluate("wrong", ["true"], copy=aip.CopyOptions(with_paths=("build",)))
    assert (found.result, found.termination) == ("unknown", "start-failed")
    assert "configures its own build" in found.cause


def test_a_recycled_copy_keeps_nothing_of_the_last_run(checkout, fixes, no_namespaces):
    clean = "test ! -e build -a ! -e junk -a ! -e pipe -a $(stat -c %a sub/file) = 644"
    for mess in ("mkdir -p build/d junk/empty; mkfifo pipe", "chmod 600 sub/file", "rm -r sub"):
        assert results(checkout, fixes, f"{clean} && {{ {mess}; sh code.sh; }}") == ["pass", "fail"]
    assert len(checkout.repo.clean().removed) == 1


def test_try_recycles_its_copy_but_never_one_with_unsaved_edits(checkout, fixes, machine):
    with pytest.raises(aip.AipError) as caught:
        checkout.repo.attempt(["sh", "-c", "echo precious > edit; exit 1"], "Try")
    for name in ("one", "two"):
        script = f"test -f .env && git status && mkdir build && touch {checkout.root}/{name}"
        made = checkout.repo.attempt(["sh", "-c", script], "Try")
        assert [change.path for change in checkout.repo.diff(made.state).changes] == [name]
    cleaning = checkout.repo.clean()
    assert [copy.directory for copy in cleaning.skipped] == [caught.value.details["directory"]]
    assert (len(cleaning.removed), checkout.changes()) == (1, {})


def test_copies_are_found_after_the_repository_is_renamed(checkout, tmp_path):
    commit_all(checkout.root)
    kept = checkout.repo.evaluate(checkout.commit(), ["true"]).directory
    checkout.root.rename(tmp_path / "renamed")
    assert [c.directory for c in aip.Repository.open(tmp_path / "renamed").clean().removed] == [
        kept
    ]
