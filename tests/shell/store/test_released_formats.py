"""Stores and remotes of each format stay readable, with the same IDs. Never regenerate a
fixture."""

import json
import shutil
from pathlib import Path

import pytest

import aip
from aip.shell.store.layout import Layout
from aip.shell.store.records import TYPE_CODES
from aip.shell.store.store import open_store
from checkouts import new_checkout
from projects import LINKS, Project, contents, refused
from tracing import needs_strace, trace

DATA = Path(__file__).parents[2] / "data"
EXPECTED = json.loads((DATA / "format-1.json").read_text())
BASE, FIX = EXPECTED["labels"]["base"], EXPECTED["labels"]["fix"]
FILES = {f"many/{number}": ("file", b"") for number in range(300)} | {
    "aip.toml": ("file", LINKS.encode()),
    "a": ("file", b"first\n"),
    "bin/run": ("exec", b"#!/bin/sh\necho ran\n"),
    "link": ("link", b"a"),
}


@pytest.fixture(params=["with its index", "from its packs"])
def repo(request, tmp_path):
    store = shutil.copytree(DATA / "format-1", tmp_path / "project/.aip")
    opened = aip.Repository.open(store.parent)
    if request.param == "from its packs":
        (store / "index.sqlite").unlink()
        assert opened.repair().unreadable_bytes == 0
    return opened


def test_every_type_of_object_is_there_and_verifies(repo):
    assert set(EXPECTED["objects"]) == set(TYPE_CODES) - {"judgement"}
    for kind, identities in EXPECTED["objects"].items():
        assert {repo.show_object(identity).type for identity in identities} == {kind}
    assert repo.verify_objects().objects == sum(map(len, EXPECTED["objects"].values()))
    assert [each.provenance for each in repo.evidence()] == ["reported", "executed"]


def test_its_names_are_kept(repo):
    assert (repo.resolve(), repo.labels()) == (BASE, EXPECTED["labels"])
    assert (repo.state(FIX).verdict, repo.state(FIX).chosen) == ("pass", True)


def test_its_last_restore_can_be_undone(repo, tmp_path):
    for state in (BASE, FIX):
        repo.materialize(state, tmp_path / state)
    shutil.copytree(tmp_path / BASE, repo.root, symlinks=True, dirs_exist_ok=True)
    assert repo.undo().head == FIX
    assert contents(repo.root) == contents(tmp_path / FIX)


def test_the_same_files_get_the_same_ids_today(repo):
    repo.restore(BASE)
    assert contents(repo.root) == FILES
    assert repo.snapshot("Start", base=f"{BASE}~1", rehash=True).state == BASE
    repo.restore(FIX)
    assert repo.snapshot("Fix", base=BASE, rehash=True).state == FIX


def test_reading_leaves_its_format_and_writing_raises_it(repo):
    marker = Path(repo.store_directory, "format")
    before = marker.read_text()
    objects = repo.verify_objects().objects
    assert marker.read_text() == before
    assert repo.get(repo.evaluate(FIX, ["bin/run"]).id).place == "fresh"
    assert (marker.read_text(), repo.verify_objects().objects > objects) == ("2\n", True)


def test_its_verdict_stands_until_the_same_command_runs_again(repo):
    with open_store(Layout(repo.root)) as store, store.transaction() as txn:
        txn.set_name(f"verdict/{FIX}", "fail")
    [*_, run] = repo.evidence(FIX)
    assert (repo.evaluate(FIX, ["true", "again"]).result, repo.state(FIX).verdict) == (
        "pass",
        "fail",
    )
    repo.evaluate(FIX, repo.get(run.id).argv)
    assert repo.state(FIX).verdict == "pass"


def test_it_is_whole_after_gc(repo, tmp_path):
    before = repo.history(), repo.evidence(), repo.decisions()
    repo.drop([repo.attempt(["touch", "new"], "Other", base=BASE).state])
    assert repo.gc(now=True).states == []
    assert (repo.history(), repo.evidence(), repo.decisions()) == before
    test_its_last_restore_can_be_undone(repo, tmp_path)


@needs_strace
def test_a_kill_at_any_step_of_its_first_write_loses_nothing(tmp_path):
    """That write raises the format, and moves the store into Git's directory."""
    points = [(name, n) for name in ("rename", "fsync") for n in range(1, 6)]
    for name, number in points:
        root = new_checkout(tmp_path / f"{name}{number}/project", {"a": ""})
        shutil.copytree(DATA / "format-1", root / ".aip")
        trace(root, ["snapshot", "-m", "New"], [name], inject=f"{name}:signal=KILL:when={number}")
        repo = aip.Repository.open(root)
        assert repo.snapshot("Again").state and repo.verify_objects().objects
        assert (repo.labels(), len(repo.evidence()), len(repo.decisions())) == (
            EXPECTED["labels"],
            2,
            1,
        )


def test_a_remote_of_format_1_is_pulled_whole_and_pushed_to(project, tmp_path):
    remote = shutil.copytree(DATA / "format-1-remote", tmp_path / "remote")
    repo = project.repo
    assert repo.pull(remote).labels == EXPECTED["labels"]
    assert ({each.id for each in repo.evidence()}, repo.state(FIX).chosen) == (
        {*EXPECTED["objects"]["evidence"]},
        True,
    )
    repo.restore(BASE)
    assert contents(project.root) == FILES
    state = project.commit({"large": bytes(range(256)) * 2000})
    repo.push(remote)
    assert state in Project(tmp_path / "other").repo.pull(remote).states


@pytest.mark.parametrize("source", ["index", "packs", "remote"])
def test_format_2_has_parts_tombstones_and_judgements(tmp_path, source):
    expected = json.loads((DATA / "format-2.json").read_text())
    if source == "remote":
        repo = Project(tmp_path / "project").repo
        repo.pull(DATA / "format-2-remote")
    else:
        store = shutil.copytree(DATA / "format-2", tmp_path / "project/.aip")
        repo = aip.Repository.open(store.parent)
        if source == "packs":
            (store / "index.sqlite").unlink()
            assert repo.repair().lost_objects == []
        assert (repo.state("fix").verdicts[0].judgement, repo.state("fix").chosen) == (
            expected["judgement"],
            True,
        )
    assert (repo.labels(), {each.id for each in repo.history()}) == (
        expected["labels"],
        {*expected["states"]},
    )
    assert repo.verify_objects().objects and repo.get(expected["judgement"]).result == "pass"
    repo.materialize("fix", tmp_path / "out")
    assert contents(tmp_path / "out") == {
        "log": ("file", b"".join(b"%d\n" % (n // 50) for n in range(70_000)) + b"fixed\n")
    }
    with refused("purged"):
        repo.materialize("leak", tmp_path / "leak")
