"""A watched scan must equal a full one, whatever happens to the tree or to the watcher."""

import mmap
import os
import shutil
import signal
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aip
import edits
from projects import LINKS, Project, eventually, is_alive

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the watcher needs inotify")
TREE = {"aip.toml": LINKS, "a/a": "0", "b/a/b": "0", "quiet/f": "0"}


@contextmanager
def watching(root):
    project = Project(root, TREE)
    project.commit()
    project.pid = project.repo.start_watching().pid
    try:
        yield project
    finally:
        project.repo.stop_watching()


@pytest.fixture
def watched(tmp_path):
    with watching(tmp_path / ("long" * 30)) as project:
        yield project


@contextmanager
def overflowing(project):
    """What happens inside is lost: the watcher is stopped, and its queue is already full."""
    os.kill(project.pid, signal.SIGSTOP)
    try:
        for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 2):
            os.utime(project.root / ("quiet/f", "aip.toml")[number % 2])
        yield
    finally:
        os.kill(project.pid, signal.SIGCONT)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.lists(
        st.tuples(st.lists(edits.EDITS, max_size=5), st.integers(0, 7)), min_size=4, max_size=12
    )
)
def test_a_watched_scan_equals_a_naive_one(tmp_path_factory, rounds):
    with watching(tmp_path_factory.mktemp("watched")) as project:
        for changes, luck in rounds:
            with overflowing(project) if luck == 7 else nullcontext():
                for change in changes:
                    edits.make(project.root, *change)
            repository = project.repo if luck % 2 else aip.Repository.open(project.root)
            if luck < 3:
                repository.snapshot("Edit")
            assert edits.scanned(repository) == edits.naive(project.root)


def checked(project):
    """How many directories a scan looks at."""
    log = project.cli("status", "-v").stderr
    return int(log.partition("checking stamps")[2].partition("count=")[2].split()[0])


def test_only_touched_directories_are_checked(watched):
    eventually(lambda: checked(watched) == 0)
    watched.write({"b/a/b": "1"})
    assert (checked(watched), watched.changes()) == (1, {"b/a/b": "modified"})
    status = watched.json("watch", "start")
    assert (status["running"], status["pid"], status["directories"]) == (True, watched.pid, 5)
    assert (watched.root / ".aip/watch/socket").stat().st_mode & 0o077 == 0


def test_an_overflow_makes_the_scan_do_everything(watched):
    eventually(lambda: checked(watched) == 0)
    with overflowing(watched):
        watched.write({"a/a": "lost event"})
    assert watched.changes() == {"a/a": "modified"}


def test_a_replaced_directory_is_watched_afresh(watched):
    shutil.rmtree(watched.root / "b")
    watched.commit({"b/a/b": "new directory", "c/d/e": "new"})
    for text in "12":
        watched.commit()
        watched.write({"b/a/b": text, "c/d/e": text})
        assert watched.changes() == {"b/a/b": "modified", "c/d/e": "modified"}


def test_files_with_several_links_are_always_checked(watched, tmp_path):
    eventually(lambda: checked(watched) == 0)
    os.link(watched.root / "a/a", watched.root / "b/twin")
    os.link(watched.root / "a/a", tmp_path / "outside")
    watched.commit()
    (tmp_path / "outside").write_text("through the link")
    assert watched.changes() == {"a/a": "modified", "b/twin": "modified"}


@pytest.mark.parametrize("stays", [True, False])
def test_a_write_through_a_new_hard_link_is_seen(watched, tmp_path, stays):
    eventually(lambda: checked(watched) == 0)
    os.link(watched.root / "a/a", tmp_path / "outside")
    (tmp_path / "outside").write_text("1")
    if not stays:
        (tmp_path / "outside").unlink()
    assert watched.changes() == {"a/a": "modified"}


@pytest.mark.parametrize("opened_first", [True, False])
def test_a_write_through_a_new_mapping_is_seen(watched, opened_first):
    if opened_first:
        watched.repo.stop_watching()
    with open(watched.root / "a/a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        watched.repo.start_watching()
        eventually(lambda: checked(watched) == 1)
        mapping[:] = b"1"
        assert watched.changes() == {"a/a": "modified"}
    watched.commit()
    eventually(lambda: checked(watched) == 0)


def test_a_killed_or_restarted_watcher_loses_nothing(watched):
    os.kill(watched.pid, signal.SIGKILL)
    eventually(lambda: not is_alive(watched.pid))
    watched.write({"a/a": "while it was down"})
    assert not watched.repo.watch_status().running
    assert watched.repo.start_watching().pid != watched.pid
    assert watched.changes() == {"a/a": "modified"}
    assert not watched.json("watch", "stop")["running"]


@pytest.mark.parametrize("moves", [False, True])
def test_the_watcher_exits_when_its_repository_goes(watched, tmp_path, moves):
    if moves:
        os.rename(watched.root, tmp_path / "moved")
        (tmp_path / "moved/a/a").write_text("after the move")
        assert len(aip.Repository.open(tmp_path / "moved").status().changes) == 1
    else:
        shutil.rmtree(watched.root)
    eventually(lambda: not is_alive(watched.pid))
