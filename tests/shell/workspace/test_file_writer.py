"""Files are swapped into place, and keep what states do not hold."""

import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from aip.shell.system import engine, rooted
from aip.shell.workspace import file_writer
from projects import contents, refused


def mode(path):
    return path.stat().st_mode & 0o777


@contextmanager
def umask(mask):
    old = os.umask(mask)
    try:
        yield
    finally:
        os.umask(old)


@pytest.fixture(params=["exchange", "plain rename"])
def saving(request, monkeypatch):
    """Makes an editor save files at the last moment: after every check, before the first write."""
    if request.param == "plain rename":

        def unsupported(*arguments):
            raise OSError(errno.EINVAL, "Invalid argument")

        monkeypatch.setattr(engine, "rename", unsupported)

    def arm(project, files):
        write = file_writer.FileWriter.write

        def save_first(*arguments):
            monkeypatch.setattr(file_writer.FileWriter, "write", write)
            project.write(files)
            write(*arguments)

        monkeypatch.setattr(file_writer.FileWriter, "write", save_first)

    return arm


@pytest.mark.parametrize("command", ["restore", "apply", "undo"])
@pytest.mark.parametrize("path", ["a", "gone"])
def test_a_save_that_lands_meanwhile_is_kept(checkout, saving, command, path):
    base = checkout.commit({"gone": "old"})
    fix = checkout.sibling(base, {"a": "new", "gone": None})
    saving(checkout, {path: "typed just now"})
    result = checkout.repo.undo() if command == "undo" else getattr(checkout.repo, command)(fix)
    assert (result.displaced, bool(result.saved)) == ([path], True)
    assert b"typed just now" in checkout.stored_bytes()
    checkout.repo.undo()
    assert (checkout.root / path).read_text() == "typed just now"


def test_a_file_made_meanwhile_is_not_overwritten(checkout, saving):
    fix = checkout.sibling(checkout.commit(), {"new": "theirs"})
    saving(checkout, {"new": "mine"})
    with refused("workspace-changed", "new"):
        checkout.repo.restore(fix)
    assert (checkout.root / "new").read_text() == "mine"


def test_new_files_respect_the_umask(checkout):
    fix = checkout.sibling(checkout.commit(), {"d/plain": "", "d/run": "#!/bin/sh"})
    with umask(0o077):
        checkout.repo.restore(fix)
    assert [mode(checkout.root / p) for p in ("d", "d/plain", "d/run")] == [0o700, 0o600, 0o700]


@pytest.mark.parametrize("removed_by", ["restore", "the user"])
def test_a_private_file_comes_back_private(checkout, removed_by):
    without = checkout.commit()
    checkout.write({"keys/key": "private", "open": ""})
    (checkout.root / "keys/key").chmod(0o600)
    (checkout.root / "keys").chmod(0o700)
    state = checkout.commit()
    if removed_by == "restore":
        checkout.repo.restore(without)
    else:
        checkout.write({"keys/key": None, "open": None})
        (checkout.root / "keys").rmdir()
    with umask(0o022):
        checkout.repo.restore(state)
    assert [mode(checkout.root / p) for p in ("keys", "keys/key", "open")] == [0o700, 0o600, 0o644]


def test_a_private_file_stays_private_under_a_new_name(checkout):
    fix = checkout.sibling(checkout.commit(), {"a": None, "renamed": "first"})
    (checkout.root / "a").chmod(0o600)
    checkout.repo.apply(fix)
    assert mode(checkout.root / "renamed") == 0o600


def test_a_replaced_file_keeps_its_permissions(checkout):
    fix = checkout.sibling(checkout.commit(), {"a": "#!/bin/sh"})
    (checkout.root / "a").chmod(0o600)
    checkout.repo.apply(fix)
    assert mode(checkout.root / "a") == 0o700
    checkout.repo.undo()
    assert mode(checkout.root / "a") == 0o600


def test_directories_that_were_there_empty_stay(checkout):
    fix = checkout.sibling(checkout.commit(), {"was-empty/f": "", "made/f": ""})
    for name in ("was-empty", "untouched"):
        (checkout.root / name).mkdir()
    checkout.repo.apply(fix)
    checkout.repo.undo()
    there = {name for name in ("was-empty", "untouched", "made") if (checkout.root / name).is_dir()}
    assert there == {"was-empty", "untouched"}


def test_no_file_is_dated_ahead_and_no_stale_bytecode_runs(checkout):
    checkout.write({".gitignore": ".env\n__pycache__\n"})
    states = {value: checkout.commit({"m.py": f"print({value})"}) for value in "12"}
    for value in "121":
        checkout.repo.restore(states[value])
        assert (checkout.root / "m.py").stat().st_mtime_ns <= time.time_ns()
        ran = subprocess.check_output([sys.executable, "-c", "import m"], cwd=checkout.root)
        assert ran.decode().strip() == value


def test_a_split_hard_link_is_named(checkout, tmp_path):
    fix = checkout.sibling(checkout.commit(), {"a": "new"})
    os.link(checkout.root / "a", tmp_path / "twin")
    assert "other hard links" in checkout.cli("apply", fix).stdout
    assert (tmp_path / "twin").read_text() == "first"


@pytest.mark.parametrize("names", [["Notes", "notes"], ["A"], ["Dir/x", "dir/y"]])
@pytest.mark.parametrize("command", ["restore", "apply"])
def test_names_that_fold_to_one_are_refused(checkout, monkeypatch, names, command):
    if (checkout.root / "A").exists():
        pytest.skip("this filesystem cannot record such a state")
    fix = checkout.sibling(checkout.commit(), dict.fromkeys(names, "text"))
    lstat = rooted.lstat

    def folding(root, path):
        directory, _, name = path.rpartition("/")
        there = rooted.names_in(root, directory) if not directory or lstat(root, directory) else {}
        twin = next((each for each in there if each.lower() == name.lower()), name)
        return lstat(root, os.path.join(directory, twin))

    monkeypatch.setattr(rooted, "lstat", folding)
    before = contents(checkout.root)
    with refused("conflict", "this filesystem takes it for"):
        getattr(checkout.repo, command)(fix)
    assert contents(checkout.root) == before
