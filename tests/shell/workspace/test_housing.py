"""The store lives where Git's commands cannot remove it, and moves there whole."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import aip
from checkouts import commit_all, git, new_checkout
from projects import Project, refused

FORMAT_1 = Path(__file__).parents[2] / "data/format-1"


def test_init_writes_nothing_that_git_shows(checkout):
    checkout.commit()
    assert git(checkout.root, "status", "--porcelain", "--ignored") == "!! .env\n"
    assert checkout.json("init", status=1)["code"] == "already-initialized"


@pytest.mark.parametrize("below", ["", "sub/project"])
@pytest.mark.parametrize("command", ["clean -ffdx", "stash --all"])
def test_git_cannot_remove_a_state(tmp_path, below, command):
    top = new_checkout(tmp_path, {"sub/project/a": "first"})
    project = Project(top / below, bare_rules=False)
    state = project.commit({"only-here": "fix"})
    git(top, *command.split())
    assert project.json("state", "show")["id"] == state
    project.repo.restore(state)
    assert (project.root / "only-here").read_text() == "fix"


@pytest.fixture
def older(tmp_path):
    """A repository whose store was made before its checkout."""
    project = Project(tmp_path / "project", {"a": "first"}, bare_rules=False)
    project.commit(label="first")
    git(project.root, "init")
    commit_all(project.root)
    return project


@pytest.mark.parametrize("command", [["snapshot", "-m", "New"], ["restore", "first"]])
def test_an_older_store_moves_at_its_next_write(older, command):
    older.write({"a": "second"})
    older.cli("status")
    assert (older.root / ".aip").exists()
    older.cli(*command)
    assert sorted(os.listdir(older.root)) == [".git", "a"]
    assert older.repo.store_directory == str(older.root / ".git/aip")
    assert older.paths("first") == ["a"]


def test_a_store_moves_to_another_filesystem(older, monkeypatch):
    rename, history = os.rename, older.repo.history()

    def within_one_directory(source, target, **options):
        if os.path.dirname(source) != os.path.dirname(target):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(source, target, **options)

    monkeypatch.setattr(os, "rename", within_one_directory)
    older.commit()
    assert not (older.root / ".aip").exists()
    assert older.repo.labels() == {"first": history[-1].id}
    assert older.repo.verify_objects().objects


@pytest.mark.skipif(sys.platform != "linux", reason="the watcher needs inotify")
def test_a_watcher_moves_with_its_store(tmp_path):
    project = Project(tmp_path, {"a": "first"}, bare_rules=False)
    project.repo.start_watching()
    try:
        git(tmp_path, "init")
        project.commit()
        project.write({"a": "second"})
        assert (project.repo.watch_status().running, project.changes()) == (True, {"a": "modified"})
    finally:
        project.repo.stop_watching()


def test_a_released_store_follows_git_and_moves_whole(tmp_path):
    root = new_checkout(tmp_path, {".gitignore": ".env", ".env": ""})
    shutil.copytree(FORMAT_1, root / ".aip")
    repo = aip.Repository.open(root)
    labels, evidence = repo.labels(), repo.evidence()
    assert [each.path for each in repo.files(repo.snapshot("New").state).files] == [".gitignore"]
    git(root, "clean", "-ffdx")
    assert (repo.labels(), repo.evidence()) == (labels, evidence)
    assert repo.verify_objects().objects


def test_the_store_of_a_renamed_root_is_pointed_to(tmp_path):
    Project(new_checkout(tmp_path, {"old/a": ""}) / "old", bare_rules=False).commit()
    git(tmp_path, "mv", "old", "new")
    with refused("not-a-repository") as caught:
        aip.Repository.open(tmp_path / "new")
    assert ".git/aip-roots/old/.aip" in caught.value.hint


@pytest.fixture
def theirs():
    """A repository of user 12345, which root is about to use."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        project = Project(Path(directory, "project"), bare_rules=False)
        project.commit({"a": "first", "d/b": "first"}, label="first")
        project.commit({"a": "second", "d/b": None})
        (project.root / "d").rmdir()
        try:
            for path in [project.root, *project.root.rglob("*")]:
                os.lchown(path, 12345, 12345)
        except OSError:
            pytest.skip("only root can give files away")
        yield project


def test_a_command_under_sudo_leaves_nothing_of_roots(theirs):
    theirs.cli("restore", "first")
    assert {path.lstat().st_uid for path in theirs.root.rglob("*")} == {12345}


def test_another_users_repository_is_called_that(theirs):
    os.seteuid(23456)
    try:
        with refused("storage", "belongs to another user"):
            aip.Repository.open(theirs.root).resolve()
    finally:
        os.seteuid(0)


def test_init_outside_git_says_that_its_rules_do_not_count(project, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    (plain / ".gitignore").write_text("out/\n")
    assert ".gitignore does not count" in project.cli("init", cwd=plain).stdout
