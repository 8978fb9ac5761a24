"""The stamp cache may make a scan faster, and must never change its answer."""

import mmap
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aip
import edits
from aip.shell.system import engine, files, lock, progress
from aip.shell.workspace import stat_pass
from projects import AIP, LINKS, Project, eventually


@given(
    st.lists(st.tuples(st.lists(edits.EDITS, max_size=5), st.booleans()), max_size=6),
    st.sampled_from([0, 200]),
)
def test_a_cached_scan_equals_a_naive_one(tmp_path_factory, rounds, quiet):
    project = Project(
        tmp_path_factory.mktemp("cached"), {"aip.toml": LINKS, "a/a": "0", "b/a/b": "0"}
    )
    # With many quiet directories, a small change only amends the cache.
    for number in range(quiet):
        (project.root / f"quiet{number}").mkdir()
    for changes, records in rounds:
        for change in changes:
            edits.make(project.root, *change)
        repository = aip.Repository.open(project.root)
        if records:
            repository.snapshot("Edit")
        assert edits.scanned(repository) == edits.naive(project.root)
        # This one stays open, and catches up with what the others wrote.
        assert edits.scanned(project.repo) == edits.naive(project.root)
    assert project.repo.verify_objects().objects


def trusted(root, name, clock):
    with files.open_directory(str(root)) as fd:
        [(stamps, *_)] = engine.read_files(fd, [("", [name])], clock, None, progress.silent)
    return bool(stamps[0] & 1)


def test_a_write_in_the_tick_of_the_scan_is_not_trusted(tmp_path):
    """The file serves as its own clock, which is what a coarse clock makes of two close writes."""
    (tmp_path / "f").write_text("one")
    with open(tmp_path / "f") as same_tick:
        assert not trusted(tmp_path, "f", engine.Clock(same_tick.fileno()))
    time.sleep(0.03)
    with open(tmp_path / "later", "w") as later:
        assert trusted(tmp_path, "f", engine.Clock(later.fileno()))
        with open(tmp_path / "f", "a"):
            assert not trusted(tmp_path, "f", engine.Clock(later.fileno()))


def test_a_second_write_through_a_shared_mapping_is_seen(project):
    project.write({"f": "0" * 4096})
    with open(project.root / "f", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        mapping[0:1] = b"1"
        time.sleep(3)
        project.commit()
        mapping[0:1] = b"2"
        assert project.repo.snapshot("Again").counts.modified == 1


def reads(project, *flags):
    return "reading files" in project.cli("status", "-v", *flags).stderr


def test_a_warm_scan_reads_nothing_unless_asked_to(project):
    project.commit({"a/b": "x"})
    eventually(lambda: not reads(project))
    assert reads(project, "--rehash")


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a tmpfs")
def test_on_tmpfs_everything_is_read():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        project = Project(Path(directory), {"f": "x"})
        time.sleep(0.03)
        project.commit()
        assert reads(project) and reads(project)


@pytest.mark.parametrize("lost", ["stamps", "stamps.recent"])
def test_a_small_change_only_amends_the_cache_and_either_file_may_go(project, lost):
    project.commit({f"d{number}/f": "x" for number in range(200)})
    eventually(lambda: not reads(project))
    project.repo.status(rehash=True)
    whole = (project.root / ".aip/stamps").read_bytes()
    shutil.rmtree(project.root / "d1")
    project.commit({"d0/f": "edited"})
    assert (project.root / ".aip/stamps").read_bytes() == whole
    assert project.json("status")["changes"] == []
    (project.root / ".aip" / lost).unlink()
    assert project.json("status")["changes"] == []


def test_an_early_stat_pass_is_dropped_if_another_command_rewrote_files(project, monkeypatch):
    first, second = project.commit({"f": "1"}), project.commit({"f": "2"})
    eventually(lambda: not reads(project))
    stat_pass.start_early(str(project.root))
    time.sleep(0.05)
    monkeypatch.setattr(stat_pass, "_HEAD_START_SECONDS", 600)
    project.cli("restore", first)
    project.repo.restore(second)
    assert (project.root / "f").read_text() == "2"


def test_no_early_stat_pass_starts_beside_a_writer(project):
    """It may be a restore that will change files and then die, without a commit to show for it."""
    first = project.commit({"f": "1"})
    eventually(lambda: not reads(project))
    with lock.WriterLock(str(project.root / ".aip/workspace-lock")):
        argv = [*AIP, "restore", first]
        waiting = subprocess.Popen(argv, cwd=project.root, stderr=subprocess.PIPE)
        assert b"waiting" in waiting.stderr.readline()
        project.write({"f": "2"})
    waiting.communicate()
    assert (project.root / "f").read_text() == "1"


def test_a_copied_repository_gives_its_own_answers(project, tmp_path):
    project.commit({"f": "one", "g": "same"})
    shutil.copytree(project.root, tmp_path / "twin")
    (tmp_path / "twin/f").write_text("two")
    assert [change.path for change in aip.Repository.open(tmp_path / "twin").status().changes] == [
        "f"
    ]
