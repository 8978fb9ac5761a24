"""A store written in format 1 stays readable, with the same IDs. Never regenerate the fixture."""

import json
import shutil
from pathlib import Path

import pytest

import aip
from aip.shell.store.layout import Layout
from aip.shell.store.records import TYPE_CODES
from aip.shell.store.store import open_store
from projects import LINKS, contents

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
