"""Fails, or kills the process at, each system call by which a command changes the disk."""

import json
import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest

import aip
from packs import index_of
from projects import Project, contents, refused
from tracing import needs_strace, trace

pytestmark = needs_strace

WRITES = ["write", "pwrite64", "fsync", "fdatasync", "ftruncate", "truncate", "mkdir", "mkdirat"]
WRITES += ["rename", "renameat", "renameat2", "unlink", "unlinkat", "rmdir"]
COMMANDS = {
    "snapshot": ["snapshot", "-m", "New", "--label", "new"],
    "evaluate": ["evaluate", "fix", "--", "true"],
    "try": ["try", "--base", "fix", "-m", "New", "--label", "new", "--", "touch", "made"],
    "restore": ["restore", "fix"],
    "apply": ["apply", "fix"],
    "undo": ["undo"],
    "clean": ["clean"],
    "repair": ["repair"],
    "drop": ["drop", "loser"],
    "gc": ["gc", "--now"],
    "purge": ["purge", "secret", "--yes"],
}
FORGETTING = ("drop", "gc", "purge")
SECRET = random.Random(1).randbytes(400_000)
MODES = ["once", "always", "kill"]
CAUSES = {"ENOSPC": ("No space left", "full"), "EIO": ("Input/output error", "disk I/O error")}
BASE = {".aipignore": "*.log\n", "a": "a\n", "gone/old": "old\n", "flip": "file\n", "own": "0\n"}
FIX = {".aipignore": "*.log\n*.tmp\n", "a": "b\n", "gone/old": None, "flip": None}
FIX |= {"flip/in": "directory\n", "new/deep/run": "#!/bin/sh\n"}


class Scene:
    """A project with unsaved work, which can be put back as it was after each fault."""

    def __init__(self, directory, command):
        self.command, self.directory, self.strikes = command, directory, 0
        self.project = project = Project(directory / "live" / "project", BASE)
        self.repo, self.pack = project.repo, project.root / ".aip/packs/00000001.pack"
        self.spool = self.pack.with_name("0.spool")
        project.sibling(project.commit(), FIX, label="fix")
        project.write({"own": "unsaved\n", "run.log": "ignored\n"})
        if command == "snapshot":
            # Large enough to be streamed into the pack in several writes.
            project.write({"large": random.Random(0).randbytes(9 << 20)})
        if command == "undo":
            self.repo.restore("fix")
            project.write({"later": "unsaved again\n"})
        if command == "clean":
            self.repo.evaluate("fix", ["true"])
        self.states = {entry.id for entry in self.repo.history()}
        if command in FORGETTING:
            self.record_what_goes()
        self.before = self.look()
        shutil.copytree(directory / "live", directory / "kept", symlinks=True)
        self.reset()
        done, self.calls = trace(project.root, COMMANDS[command], WRITES)
        assert done.returncode == 0, done.stdout + done.stderr
        self.after = self.look()

    def record_what_goes(self):
        self.repo.evaluate("fix", ["true"], remove=True)
        self.project.commit({"secret": SECRET}, "Lose", label="loser")
        self.repo.evaluate("loser", ["true"])
        self.project.write({"secret": None})
        self.repo.restore("loser~1")
        self.repo.apply("fix")
        if self.command == "gc":
            self.repo.drop(["loser"])

    def check_forgetting(self):
        """With the index as the fault left it, or from the packs alone, it can be finished."""
        repo = self.repo
        kept = repo.state("fix"), repo.verify_objects("fix")
        self.strikes += 1
        for repairs in (self.strikes % 2, True):
            if repairs:
                report = repo.repair()
                assert (report.lost_objects, report.lost_names) == ([], [])
            if self.command == "purge":
                repo.purge([self.project.root / "secret"])
            else:
                repo.drop([label for label in repo.labels() if label == "loser"])
                repo.gc(now=True)
            left = b"".join(path.read_bytes() for path in self.pack.parent.iterdir())
            assert SECRET[:50] not in left and SECRET[-50:] not in left
            assert (repo.state("fix"), repo.verify_objects("fix")) == kept
        assert len(repo.undo().changes) > 3

    def look(self):
        return self.repo.resolve(), contents(self.project.root)

    def reset(self):
        shutil.rmtree(self.directory / "live")
        shutil.copytree(self.directory / "kept", self.directory / "live", symlinks=True)

    def points(self):
        """strace fails the Nth call of every thread, and the main thread's would hide the
        workers'. So the writes to the pack and the spool are also counted on their own."""
        most = Counter()
        for only in (None, str(self.pack), str(self.spool)):
            calls = [call for call in self.calls if only in (None, call.path)]
            for (_, name), made in Counter((call.thread, call.name) for call in calls).items():
                if not only or name in ("pwrite64", "write"):
                    most[name, only] = max(most[name, only], made)
        return [(name, only, n + 1) for (name, only), made in most.items() for n in range(made)]

    def strike(self, point, mode, error):
        name, only, number = point
        self.reset()
        action = "signal=KILL" if mode == "kill" else f"error={error}"
        inject = f"{name}:{action}:when={number}{'+' if mode == 'always' else ''}"
        print(inject, only)
        done, calls = trace(
            self.project.root, COMMANDS[self.command], [name], inject=inject, only=only
        )
        hit = done.returncode == -9 if mode == "kill" else any(call.injected for call in calls)
        assert hit, f"the fault was not reached: {done.stdout}{done.stderr}"
        reply = json.loads(done.stdout) if done.stdout.endswith("\n") else {}
        if failure := reply.get("error"):
            assert done.returncode == 1
            assert failure["code"] in ("no-space", "io", "storage", "materialize-failed"), failure
            assert any(cause in failure["message"] for cause in CAUSES[error]), failure
            assert ": " in failure["message"], "the message says why, but not where"
        if mode != "kill" and only:
            assert failure, "a write to the pack failed unnoticed"
        self.check(reply.get("data"))

    def check(self, reported):
        repo = self.repo
        assert repo.verify_objects().objects
        assert self.states <= {entry.id for entry in repo.history()}
        head, files = self.look()
        assert head in (self.before[0], self.after[0])
        for path in {*files, *self.before[1]}:
            assert files.get(path) in (self.before[1].get(path), self.after[1].get(path))
        if reported:
            assert (head, files) == self.after
            for key in ("id", "state", "saved"):
                assert not reported.get(key) or repo.verify_objects(reported[key]).objects
        if self.command in ("restore", "apply", "undo"):
            self.check_rewrite(finished=(head, files) == self.after)
        if self.command in FORGETTING:
            self.check_forgetting()
        repo.clean(unsaved=True)
        assert not list((self.directory / "live").glob("runs/*/*/*"))
        repo.snapshot("Next")
        assert not repo.status().changes
        with index_of(self.project) as index:
            on_disk = [each.stat().st_size for each in sorted(self.pack.parent.iterdir())]
            committed = [length for length in index.packs().values() if length]
            assert [*filter(None, on_disk)] == committed, "space was not reclaimed"

    def check_rewrite(self, finished):
        # After an undo that finished, another one is a redo.
        if self.command != "undo":
            getattr(self.repo, self.command)("fix")
        elif not finished:
            self.repo.undo()
        assert self.look() == self.after
        self.repo.undo()
        assert self.look() == self.before


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setenv("AIP_RUN_DIR", str(tmp_path / "live" / "runs"))
    return lambda command: Scene(tmp_path, command)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("mode", MODES)
