"""Many processes and threads on one repository, and races for one destination."""

import json
import os
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import aip
from aip.core.model.objects import Intent
from aip.shell.system.lock import WriterLock
from aip.shell.workspace import materialize
from packs import opened
from projects import contents, refused

FILES = {"a": "a", "dir/b": "b"}
WORKERS = 16


def test_sixteen_processes(project, tmp_path):
    base = project.commit(FILES)
    project.sibling(base, {"a": "fixed"}, label="fix")

    def commands(n):
        recording = [
            ["snapshot", "-m", f"Snapshot {n}", "--label", f"s{n}"],
            ["evaluate", base, "--", "true"],
            ["try", "--base", base, "-m", "Try", "--", "touch", f"made-{n}"],
            ["evidence", "add", "--command", f"make {n}", "--result", "pass"],
        ]
        others = [["restore", "fix"], ["object", "verify", "--all"], ["clean"], ["repair"]]
        others += [["materialize", base, "--to", tmp_path / f"copy-{n}"], ["history"]]
        others += [["apply", "fix"], ["diff", "fix"]]
        return [recording[n % 4], others[n % 8]][:: 1 if n < 8 else -1]

    def work(n):
        return [project.json(*each, env={"AIP_LOCK_TIMEOUT": "100"}) for each in commands(n)]

    with ThreadPoolExecutor(WORKERS) as pool:
        replies = [reply for replies in pool.map(work, range(WORKERS)) for reply in replies]
    reported = {reply[key] for reply in replies for key in ("id", "state") if key in reply}
    assert len(reported) >= WORKERS
    assert all(project.repo.verify_objects(identity).objects for identity in reported)
    assert set(project.repo.labels()) == {"fix", "s0", "s4", "s8", "s12"}
    assert project.repo.verify_objects().objects


def test_sixteen_threads_on_one_repository(project, tmp_path):
    repo, base = project.repo, project.commit(FILES)
    fix, start = project.sibling(base, {"a": "fixed"}), threading.Barrier(WORKERS)

    def status():
        # It takes no lock, so a restore can change a file under it.
        try:
            return repo.status().head
        except aip.AipError as error:
            assert error.code == "workspace-changed"
            return base

    def work(n):
        calls = [
            lambda: repo.snapshot(f"Snapshot {n}", label=f"s{n}").state,
            lambda: repo.evaluate(base, ["true"]).id,
            lambda: repo.attempt(["touch", f"made-{n}"], "Try", base=base).state,
            lambda: repo.restore([base, fix][n % 2]).state,
            lambda: repo.materialize(fix, tmp_path / f"copy-{n}").state,
            lambda: repo.verify_objects() and repo.history()[-1].id,
            lambda: repo.clean() and repo.add_evidence(f"make {n}", "fail").id,
            lambda: repo.apply(fix).state,
            lambda: repo.undo().state,
            status,
        ]
        if n % 4 == 0:
            calls.append(lambda: repo.repair().head)
        start.wait()
        return [call() for call in calls[n % 10 :] + calls[: n % 10]]

    with ThreadPoolExecutor(WORKERS) as pool:
        reported = {each for found in pool.map(work, range(WORKERS)) for each in found}
    assert all(repo.verify_objects(identity).objects for identity in reported)
    assert len(repo.labels()) == WORKERS
    assert len(repo.evidence()) == 2 * WORKERS
    assert repo.status() == repo.status(rehash=True)
    assert repo.verify_objects().objects


def test_concurrent_snapshots_form_one_chain(project):
    root = project.repo.resolve()
    with ThreadPoolExecutor(WORKERS) as pool:
        made = set(pool.map(lambda n: project.commit(title=f"{n}"), range(WORKERS)))
    assert {project.repo.resolve(f"HEAD~{n}") for n in range(WORKERS + 1)} == made | {root}


def test_readers_never_wait_and_writers_give_up(project, tmp_path, monkeypatch):
    monkeypatch.setenv("AIP_LOCK_TIMEOUT", "50ms")
    state = project.commit(FILES)
    with WriterLock(str(project.root / ".aip/lock")):
        assert project.repo.status().head == state
        assert project.repo.materialize(state, tmp_path / "copy").files == 2
        with refused("lock-timeout", "for 50ms"):
            project.commit()


def test_a_writer_that_waited_for_a_repair_loses_nothing(project):
    with opened(project) as store:
        project.repo.repair()
        with store.transaction() as txn:
            identity = txn.put(Intent("Late"))
    assert project.repo.intent(identity).title == "Late"
    assert project.repo.verify_objects().objects


def test_a_writer_whose_index_was_deleted_is_refused(project):
    with opened(project) as store:
        for path in project.root.glob(".aip/index.sqlite*"):
            path.unlink()
        project.repo.repair()
        with refused("storage", "was rebuilt"), store.transaction():
            pass
    assert project.repo.verify_objects(project.commit(FILES)).objects


def test_one_of_two_materializations_gets_the_destination(project, tmp_path, monkeypatch):
    states = [project.commit({"a": text}) for text in "01"]
    both_checked, verify = threading.Barrier(2), materialize.verify_graph

    def verify_together(*arguments, **options):
        both_checked.wait(60)
        return verify(*arguments, **options)

    monkeypatch.setattr(materialize, "verify_graph", verify_together)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(project.repo.materialize, each, tmp_path / "copy") for each in states]
    [winner] = [number for number, run in enumerate(runs) if not run.exception()]
    assert runs[1 - winner].exception().code == "destination-exists"
    assert contents(tmp_path / "copy") == {"a": ("file", b"%d" % winner)}


@pytest.mark.parametrize("replacement", ["directory", "link"])
def test_a_replaced_destination_is_left_alone(project, tmp_path, monkeypatch, replacement):
    state, copy, unpack = project.commit(FILES), tmp_path / "copy", materialize.unpack
    theirs = copy if replacement == "directory" else tmp_path / "theirs"

    def replace_first(*arguments, **options):
        copy.rename(tmp_path / "moved")
        theirs.mkdir()
        (theirs / "precious").write_text("theirs")
        if replacement == "link":
            copy.symlink_to(theirs)
        unpack(*arguments, **options)

    monkeypatch.setattr(materialize, "unpack", replace_first)
    with refused("materialize-failed", "was replaced"):
        project.repo.materialize(state, copy)
    assert contents(theirs) == {"precious": ("file", b"theirs")}


MANY_SNAPSHOTS = """
import aip, json, os, sys
repo, seen = aip.Repository.open(), []
for number in range(int(sys.argv[1])):
    with open("counter", "w") as file:
        file.write(str(number))
    before = os.path.getsize(".aip/packs/00000001.pack")
    repo.snapshot("Count")
    grown = os.path.getsize(".aip/packs/00000001.pack") - before
    seen.append((len(os.listdir("/dev/fd")), grown))
repo.verify_objects()
print(json.dumps([seen[1], seen[-1], len(repo.history())]))
"""


@pytest.mark.parametrize("count", [300, pytest.param(2000, marks=pytest.mark.slow)])
def test_many_snapshots_need_no_more_descriptors_or_files(project, count):
    output = subprocess.check_output(
        [sys.executable, "-c", MANY_SNAPSHOTS, str(count)],
        cwd=project.root,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    second, last, states = json.loads(output)
    assert states == count + 1
    assert last[0] == second[0]
    assert last[1] < 1.1 * second[1]
    assert os.listdir(project.root / ".aip/packs") == ["00000001.pack"]
