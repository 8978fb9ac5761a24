"""Try several fixes, compare them, and bring the winner back."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import aip
from projects import contents, is_alive, meanwhile, refused, written_pid
from terminals import on_terminal

TESTS = """from calc import add
def test_add(): assert add(1, 2) == 3
def test_zero(): assert add(0, 0) == 0
"""
BUG = {
    "calc.py": "def add(a, b): return a - b\n",
    "test_calc.py": TESTS,
    ".aipignore": "__pycache__/\n.pytest_cache/\n",
}
FIX = {"calc.py": "def add(a, b): return a + b\n"}


def test_try_records_a_child_and_touches_nothing_else(project):
    base = project.commit({"f": "0", ".aipignore": "deps/\n", "deps/x": "dep"})
    project.write({"f": "unsaved"})
    before = contents(project.root)
    script = "echo chatter; cat - deps/x > f"
    data = project.json(
        "try",
        "--base",
        base,
        "-m",
        "Fix",
        "--label",
        "a",
        "--with",
        "deps",
        "--",
        "sh",
        "-c",
        script,
        input="typed ",
    )
    assert (data["base"], data["state"], data["counts"]["modified"]) == (
        base,
        project.repo.resolve("a"),
        1,
    )
    assert project.repo.read(project.repo.files("a").files[1].artifact) == b"typed dep"
    assert (contents(project.root), project.repo.resolve()) == (before, base)
    assert project.repo.clean().skipped == []


def test_many_tries_run_at_once(project):
    project.commit({"f": "0"})
    running = [
        project.start("try", "-m", "Fix", "--label", f"n{n}", "--", "touch", str(n))
        for n in range(5)
    ]
    assert [each.communicate() and each.returncode for each in running] == [0] * 5
    assert [project.paths(f"n{n}") for n in range(5)] == [[str(n), "f"] for n in range(5)]


def test_the_program_owns_the_terminal_and_its_ctrl_c(project):
    script = """trap heard=1 INT; echo ready; until [ "$heard" ]; do sleep 0.05; done
        echo next; read line < /dev/tty; echo $line > f"""
    replies = [("ready", b"\x03"), ("next", b"hello\n")]
    status, screen = on_terminal(
        project, "try", "-m", "Edit", "--label", "t", "--", "sh", "-c", script, replies=replies
    )
    assert status == 0, screen
    assert project.repo.read(project.repo.files("t").files[0].artifact) == b"hello\n"


@pytest.mark.parametrize("ending", ["exit 1", "mkfifo unrecordable"])
def test_a_failed_try_records_nothing_and_keeps_the_only_edits(project, ending):
    error = project.json("try", "-m", "Fix", "--", "sh", "-c", f"echo work > f; {ending}", status=1)
    kept = Path(error["details"]["directory"])
    assert str(kept) in error["message"] and (
        len(project.repo.history()),
        project.repo.intents(),
    ) == (1, [])
    assert [copy.directory for copy in project.repo.clean().skipped] == [str(kept)]
    assert (kept / "f").read_text() == "work\n"
    assert project.repo.clean(unsaved=True).removed and not kept.exists()


@pytest.fixture
def rivals(project):
    base = project.commit(BUG, "Import")
    draft = project.sibling(base, {"calc.py": "def add(a, b): ...\n"})
    project.sibling(draft, FIX, label="right")
    project.sibling(base, {"calc.py": "def add(a, b): return 3\n"}, label="wrong")
    project.sibling(base, {"test_calc.py": TESTS.replace("test_add", "no_add")}, label="cheat")
    project.repo.restore(base)
    project.intent = project.repo.state("right").intents[0]
    return project


@pytest.mark.parametrize(
    "argv", [["pytest", "-q"], ["sh", "-c", "pytest -k add; s=$?; pytest -k zero && test $s != 1"]]
)
def test_compare_finds_the_winner_and_sees_through_a_deleted_test(rivals, argv):
    rivals.repo.add_evidence("pytest", "pass", state="wrong")
    data = rivals.json("compare", "--intent", rivals.intent, "-j", "2", "--", *argv)
    rows = {row["labels"][0]: row for row in data["candidates"]}
    assert (data["base"]["state"], data["base"]["result"]) == (rivals.repo.resolve(), "fail")
    assert {name: row["result"] for name, row in rows.items()} == {
        "right": "pass",
        "wrong": "fail",
        "cheat": "unknown",
    }
    assert (
        rows["right"]["tests"]["fixed"]
        == rows["cheat"]["tests"]["removed"]
        == ["test_calc::test_add"]
    )
    assert (
        rows["wrong"]["tests"]["broken"] == ["test_calc::test_zero"]
        and "test_add" in rows["cheat"]["cause"]
    )
    assert rows["right"]["size"] == {"files": 1, "insertions": 1, "deletions": 1}
    assert [rivals.repo.state(name).verdict for name in rows] == ["pass", "unknown", "fail"]
    assert rivals.repo.get(rows["right"]["evidence"]).state == rows["right"]["state"]
    assert [row["reason"] for row in rows.values()] == [None, "needs_own_tests", "command_failed"]


TWO = "def test_a(): assert {}\ndef {}(): assert 0\ndef test_c(): pass\n"


@pytest.mark.parametrize(
    ("before", "after", "flags"),
    [
        (
            {"test_x.py": "import os\ndef test_b(): os._exit(1)\n"},
            {"test_x.py": "def test_c(): pass\n"},
            [],
        ),
        ({"test_x.py": TWO.format(0, "test_b")}, {"test_x.py": TWO.format(1, "b")}, ["-x"]),
        (
            {"test_x.py": TWO.format(1, "test_b"), "test_y.py": "import missing\n"},
            {
                "test_x.py": TWO.format(1, "test_b").replace(
                    "assert 0", "__import__('pytest').skip()"
                ),
                "test_y.py": "def test_y(): pass\n",
            },
            [],
        ),
        (
            {"test_x.py": TWO.format(1, "test_b")},
            {"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0\n"},
            [],
        ),
    ],
    ids=["base-crashes", "base-stops-early", "base-is-not-collected", "exit-status-is-forged"],
)
def test_other_ways_to_dodge_a_failing_test_do_not_win(project, before, after, flags):
    project.commit(before, "Import")
    [row] = project.repo.compare(["pytest", *flags], states=[project.commit(after)]).candidates
    assert (row.result, project.repo.get(row.evidence).exit_code) == ("unknown", 0)
    assert row.reason in ("needs_own_tests", "report_failed")


def test_a_deletion_is_seen_across_steps_and_against_a_listed_base(rivals):
    base, later = rivals.repo.resolve(), rivals.sibling("cheat", {"note": ""})
    for states in ([later], [base, "cheat"]):
        result = rivals.repo.compare(["pytest"], states=states)
        assert (result.base.state, result.candidates[-1].result) == (base, "unknown")


def test_the_copys_path_in_a_test_id_does_not_make_it_another_test(project):
    test = "import pytest\n@pytest.mark.parametrize('f', [__file__])\ndef test_f(f): assert {}\n"
    project.commit({"test_x.py": test.format("__import__('m').OK"), "m.py": "OK = 0"}, "Import")
    assert (
        project.repo.compare(["pytest"], states=[project.commit({"m.py": "OK = 11"})]).result
        == "pass"
    )


def test_protected_tests_come_from_another_state(rivals):
    options = ["--tests-from", "HEAD", "--protect", "test_*.py"]
    [row] = rivals.json("compare", "cheat", *options, "--", "pytest", status=2)["candidates"]
    derived = rivals.repo.state(row["evaluated"])
    assert (derived.parents, derived.tree) == ((row["state"],), rivals.repo.state().tree)
    assert row["evidence"] in rivals.repo.choose("right", "Honest").evidence
    assert rivals.repo.state("cheat").verdict is derived.verdict is None
    assert len(rivals.repo.compare(["true"], intent=rivals.intent).candidates) == 3
    assert (
        rivals.json("compare", "--intent", derived.intents[0], "--", "true", status=3)["candidates"]
        == []
    )
    with refused("invalid-argument", "matches"):
        rivals.repo.compare(["true"], states=["cheat"], tests_from="HEAD", protect=["tets/"])


def test_repeats_expose_a_flaky_candidate(project, tmp_path):
    project.commit({"f": "x"})
    data = project.json(
        "compare", "HEAD", "--repeat", "3", "--", "mkdir", tmp_path / "once", status=3
    )
    [row] = data["candidates"]
    assert (row["result"], row["flaky"], len(set(row["runs"]))) == ("unknown", True, 3)


def test_any_runner_can_give_a_report(project):
    report = '<testsuite><testcase classname="c" name="t">{}</testcase></testsuite>'
    project.commit({"source": report.format("<failure/>")})
    project.commit({"source": report.format("<skipped/>")})
    [row] = project.repo.compare(
        ["cp", "source", "r.xml"], states=["HEAD"], junit="r.xml"
    ).candidates
    assert (row.result, row.tests.evaded) == ("unknown", ["c::t"])


def test_ctrl_c_stops_every_group_and_keeps_what_finished(project, tmp_path):
    base = project.commit({"run": "true"})
    slow = [{"run": f"sleep 600 & echo $! > {tmp_path}/{n}; wait"} for n in range(3)]
    states = [project.commit(files, base=base) for files in slow]
    with project.start(
        "compare", *states, "-j", "2", "--format", "json", "--", "sh", "run"
    ) as running:
        pids = [written_pid(tmp_path / str(n)) for n in range(2)]
        running.send_signal(signal.SIGINT)
        data = json.loads(running.communicate()[0])["data"]
    assert (running.returncode, data["cancelled"], data["base"]["result"]) == (3, True, "pass")
    assert [(row["result"], bool(row["evidence"])) for row in data["candidates"]] == [
        ("unknown", True)
    ] * 2 + [("unknown", False)]
    assert not any(map(is_alive, pids))


def test_choose_names_the_rivals_and_the_evidence(rivals):
    evidence = rivals.repo.evaluate("right", ["true"]).id
    decision = rivals.json("choose", "right", "--reason", "It passes")
    assert sorted(decision["rivals"]) == sorted(map(rivals.repo.resolve, ("wrong", "cheat")))
    assert decision["evidence"] == [evidence] and rivals.json("decision", "list")["decisions"] == [
        decision
    ]
    assert "(right) Fix [pass] chosen" in rivals.cli("history").stdout
    assert "lost to" in rivals.cli("state", "show", "wrong").stdout


def test_restore_saves_unsaved_work_and_undo_brings_it_back(rivals):
    head = rivals.repo.resolve()
    rivals.write({"notes": "unsaved", "__pycache__/x": "ignored"})
    before, count = contents(rivals.root), len(rivals.repo.history())
    planned = rivals.json("restore", "right", "--dry-run")
    assert (contents(rivals.root), len(rivals.repo.history())) == (before, count)
    done = rivals.json("restore", "right")
    assert done["changes"] == planned["changes"] and "notes" in rivals.paths(done["saved"])
    assert (rivals.repo.resolve(), rivals.changes()) == (rivals.repo.resolve("right"), {})
    assert rivals.json("restore", "right")["changes"] == []
    rivals.json("undo")
    assert (contents(rivals.root), rivals.repo.resolve()) == (before, head)


def test_going_back_to_before_a_rule_neither_stores_nor_deletes_what_it_hid(project):
    root = project.repo.resolve()
    head = project.commit(
        {".aipignore": ".env\n.git\n", ".env": "hunter2", ".git/HEAD": "ref", "f": "1"}
    )
    os.mkfifo(project.root / ".git/socket")
    before = contents(project.root)
    project.repo.restore(root)
    project.write({"new": "work"})
    assert project.paths(project.repo.restore(root).saved) == ["new"]
    project.repo.undo()
    project.repo.restore(head)
    assert contents(project.root) == before and b"hunter2" not in project.stored_bytes()


def test_apply_writes_only_the_change_or_nothing(rivals):
    head = rivals.repo.resolve()
    rivals.write({"notes": "mine"})
    assert [change["path"] for change in rivals.json("apply", "wrong")["changes"]] == ["calc.py"]
    assert (rivals.changes(), rivals.repo.resolve()) == (
        {"calc.py": "modified", "notes": "added"},
        head,
    )
    assert rivals.json("apply", "wrong")["changes"] == []
    before, error = contents(rivals.root), rivals.json("apply", "right", status=1)
    assert (error["code"], error["details"]["paths"], contents(rivals.root)) == (
        "conflict",
        ["calc.py"],
        before,
    )


def test_a_restored_file_never_runs_stale_bytecode(project):
    states = [project.commit(BUG), project.commit(FIX)]
    for turn in range(4):
        project.repo.restore(states[turn % 2])
        ran = subprocess.run(
            [sys.executable, "-c", "import calc; print(calc.add(2, 1))"],
            cwd=project.root,
            capture_output=True,
        )
        assert int(ran.stdout) == (1, 3)[turn % 2]
    assert os.listdir(project.root / "__pycache__")


def test_apply_verify_tests_the_workspace_plus_the_change(project):
    base = project.commit({"a": "old", "b": "old"})
    fix = project.sibling(base, {"a": "new"})
    arguments = ["apply", fix, "--verify", "--run", "cmp a b", "--no-baseline"]
    assert (
        project.json(*arguments, "--dry-run")["reason"] == "dry_run"
        and project.repo.evidence() == []
    )
    failed = project.json(*arguments, status=2)
    assert (failed["status"], failed["changes"], project.changes()) == ("fail", [], {})
    project.write({"b": "new"})
    assert project.json(*arguments[:-1], status=3)["reason"] == "baseline_failed"
    passed = project.json(*arguments)
    assert (passed["status"], (project.root / "a").read_text(), project.repo.resolve()) == (
        "pass",
        "new",
        base,
    )
    assert project.json(*arguments)["reason"] == "no_changes_to_verify"
    assert project.json("apply", fix, "--no-baseline", status=1)["code"] == "usage"


def test_a_workspace_that_changes_during_verification_is_not_written(project, tmp_path):
    fix = project.sibling(project.commit({"a": "old"}), {"a": "new"})
    with (
        meanwhile(tmp_path, lambda: project.write({"b": ""})) as pause,
        refused("workspace-changed"),
    ):
        project.repo.apply_verified(fix, aip.VerifyOptions(run=(pause,), no_baseline=True))
    assert (project.root / "a").read_text() == "old"