def test_every_fault(stage, command, mode, record_property):
    """Each call meets one of the two errors once, and the other one from then on."""
    scene = stage(command)
    for number, point in enumerate(scene.points()):
        scene.strike(point, mode, list(CAUSES)[(number + MODES.index(mode)) % 2])
    record_property("faults", len(scene.points()))


@pytest.mark.parametrize("command", COMMANDS)
def test_some_faults(stage, command):
    scene = stage(command)
    points = scene.points()
    for number, point in enumerate([*points[2 :: len(points) // 4], points[-1]]):
        scene.strike(point, MODES[number % 3], list(CAUSES)[number % 2])


def test_the_sweep_reaches_writes_on_worker_threads(stage):
    scene = stage("snapshot")
    main = next(call.thread for call in scene.calls if "index.sqlite" in call.path)
    writers = {c.thread for c in scene.calls if (c.name, c.path) == ("pwrite64", str(scene.spool))}
    assert writers - {main}
    scene.strike(("pwrite64", str(scene.spool), 1), "once", "ENOSPC")


def test_a_pack_that_cannot_grow_is_reported_as_lack_of_space(stage):
    scene = stage("try")
    scene.reset()
    inject = "write:error=ENOSPC:when=1+"
    done, _ = trace(scene.project.root, COMMANDS["try"], WRITES, inject=inject, only=scene.pack)
    error = json.loads(done.stdout)["error"]
    assert error["code"] == "no-space"
    assert error["message"].startswith(f"{scene.pack}: No space left on device\n")
    assert os.path.exists(error["details"]["directory"] + "/made")


def test_a_directory_on_another_filesystem_is_rewritten_from_beside(stage):
    scene = stage("restore")
    scene.reset()
    inject = "?renameat,?renameat2:error=EXDEV:when=2"
    done, calls = trace(scene.project.root, COMMANDS["restore"], WRITES, inject=inject)
    assert any(call.injected for call in calls)
    scene.check(json.loads(done.stdout)["data"])


def test_repair_after_a_kill_reports_no_loss(stage):
    scene = stage("snapshot")
    for name, only, number in [point for point in scene.points() if point[1]][-3:]:
        scene.reset()
        inject = f"{name}:signal=KILL:when={number}"
        trace(scene.project.root, COMMANDS["snapshot"], [name], inject=inject, only=only)
        report = scene.repo.repair()
        assert (report.head, report.lost_objects, report.lost_names) == (scene.before[0], [], [])
        assert scene.repo.verify_objects().objects == report.objects


@pytest.mark.parametrize("stride", [3, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("action", ["error=EIO", "signal=KILL"])
def test_a_broken_init_is_finished_by_init_or_repair(tmp_path, action, stride):
    for number in count(1, stride):
        root = tmp_path / str(number)
        root.mkdir()
        done, _ = trace(root, ["init"], ["fsync"], inject=f"fsync:{action}:when={number}")
        if done.returncode == 0:
            break
        with suppress(aip.AipError):
            aip.Repository.init(root)
        repo = aip.Repository.open(root)
        if action == "signal=KILL" and not os.path.exists(root / ".aip/format"):
            with refused("damaged", "format file"):
                repo.status()
            repo.repair()
        assert repo.verify_objects(repo.snapshot("First").state).objects
    assert number > 1
