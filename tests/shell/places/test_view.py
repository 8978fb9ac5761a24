"""A view is warm, and nothing that happens in the workspace meanwhile changes its result."""

import errno
import os
import threading
import time
from contextlib import contextmanager
from itertools import count

import pytest

import aip
from aip.shell.places import head_start
from aip.shell.system import engine
from aip.shell.workspace import stat_pass
from checkouts import commit_all
from projects import eventually, meanwhile, refused
from rivals import compare, results, rivals

pytestmark = pytest.mark.usefixtures("views")


@pytest.fixture
def fixes(checkout):
    base = {
        ".gitignore": ".env\nbuild/\n",
        "code.sh": "exit 1",
        "same.sh": "true",
        "d/e.sh": "true",
    }
    states = rivals(checkout, base, right={"code.sh": "exit 0"}, wrong={"code.sh": "exit 2"})
    checkout.write({"build/object": "built"})
    return states


@contextmanager
def repeatedly(action):
    stop = threading.Event()

    def loop():
        for number in count():
            if stop.wait(0.01):
                return
            action(number)

    (thread := threading.Thread(target=loop)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_only_what_differs_is_newer_than_the_build(checkout, fixes):
    time.sleep(0.02)
    script = f"""test "$PWD" = {checkout.root} && test code.sh -nt build/object &&
        test ! same.sh -nt build/object && touch now && test ! code.sh -nt now"""
    rows = compare(checkout, fixes, f"sleep 0.02; cat code.sh; {script}")
    assert {(row.result, row.place) for row in rows.values()} == {("pass", "view")}
    assert checkout.repo.get(rows["right"].evidence).place == "view"
    assert checkout.repo.clean().removed == []


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.write({"same.sh": "false"}),
        lambda project: project.write({"same.sh": None}),
        lambda project: project.write({"plugin.sh": ""}),
        lambda project: project.write({"new/deep/plugin.sh": ""}),
        lambda project: (project.root / "d").rename(project.root / "moved"),
    ],
)
def test_an_edit_meanwhile_changes_no_result(checkout, fixes, tmp_path, change):
    with meanwhile(tmp_path, lambda: change(checkout)) as pause:
        script = (
            f"{pause}; sh same.sh && sh d/e.sh && test ! -e plugin.sh -a ! -e new && sh code.sh"
        )
        rows = compare(checkout, fixes, script, jobs=3)
    assert [row.result for row in rows.values()] == ["fail", "pass", "fail"]


def test_a_view_that_was_disturbed_while_it_waited_is_not_run(checkout, fixes, tmp_path):
    def edit():
        time.sleep(0.2)
        checkout.write({"same.sh": "false"})

    with meanwhile(tmp_path, edit) as pause:
        script = f"{pause}; cat code.sh >> {tmp_path}/runs; echo >> {tmp_path}/runs; sh same.sh"
        assert results(checkout, fixes[:1], f"{script} && sh code.sh") == ["pass"]
    # Only the base's run was under way.
    assert len((tmp_path / "runs").read_text().splitlines()) == 3


def test_a_view_that_waited_is_newer_than_what_the_last_run_built(checkout, fixes, tmp_path):
    built = f"$(echo {tmp_path})/program"
    build = f"cat code.sh; sleep 0.2; test {built} -nt code.sh || cp code.sh {built}; sleep 0.02"
    assert results(checkout, fixes, f"{build}; sh {built}") == ["pass", "fail"]


def test_a_build_meanwhile_gives_no_false_pass(checkout, fixes, tmp_path):
    def build_the_fix():
        checkout.write({"code.sh": "exit 0"})
        time.sleep(0.02)
        checkout.write({"build/program": "exit 0"})

    with meanwhile(tmp_path, build_the_fix) as pause:
        build = "cat code.sh; test build/program -nt code.sh || cp code.sh build/program"
        assert results(checkout, fixes, f"{pause}; {build}; sh build/program", jobs=3) == [
            "pass",
            "fail",
        ]


@pytest.mark.parametrize("path", ["same.sh", "code.sh", "build/log"])
def test_somebody_who_keeps_saving_one_file_gets_results(checkout, fixes, path):
    def save(number):
        checkout.write({f"{path}.{number}.tmp": f"exit {number + 3}"})
        os.replace(checkout.root / f"{path}.{number}.tmp", checkout.root / path)

    with repeatedly(save):
        assert results(checkout, fixes, "sleep 0.1; sh same.sh && sh code.sh") == ["pass", "fail"]


def test_a_workspace_that_never_settles_gives_no_verdict(checkout, fixes, monkeypatch):
    monkeypatch.setattr("aip.shell.run.examination._PATIENCE_SECONDS", 0)
    with repeatedly(lambda number: checkout.write({f"new{number}.py": ""})):
        assert results(checkout, fixes[:1], "sleep 0.1; sh code.sh") == ["workspace_changed"]


