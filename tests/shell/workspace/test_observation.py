"""What a snapshot records, and the situations that broke similar tools."""

import ctypes
import os
import resource
import socket
import threading
import unicodedata
from functools import partial

import pytest

from aip.shell.system import engine
from projects import LINKS, contents, refused


def test_every_regular_file_is_recorded_but_the_top_level_store(project, tmp_path):
    files = {".hidden": "h", ".git/config": "g", "sub/.aip/x": "n", "empty": "", "bytes": b"\xff\0"}
    (project.root / "only-a-directory").mkdir()
    project.commit(files)
    assert project.paths() == sorted(files)
    project.repo.materialize("HEAD", tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(project.root)


def test_only_the_executable_bit_is_versioned(project):
    project.commit({"f": "x"})
    os.chmod(project.root / "f", 0o600)
    os.utime(project.root / "f", (5, 5))
    assert project.changes() == {}
    for mode in (0o700, 0o610, 0o601):
        os.chmod(project.root / "f", mode)
        assert project.changes() == {"f": "mode"}


def test_an_edit_that_keeps_size_and_mtime_is_seen(project):
    project.commit({"f": "a+b"})
    project.changes()
    before = os.stat(project.root / "f")
    project.write({"f": "a-b"})
    os.utime(project.root / "f", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.changes() == {"f": "modified"}


def test_a_write_through_a_hard_link_outside_is_seen(project, tmp_path):
    project.write({"f": "one"})
    os.link(project.root / "f", tmp_path / "outside")
    project.commit()
    (tmp_path / "outside").write_text("two")
    assert project.changes() == {"f": "modified"}


def test_files_and_directories_trade_places(project):
    project.commit({"x": "file", "d/in": "in", "a/f": "1", "b/f": "2"})
    project.write({"x": None, "x/child": "c", "d/in": None})
    (project.root / "d").rmdir()
    project.write({"d": "now a file"})
    for old, new in (("a", "t"), ("b", "a"), ("t", "b")):
        os.rename(project.root / old, project.root / new)
    assert project.changes() == {
        "a/f": "modified",
        "b/f": "modified",
        "d": "added",
        "d/in": "deleted",
        "x": "deleted",
        "x/child": "added",
    }
    project.commit()
    project.repo.verify_objects()


def test_emptying_the_rules_in_place_reveals_files(project):
    project.commit({".aipignore": "*.log\nout/\n", "a.log": "1", "out/f": "2"})
    os.truncate(project.root / ".aipignore", 0)
    assert project.changes() == {".aipignore": "modified", "a.log": "added", "out/f": "added"}


def test_what_status_hashed_is_still_stored_by_snapshot(project, tmp_path):
    project.commit({f"old{n}": str(n) for n in range(600)})
    project.write({"f": "content"})
    project.changes(), project.changes()
    project.commit()
    project.repo.materialize("HEAD", tmp_path / "copy")
    assert (tmp_path / "copy/f").read_text() == "content"


@pytest.mark.parametrize("victim", ["dir/f", "dir"])
def test_what_cannot_be_read_is_an_error_and_not_a_deletion(project, victim):
    head = project.commit({"dir/f": "x"})
    os.chmod(project.root / victim, 0)
    error = project.json("snapshot", "-m", "x", status=1, preexec_fn=_without_privileges)
    assert (error["code"], error["details"]["paths"]) == ("unreadable", [victim])
    assert project.repo.resolve() == head


def _without_privileges():
    if os.geteuid() == 0:
        drop_capability, override, read_search = 24, 1, 2
        for capability in (override, read_search):
            ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0)


@pytest.mark.parametrize("truncates", [False, True])
def test_a_file_that_changes_during_its_read_is_an_error(project, truncates):
    head, stop = project.commit(), threading.Event()
    with open(project.root / "busy", "wb", buffering=0) as file:
        file.truncate(1 << 30)

        def meddle():
            size = 1 << 30
            while not stop.wait(0.001):
                file.truncate(size := size - 1) if truncates else file.write(b"x")

        (meddler := threading.Thread(target=meddle)).start()
        try:
            with refused("workspace-changed", "busy") as caught:
                project.commit()
        finally:
            stop.set()
            meddler.join()
    assert project.repo.resolve() == head
    assert "ignore a file that is always being written" in caught.value.hint


def test_a_file_that_soon_holds_still_is_read_again(project, monkeypatch):
    read = engine.read_files

    def torn_once(*arguments):
        monkeypatch.setattr(engine, "read_files", read)
        [(*reading, _)] = read(*arguments)
        project.write({"log": "one\ntwo\n"})
        return [(*reading, [(0, ("read", 0))])]

    monkeypatch.setattr(engine, "read_files", torn_once)
    [file] = project.repo.files(project.commit({"log": "one\n"})).files
    assert project.repo.read(file.artifact) == b"one\ntwo\n"


def test_a_snapshot_names_new_files_that_are_large(project):
    project.write({"dump.sql": bytes(50_000_001), "small": ""})
    assert "1 new file of over 50 MB:\n  dump.sql\n" in project.cli("snapshot", "-m", "A").stdout
    project.write({"dump.sql": bytes(50_000_002)})
    assert project.repo.snapshot("Again").large == []


@pytest.mark.parametrize("seconds", [-86400 * 400, 2**33 + 2**31])
def test_any_mtime_is_recorded(project, seconds):
    project.write({"f": "x"})
    os.utime(project.root / "f", (seconds, seconds))
    project.commit()
    assert (project.paths(), project.changes()) == (["f"], {})


def test_special_files_fail_unless_ignored(project, monkeypatch):
    os.mkfifo(project.root / "fifo")
    monkeypatch.chdir(project.root)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    with refused("unsupported-entry", "fifo\n  socket"):
        project.commit()
    project.commit({".aipignore": "fifo\nsocket\n"})
    assert project.paths() == [".aipignore"]


def test_a_name_that_is_not_utf8(project):
    project.write({os.fsdecode(b"caf\xe9.txt"): "x"})
    error = project.json("status", status=1)
    assert (error["code"], error["details"]["paths"]) == ("invalid-path", ["caf\\xe9.txt"])
    project.commit({".aipignore": "caf?.txt"})
    assert project.paths() == [".aipignore"]


def test_odd_names_are_recorded_exactly_and_shown_escaped(project):
    odd = [
        "a\nb",
        "\x1b[31mred",
        "-rf",
        "back\\slash",
        "\xe9",
        unicodedata.normalize("NFD", "\xe9"),
        "A",
        "a",
    ]
    project.write(dict.fromkeys(odd, "x"))
    shown = project.cli("status").stdout
    assert "\\x1b[31mred" in shown and "a\\nb" in shown and "\x1b" not in shown
    project.commit()
    assert project.paths() == sorted(odd, key=str.encode)


def test_wide_and_deep_trees_need_few_descriptors(project, tmp_path):
    project.write({f"wide/{n}": str(n) for n in range(3000)})
    fd = os.open(project.root, os.O_RDONLY)
    for _ in range(200):
        os.mkdir("d" * 30, dir_fd=fd)
        fd, above = os.open("d" * 30, os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.close(os.open("leaf", os.O_CREAT, 0o644, dir_fd=fd))
    os.close(fd)

    def few():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    assert project.json("snapshot", "-m", "x", preexec_fn=few)["counts"]["added"] == 3001
    assert (
        project.json("evaluate", "HEAD", "--rm", "--", "true", preexec_fn=few)["directory"] is None
    )
    project.write({"wide/7": "edited", "wide/8": None, "wide/new": ""})
    assert project.changes() == {"wide/7": "modified", "wide/8": "deleted", "wide/new": "added"}


def test_large_files_are_streamed_and_stored_once(project, tmp_path):
    data = os.urandom(9_000_001)
    project.commit({"one": data, "same": data, "small": "s"})
    assert (project.root / ".aip/packs/00000001.pack").stat().st_size < len(data) * 1.1
    project.repo.materialize("HEAD", tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(project.root)


def test_a_large_file_that_was_only_touched_needs_no_room(project):
    data = os.urandom(5_000_000)
    project.commit({"same": data, "edited": data})
    project.write({"same": data})
    room = (project.root / ".aip/packs/00000001.pack").stat().st_size + 1_000_000
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    project.cli("snapshot", "-m", "Touched", preexec_fn=limit)
    project.commit({"edited": data[::-1]})
    assert project.repo.read(project.repo.files().files[0].artifact) == data[::-1]


def test_links_are_refused_by_default(project):
    (project.root / "latest").symlink_to("v2")
    with refused("unsupported-entry", "latest -> v2") as caught:
        project.commit()
    assert 'symlinks = "record"' in caught.value.hint


def test_a_link_that_restore_tolerated_is_still_refused_afterwards(project):
    project.commit({"f": "x"})
    (project.root / "link").symlink_to("f")
    for _ in range(2):
        project.repo.apply("HEAD")
        with refused("unsupported-entry"):
            project.changes()


def test_recorded_links_are_never_followed(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("s")
    for name, target in {
        "out": tmp_path / "outside",
        "dangling": "nowhere",
        "loop": "loop",
    }.items():
        (project.root / name).symlink_to(target)
    project.commit({"aip.toml": LINKS})
    assert [f.path for f in project.repo.files().files if f.symlink] == ["dangling", "loop", "out"]
    assert "out/secret" not in project.paths()
    project.repo.materialize("HEAD", tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(project.root)
    project.write({"dangling": None}), project.write({"dangling": "nowhere"})
    assert project.changes() == {"dangling": "modified"}
    project.write({"aip.toml": None})
    with refused("unsupported-entry"):
        project.changes()


def test_an_ignored_directory_is_never_read(project):
    project.write({".aipignore": "node_modules/\nlink/\n", "node_modules/x": ""})
    (project.root / "node_modules/bin").symlink_to("x")
    os.chmod(project.root / "node_modules", 0)
    project.cli("snapshot", "-m", "x", preexec_fn=_without_privileges)
    (project.root / "link").symlink_to("node_modules")
    with refused("unsupported-entry", "link"):
        project.changes()


def test_only_the_root_rules_count_and_they_cannot_hide_themselves(project):
    project.commit(
        {
            ".aipignore": ".aipignore\n*.toml",
            "aip.toml": "",
            "s/.aipignore": "f",
            "s/f": "",
            ".gitignore": "*",
        }
    )
    assert project.paths() == [".aipignore", ".gitignore", "aip.toml", "s/f"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("other", path)])
def test_rules_must_be_a_regular_file(project, make):
    project.write({"other": "x"})
    make(project.root / ".aipignore")
    with refused("invalid-ignore", "not a regular file"):
        project.changes()


def test_a_malformed_rule_fails_the_command(project):
    project.commit({".aipignore": "ok\n"})
    project.write({".aipignore": "ok\n!no\n"})
    assert project.json("snapshot", "-m", "x", status=1)["details"] == {"line": 2}


def test_a_path_that_becomes_ignored_is_a_deletion_and_stays_in_history(project):
    before = project.commit({"a.log": "kept", "gone": "x"})
    project.write({".aipignore": "*.log\n", "gone": None})
    changes = {c.path: (c.change, c.ignored) for c in project.repo.status().changes}
    assert (changes["a.log"], changes["gone"]) == (("deleted", True), ("deleted", False))
    assert "a.log  (now ignored" in project.cli("status").stdout
    assert project.repo.snapshot("Hide").ignored == ["a.log"]
    assert (project.paths(), (project.root / "a.log").exists()) == ([".aipignore"], True)
    assert project.repo.read(project.repo.files(before).files[0].artifact) == b"kept"


def test_ignore_check_names_the_line(project):
    project.write({".aipignore": "# note\n*.o\nbuild/\n", "src/a.c": ""})
    found = project.json("ignore", "check", "a.o", "a.c", "build/x", "../.aip/lock", cwd="src")[
        "paths"
    ]
    assert [(each["path"], each["ignored"], each["line"]) for each in found] == [
        ("src/a.o", True, 2),
        ("src/a.c", False, None),
        ("src/build/x", True, 3),
        (".aip/lock", True, None),
    ]
    assert project.json("ignore", "check", "../outside", status=1)["code"] == "invalid-path"
