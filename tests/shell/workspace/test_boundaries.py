"""Git's data, other stores and other worktrees are never recorded, written or deleted."""

import shutil

import pytest

import aip
from checkouts import commit_all, git, new_checkout
from projects import Project, contents, refused


def test_an_old_state_that_holds_gits_data_cannot_rewind_it(tmp_path):
    project = Project(new_checkout(tmp_path, {"a": "first"}), {"inner/.aip/format": "old"})
    old = project.commit()
    assert {".git/HEAD", "inner/.aip/format"} <= set(project.paths(old))
    project.write({"a": "second", "inner/.aip/format": "new"})
    git(tmp_path, "commit", "-am", "Second")
    later = project.commit()
    project.repo.restore(old)
    project.repo.undo()
    project.repo.set_bare_rules(False)
    log = git(tmp_path, "log", "--oneline")
    assert project.repo.undo().skipped == [".git", "inner/.aip"]
    for write, state in [(project.repo.apply, later), (project.repo.restore, old)]:
        assert write(state).skipped == [".git", "inner/.aip"]
    assert (project.root / "a").read_text() == "first"
    assert (project.root / "inner/.aip/format").read_text() == "new"
    assert git(tmp_path, "log", "--oneline") == log


def test_a_worktree_inside_is_another_workspace(checkout):
    old = checkout.commit({"agent/a": "from before it was a worktree"})
    shutil.rmtree(checkout.root / "agent")
    git(checkout.root, "worktree", "add", "agent")
    checkout.write({"agent/work": "the agent's"})
    before = contents(checkout.root / "agent")
    assert checkout.paths(checkout.commit()) == [".gitignore", "a"]
    assert checkout.repo.restore(old).skipped == ["agent"]
    checkout.repo.undo()
    assert contents(checkout.root / "agent") == before
    assert aip.Repository.open(checkout.root / "agent").root == str(checkout.root / "agent")


@pytest.mark.parametrize("kind", ["submodule", "checkout", "repository"])
def test_a_project_that_appeared_since_survives_a_restore(checkout, tmp_path, kind):
    old, inner = checkout.commit(), checkout.root / "vendor/inner"
    if kind == "submodule":
        library = new_checkout(tmp_path / "library", {"code": ""})
        git(checkout.root, "submodule", "add", library, "vendor/inner")
    elif kind == "checkout":
        new_checkout(inner, {"code": ""})
    else:
        Project(inner, {"code": ""}).commit()
    checkout.write({"vendor/inner/work": "unsaved", "vendor/plain": "goes"})
    before = contents(inner)
    assert "vendor/inner/work" in checkout.repo.restore(old).kept
    assert contents(inner) == before
    assert not (checkout.root / "vendor/plain").exists()
    assert kind != "repository" or aip.Repository.open(inner).verify_objects().objects


def test_a_git_directory_under_another_name_is_not_recorded(tmp_path):
    git(tmp_path, "init", "--separate-git-dir", "data")
    project = Project(tmp_path, {"a": ""}, bare_rules=False)
    assert project.paths(project.commit()) == ["a"]


def test_a_sparse_checkout_that_changed_costs_no_file(checkout):
    checkout.write({"one/f": "1", "two/f": "2"})
    commit_all(checkout.root)
    wide = checkout.commit()
    git(checkout.root, "sparse-checkout", "set", "one")
    narrow = checkout.commit({"a": "edited while narrow"})
    git(checkout.root, "sparse-checkout", "disable")
    assert checkout.repo.restore(narrow).kept == ["two/f"]
    checkout.repo.restore(wide)
    assert [change.path for change in checkout.repo.apply(narrow).changes] == ["a"]
    assert (checkout.root / "two/f").read_text() == "2"


@pytest.mark.parametrize("in_checkout", [True, False])
def test_a_bare_repository_is_never_rewound(tmp_path, in_checkout):
    other, root = new_checkout(tmp_path / "other", {"a": ""}), tmp_path / "root"
    project = Project(new_checkout(root, {}) if in_checkout else root, bare_rules=False)
    git(root, "clone", "--bare", other, "mirror")
    old = project.commit()
    assert ("mirror/HEAD" in project.paths(old)) == in_checkout
    commit_all(other)
    git(other, "push", root / "mirror", "main")
    before = contents(root / "mirror")
    project.repo.restore(old)
    assert contents(root / "mirror") == before
    with refused("invalid-destination", "Git's own data"):
        aip.Repository.init(root / "mirror/refs")


def test_only_a_checkout_that_its_state_knew_loses_files_to_a_restore(checkout):
    plain = checkout.commit({"inner/code": ""})
    new_checkout(checkout.root / "inner", {})
    nested = checkout.commit({"a": "second"})
    checkout.write({"inner/work": ""})
    assert checkout.repo.restore(plain).kept == ["inner/work"]
    assert [change.path for change in checkout.repo.restore(nested).changes] == ["a", "inner/work"]


def test_a_submodule_that_is_not_checked_out_stays_empty(checkout, tmp_path):
    git(checkout.root, "submodule", "add", new_checkout(tmp_path / "library", {"code": ""}), "lib")
    commit_all(checkout.root)
    full = checkout.commit()
    git(checkout.root, "submodule", "deinit", "lib")
    assert checkout.repo.restore(full).skipped == ["lib"]
    git(checkout.root, "submodule", "update", "--init")