def test_a_file_that_is_only_copied_counts_as_read(checkout, fixes):
    assert results(checkout, fixes, "cp code.sh build/run; sh build/run") == ["pass", "fail"]


def test_a_client_of_a_daemon_gets_a_copy(checkout, fixes):
    found = checkout.repo.compare(["sh", "-c", "sh code.sh || ./gradlew"], states=fixes)
    assert (found.candidates[0].place, found.no_view.split()[0]) == ("fresh", "gradlew")


def test_what_an_overlay_cannot_do_is_done_in_a_copy(checkout, fixes):
    refusal = "{ echo Invalid cross-device link; exit 1; }"
    script = f'[ "$PWD" != {checkout.root} ] || {refusal}; sh code.sh'
    assert results(checkout, fixes, script) == ["pass", "fail"]


def test_evaluate_takes_a_view_only_when_asked(checkout, fixes, monkeypatch):
    argv, view = ["cat", "build/object"], aip.CopyOptions(view=True)
    assert checkout.repo.evaluate("wrong", argv).lacked == (".env", ".git", "build")
    found = checkout.repo.evaluate("wrong", argv, copy=view)
    assert (found.result, found.directory, found.unread) == ("pass", None, ("code.sh",))
    monkeypatch.setenv("AIP_NAMESPACES", "0")
    with refused("unsupported-runner", "no view"):
        checkout.repo.evaluate("wrong", argv, copy=view)


@pytest.mark.parametrize("command", ["evaluate", "attempt"])
def test_a_copy_covers_the_workspaces_path(checkout, fixes, tmp_path, command):
    (tmp_path / "script").write_text(f"cd {checkout.root} && grep 'exit 2' code.sh && touch made")
    argv = ["sh", str(tmp_path / "script")]
    if command == "evaluate":
        assert checkout.repo.evaluate("wrong", argv).result == "pass"
    else:
        assert "made" in checkout.paths(checkout.repo.attempt(argv, "Try", base="wrong").state)
    assert checkout.changes() == {}


def test_a_commit_meanwhile_does_not_move_the_views_head(checkout, fixes, tmp_path):
    with meanwhile(tmp_path, lambda: commit_all(checkout.root)) as pause:
        script = (
            f'a=$(git rev-parse HEAD); {pause}; test "$a" = "$(git rev-parse HEAD)" && . ./code.sh'
        )
        assert results(checkout, fixes, script, jobs=3) == ["pass", "fail"]


def test_no_two_views_share_a_wheel_that_pip_has_built(checkout):
    states = rivals(checkout, {"pyproject.toml": ""}, one={"a": "1"}, two={"a": "2"})
    script = "mkdir -p ~/.cache/pip/wheels && mkdir ~/.cache/pip/wheels/by-path"
    assert results(checkout, states, script) == ["pass", "pass"]


def test_an_edit_after_the_early_scan_changes_no_result(checkout, fixes, monkeypatch):
    monkeypatch.setattr(stat_pass, "_HEAD_START_SECONDS", 600)
    checkout.repo.status()
    head_start.start_early(str(checkout.root))
    eventually(lambda: stat_pass._head_starts)
    time.sleep(0.05)
    checkout.write({"same.sh": "false", "d/plugin.sh": ""})
    script = "sh same.sh && test ! -e d/plugin.sh && sh code.sh"
    assert results(checkout, fixes, script) == ["pass", "fail"]
    assert not (head_start._started or stat_pass._head_starts)


def test_an_early_watch_that_meets_the_limit_gives_no_view(checkout, fixes, monkeypatch):
    monkeypatch.setattr(engine, "add_watches", lambda fd, paths, _: [-errno.ENOSPC] * len(paths))
    checkout.repo.status()
    head_start.start_early(str(checkout.root))
    found = checkout.repo.compare(["sh", "code.sh"], states=fixes)
    assert [row.result for row in found.candidates] == ["pass", "fail"]
    assert "max_user_watches" in found.no_view


def test_an_unsaved_build_file_may_be_edited_meanwhile(checkout, tmp_path):
    on, off = ({"CMakeLists.txt": f'option(T "" {value})'} for value in ("ON", "OFF"))
    rivals(checkout, on | {".gitignore": "build/"}, fix={"a": ""})
    checkout.write(off | {"build/CMakeCache.txt": "T=OFF"})
    with meanwhile(tmp_path, lambda: checkout.write(on)) as pause:
        script = f"if test -e a; then {pause}; fi; cat build/CMakeCache.txt"
        assert compare(checkout, ["fix"], script)["fix"].reason == "stale_output"
