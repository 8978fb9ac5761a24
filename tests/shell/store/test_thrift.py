"""A run reads its own state, a store need not be writable, and copies do not pile up unseen."""

import os
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from packs import opened, spoil
from projects import AIP, refused


def test_damage_in_history_stops_materialize_and_no_run(project, tmp_path):
    project.commit({"old": "long gone, and long enough to spoil", "a": "a"})
    spoil(project, project.repo.files().files[1].artifact)
    project.commit({"old": None})
    project.commit({"a": "b"})
    assert project.repo.evaluate("HEAD", ["true"]).result == "pass"
    assert project.repo.attempt(["true"], "Try").state
    with refused("damaged"):
        project.repo.materialize("HEAD", tmp_path / "out")


@pytest.mark.parametrize("has_log", [False, True])
def test_a_read_only_store_can_be_read(project, tmp_path, has_log):
    """With a log, the last commit is in that alone."""
    project.commit({"a": "first"})
    with opened(project) if has_log else nullcontext() as store:
        if store:
            store.head()
        state = project.commit({"a": "second"})
        shutil.copytree(project.root, root := tmp_path / "frozen")
    for path in [root, *root.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    as_user = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    if subprocess.run([*as_user, "true"]).returncode:
        pytest.skip("root can write anything")

    def run(*arguments):
        return subprocess.run(
            [*as_user, *AIP, *arguments], cwd=root, capture_output=True, text=True
        )

    readers = [
        "history",
        "status",
        "diff HEAD",
        "object verify --all",
        "materialize HEAD --to ../out",
        "push ../remote",
    ]
    assert [run(*command.split()).stderr for command in readers] == [""] * len(readers)
    assert state[:10] in run("history").stdout
    assert "read-only" in run("snapshot", "-m", "New").stderr


def test_copies_of_over_5_gb_are_remarked_on(project):
    project.commit({"a": "a"})
    assert project.cli("evaluate", "HEAD", "--", "true").stderr == ""
    for command in (["truncate", "-s", "6G", "sparse"], ["true"]):
        project.commit({".aipignore": "sparse"})
        assert "kept copies take 6.4 GB" in project.cli("evaluate", "HEAD", "--", *command).stderr
    project.repo.clean()
    assert project.repo.kept_bytes() == 0
