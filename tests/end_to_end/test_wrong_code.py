"""Verdicts about the wrong code, end to end. Each case gives a false pass with plain copies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import aip
from projects import LINKS

CHECK = "import calc.add; assert calc.add.add(1, 2) == 3"


@pytest.fixture
def editable(project):
    """A project installed editable, whose workspace holds the good fix."""
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True
    )
    [site] = (project.root / ".venv/lib").glob("*/site-packages")
    (site / "calc.pth").write_text(f"{project.root}/src\n")
    good = {"src/calc/__init__.py": "", "src/calc/add.py": "def add(a, b): return a + b\n"}
    base = project.commit({".aipignore": ".venv/\n__pycache__/\n"} | good, label="good")
    project.sibling(base, {"src/calc/add.py": "def add(a, b): return a - b\n"}, label="broken")
    project.sibling(base, {"src/calc/add.py": None}, label="deleted")
    return project


@pytest.mark.parametrize(
    "argv", [["python", "-c", CHECK], ["sh", "-c", f"PYTHONPATH=. python -c '{CHECK}'"]]
)
@pytest.mark.parametrize("brought", [(), (".venv",)])
def test_each_state_is_tested_on_its_own_code(editable, monkeypatch, argv, brought):
    monkeypatch.setenv("PATH", f"{editable.root}/.venv/bin:{os.environ['PATH']}")
    copy = aip.CopyOptions(with_paths=brought)
    results = [
        editable.repo.evaluate(state, argv, copy=copy) for state in ("good", "broken", "deleted")
    ]
    assert [each.result for each in results] == ["pass", "fail", "fail"]
    assert "editable-install" in editable.repo.get(results[0].id).redirected


def test_redirection_can_be_turned_off(editable):
    data = editable.json(
        "evaluate", "broken", "--no-redirect", "--", editable.root / ".venv/bin/python", "-c", CHECK
    )
    assert (data["result"], data["redirected"]) == ("pass", [])


def test_code_that_still_comes_from_the_workspace_gives_no_verdict(editable, tmp_path, monkeypatch):
    monkeypatch.setenv("AIP_NAMESPACES", "0")
    (tmp_path / "run.py").write_text(
        f"import runpy; runpy.run_path('{editable.root}/src/calc/add.py')"
    )
    argv = [f"{editable.root}/.venv/bin/python", f"{tmp_path}/run.py"]
    result = editable.repo.evaluate("broken", argv)
    assert (result.result, result.exit_code) == ("unknown", 0) and "src/calc/add.py" in result.cause
    options = aip.VerifyOptions(run=(" ".join(argv),), no_baseline=True)
    assert editable.repo.verify("broken", options).reason == "wrong_code"


def test_rules_that_the_workspace_gains_later_do_not_hide_the_states_code(editable):
    editable.write({".aipignore": ".venv/\nsrc/\n"})
    argv = [editable.root / ".venv/bin/python", "-c", CHECK]
    results = [
        editable.repo.evaluate(state, argv).result for state in ("good", "broken", "deleted")
    ]
    assert results == ["pass", "fail", "fail"]


@pytest.mark.parametrize("reuse", [False, True])
def test_a_recorded_absolute_link_leads_into_the_copy(project, reuse):
    copy, before = (
        aip.CopyOptions(reuse=reuse),
        project.commit({"aip.toml": LINKS, "real/f": "workspace"}),
    )
    project.repo.evaluate(before, ["true"], copy=copy)
    (project.root / "lib").symlink_to(project.root / "real")
    project.commit()
    made = project.repo.attempt(["sh", "-c", "echo candidate > lib/f"], "Fix")
    assert (made.counts, project.changes()) == (aip.Counts(modified=1), {})
    for _ in range(2):
        result = project.repo.evaluate(made.state, ["grep", "candidate", "lib/f"], copy=copy)
        assert (result.result, result.workspace, result.redirected) == (
            "pass",
            "unchanged",
            ("links",),
        )


def test_search_paths_that_link_to_recorded_code_lead_into_the_copy(project, monkeypatch):
    tool = "#!/bin/sh\necho {}\n"
    base = project.commit(
        {".aipignore": "node_modules\n", "a/tool": tool.format("good"), "node_modules/dep/f": "dep"}
    )
    for link, target in {
        "node_modules/@scope/a": "../../a",
        "node_modules/.bin/tool": "../@scope/a/tool",
    }.items():
        (project.root / link).parent.mkdir()
        (project.root / link).symlink_to(target)
    broken, deleted = (
        project.sibling(base, {"a/tool": text}) for text in (tool.format("bad"), None)
    )
    monkeypatch.setenv("NODE_PATH", f"{project.root}/node_modules")
    monkeypatch.setenv("PATH", f"{project.root}/node_modules/.bin:{os.environ['PATH']}")
    argv = ["sh", "-c", 'tool; "$NODE_PATH/@scope/a/tool"; cat "$NODE_PATH/dep/f"']
    logs = [
        project.repo.log(project.repo.evaluate(state, argv).id).text for state in (broken, deleted)
    ]
    assert logs == ["bad\nbad\ndep", "dep"]


def test_a_test_that_commits_cannot_move_the_real_branch(project, monkeypatch):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    project.commit({".aipignore": ".git\n"})
    monkeypatch.setenv("GIT_DIR", f"{project.root}/.git")
    result = project.repo.evaluate("HEAD", ["sh", "-c", 'test -z "$GIT_DIR"'])
    assert (result.result, result.redirected) == ("pass", ("GIT_DIR",))


@pytest.fixture
def monorepo(project, tmp_path):
    project.write(
        {
            ".aipignore": "node_modules\n",
            "packages/a/index.js": "good",
            "node_modules/dep/index.js": "dep",
        }
    )
    (tmp_path / "outside").write_text("outside")
    links = {
        "relative": "../packages/a",
        "absolute": project.root / "packages/a",
        "escapes": "../../outside",
    }
    for name, target in links.items():
        (project.root / "node_modules" / name).symlink_to(target)
    project.sibling(project.commit(), {"packages/a/index.js": "broken"}, label="broken")
    return project


@pytest.mark.parametrize("reuse", [[], ["--reuse"]])
def test_dependencies_resolve_inside_the_copy_and_cannot_be_altered(monorepo, reuse):
    script = "cd node_modules; cat rel*/* abs*/* escapes dep/*; echo x | tee dep/index.js > dep/y"
    for _ in range(2):
        data = monorepo.json(
            "evaluate", "broken", "--with", "node_modules/", *reuse, "--", "sh", "-c", script
        )
        assert monorepo.repo.log(data["id"]).text == "brokenbrokenoutsidedep"
    assert (data["workspace"], monorepo.repo.show_object(data["id"]).object["with"]) == (
        "unchanged",
        ["node_modules"],
    )
    assert (monorepo.root / "node_modules/dep/index.js").read_text() == "dep"


def test_a_dependency_that_is_itself_a_link_is_copied(monorepo, tmp_path):
    os.rename(monorepo.root / "node_modules", tmp_path / "shared")
    (monorepo.root / "node_modules").symlink_to(tmp_path / "shared")
    monorepo.write({"aip.toml": '[run]\nwith = ["node_modules", "not-installed"]'})
    result = monorepo.repo.evaluate("HEAD", ["sh", "-c", "echo x > node_modules/dep/index.js"])
    assert (result.result, result.with_paths) == ("pass", ("node_modules",))
    assert not Path(result.directory, "node_modules").is_symlink()
    assert (tmp_path / "shared/dep/index.js").read_text() == "dep"


@pytest.mark.parametrize("path", ["packages", "missing", "..", ".", ".aip"])
def test_only_ignored_paths_of_the_workspace_can_be_brought(monorepo, path):
    assert monorepo.json("evaluate", "HEAD", "--with", path, "--", "true", status=1)[
        "code"
    ].startswith("invalid-")
