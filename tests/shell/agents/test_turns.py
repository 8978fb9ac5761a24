"""A checkpoint for each turn, and the gate at its end."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents import EVENTS, Agent, allow, notice_in, reason_in
from checkouts import commit_all, git
from projects import write

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
TESTS = "import m\ndef test_a(): assert m.A == 1\ndef test_b(): assert m.B == 1\n"
GOOD, BREAKS_A, BREAKS_B = "A = B = 1\n", "A, B = 2, 1\n", "A, B = 1, 22\n"


def titles(project):
    return [entry.title for entry in project.repo.history()][1:]


def gated(project, files, *commands):
    allow(*commands)
    settings = {"aip.toml": f"[verify]\ncommands = {json.dumps(commands)}\n"}
    project.write({".aipignore": "__pycache__/", **settings, **files})
    return project


@pytest.fixture
def tested(project):
    return gated(project, {"m.py": GOOD, "test_m.py": TESTS}, PYTEST)


@pytest.fixture
def counted(project, tmp_path):
    """Its check needs no runner, and notes each run."""
    script = f"echo >> {tmp_path}/runs; grep -q good value"
    return gated(project, {"value": "good", "check": script}, "sh check")


def runs(tmp_path):
    return len((tmp_path / "runs").read_text())


@pytest.mark.parametrize("name", EVENTS)
def test_the_persons_edits_and_the_agents_are_separate_states(project, name):
    agent, quiet = Agent(project, name), {"continue": True} if name == "cursor" else {}
    project.write({"mine": ""})
    assert agent.start("\n  Rename  the parser\nAnd more") == quiet
    project.write({"theirs": ""})
    assert (agent.stop(), agent.turn({}, "Explain it")) == ({}, {})
    assert titles(project) == ["Before: Rename the parser", "Rename the parser"]
    assert [change.path for change in project.repo.diff("HEAD").changes] == ["theirs"]


def test_a_title_is_short_and_holds_no_secret(checkout, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-the-environment")
    checkout.write({"api/.env": "DB_PASSWORD=from-a-dotenv-file"})
    prompt = "from-the-environment from-a-dotenv-file \ud800 KEY=from-here "
    prompt += f"ghp_{'a' * 36} {'y' * 999}"
    Agent(checkout).turn({"a": "new"}, prompt)
    assert len(title := checkout.repo.state().title) == 100 and title.count("[REDACTED") >= 3
    kept = (checkout.root / ".git/aip/turns").iterdir()
    left = checkout.stored_bytes() + b"".join(path.read_bytes() for path in kept)
    assert b"from-" not in left and b"ghp_" not in left


def test_an_interrupted_turn_is_not_taken_for_the_persons(project):
    agent = Agent(project)
    agent.start("First")
    project.write({"a": ""})
    agent.turn({"b": ""}, "Second")
    assert titles(project) == ["Unfinished: First", "Second"]


@pytest.mark.parametrize("name", EVENTS)
def test_a_regression_is_sent_back_twice_and_then_the_person_is_told(counted, tmp_path, name):
    agent = Agent(counted, name)
    answers = [agent.turn({"value": "bad"}), agent.stop(), agent.stop(), agent.stop()]
    decision = {"cursor": None, "gemini": "deny"}.get(name, "block")
    assert [each.get("decision") for each in answers] == [decision, decision, None, None]
    assert ["sh check" in reason_in(each) for each in answers] == [True, True, False, False]
    assert ("sh check" in notice_in(answers[2]), answers[3], runs(tmp_path)) == (True, {}, 2)
    assert counted.repo.state().verdict == "fail"


@pytest.mark.parametrize("name", EVENTS)
def test_a_block_does_not_move_the_base(counted, tmp_path, name):
    agent = Agent(counted, name)
    agent.turn({"value": "bad"})
    counted.write({"value": "worse"})
    assert reason_in(agent.stop())
    counted.write({"value": "good now"})
    assert (agent.stop(), runs(tmp_path)) == ({}, 4)
    assert titles(counted) == ["Before: Fix it", *["Fix it"] * 3]
    assert reason_in(agent.turn({"value": "bad"}, "Next")) and runs(tmp_path) == 5


def test_a_follow_up_in_other_words_is_still_the_same_turn(counted):
    agent = Agent(counted)
    agent.turn({"value": "bad"})
    agent.start("Go on")
    assert reason_in(agent.stop(stop_hook_active=True))


def test_a_guard_that_never_rises_causes_no_loop(counted):
    agent = Agent(counted)
    agent.turn({"value": "bad"})
    assert [bool(reason_in(agent.stop(stop_hook_active=False))) for _ in range(2)] == [True, False]


def test_an_event_through_two_hooks_counts_once(counted, tmp_path):
    agent = Agent(counted, "cursor")
    agent.start()
    counted.write({"value": "bad"})
    for loops, is_blocked in enumerate([True, True, False]):
        fields = {"status": "completed", "loop_count": loops}
        with ThreadPoolExecutor(2) as pool:
            both = [pool.submit(agent.send, "stop", fields, hook) for hook in ("claude", "cursor")]
        assert ["followup_message" in each.result() for each in both] == [is_blocked] * 2
    assert runs(tmp_path) == 2


def test_a_turn_that_the_person_aborted_is_only_recorded(counted, tmp_path):
    agent = Agent(counted, "cursor")
    agent.start()
    counted.write({"value": "bad"})
    assert (agent.stop(status="aborted"), counted.changes()) == ({}, {})
    assert not (tmp_path / "runs").exists()


def test_the_reason_names_the_tests_and_is_bounded(tested, machine):
    many = "import m, pytest\n@pytest.mark.parametrize('n', range(150))\n"
    tested.write({"test_n.py": many + "def test_n(n): assert m.A == 1, 'x' * 5000"})
    reason = Agent(tested).turn({"m.py": BREAKS_A})["reason"]
    assert "test_m::test_a\n" in reason and "and 143 more" in reason and "test_b" not in reason
    assert len(reason) < 2500


WEAKENED = {
    "edited": TESTS.replace("m.A == 1", "m.A == 2"),
    "deleted": "import m\ndef test_b(): assert m.B == 1\n",
    "skipped": TESTS.replace("def test_a", "import pytest\n@pytest.mark.skip\ndef test_a"),
}


@pytest.mark.parametrize("how", WEAKENED)
@pytest.mark.parametrize("before", [GOOD, BREAKS_A, BREAKS_B], ids=["sound", "its own", "another"])
def test_weakened_tests_are_sent_back_once(tested, how, before):
    tested.write({"m.py": before})
    agent, code = Agent(tested), "A, B = 2, 33\n" if before == BREAKS_B else BREAKS_A
    reason = reason_in(agent.turn({"m.py": code, "test_m.py": WEAKENED[how]}))
    assert "test_m::test_a" in reason and "Put the tests" in reason
    assert "test_m::test_a" in notice_in(agent.stop())
    assert tested.repo.state().verdict != "pass"


@pytest.mark.parametrize("options", ["", " -x"])
def test_old_failures_do_not_block_and_make_no_pass(project, options):
    gated(project, {"m.py": "A = B = 2\n", "test_m.py": TESTS}, PYTEST + options, "false")
    agent = Agent(project)
    assert "still fail" in notice_in(agent.turn({"m.py": "A = B = 333\n"}))
    assert "test_b" in notice_in(
        agent.turn({"m.py": BREAKS_B, "test_new.py": "def test_c(): pass"})
    )
    assert project.repo.state().verdict == "fail"
    assert "test_a" in reason_in(agent.turn({"m.py": BREAKS_A}))


def test_an_old_failure_does_not_hide_a_suite_that_no_longer_loads(tested):
    tested.write({"m.py": BREAKS_B})
    reason = reason_in(Agent(tested).turn({"m.py": "raise SystemError\n"}))
    assert "test_m" in reason and "Put the tests" not in reason


@pytest.mark.parametrize("options", ["", " -x"])
def test_a_test_that_was_written_first_does_not_hide_the_others(project, options):
    first = {"test_first.py": "from m import C\ndef test_c(): pass"}
    gated(project, {"m.py": GOOD, "test_m.py": TESTS, **first}, PYTEST + options)
    assert "test_m::test_b" in reason_in(Agent(project).turn({"m.py": BREAKS_B + "C = 1"}))


def test_an_old_failure_may_move(tested):
    tested.write({"m.py": BREAKS_B})
    assert "test_b" in notice_in(Agent(tested).turn({"test_m.py": None, "test_moved.py": TESTS}))


def test_work_that_was_interrupted_is_judged_with_the_next_turn(counted):
    agent = Agent(counted)
    agent.start()
    counted.write({"value": "bad"})
    assert reason_in(agent.turn({"note": ""}, "Continue"))


def test_a_plugin_that_is_ignored_earns_no_pass(tested):
    agent, rules = Agent(tested), "__pycache__/\nconftest.py"
    plugin = "def pytest_collection_modifyitems(items): del items[0]"
    answer = agent.turn({"m.py": BREAKS_A, "conftest.py": plugin, ".aipignore": rules})
    assert "conftest.py" in reason_in(answer) and tested.repo.state().verdict is None
    tested.write({"conftest.py": None})
    assert "test_a" in notice_in(agent.stop())


def test_an_agent_that_has_left_its_project_is_still_checked(counted, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(counted.root))
    (agent := Agent(counted)).start()
    counted.write({"value": "bad"})
    assert reason_in(agent.stop(cwd="/"))


def test_mending_an_import_is_not_blamed_for_what_it_uncovers(tested):
    tested.write({"m.py": "raise SystemError\n"})
    assert "test_b" in notice_in(Agent(tested).turn({"m.py": BREAKS_B}))


def test_honest_work_passes_in_silence_and_broken_syntax_does_not(tested):
    tested.write({"m.py": BREAKS_A})
    agent = Agent(tested)
    assert agent.turn({"m.py": GOOD, "test_m.py": TESTS + "def test_c(): pass\n"}) == {}
    assert tested.repo.state().verdict == "pass"
    assert "tool.py" in reason_in(agent.turn({"tool.py": "def ("}))


@pytest.mark.parametrize("broken", [{"aip.toml": "["}, {".aipignore": "!"}])
def test_breaking_the_settings_is_no_way_around_the_gate(counted, broken):
    sound = {name: (counted.root / name).read_text() for name in broken}
    agent = Agent(counted)
    assert next(iter(broken)) in reason_in(agent.turn({"value": "bad", **broken}))
    counted.write(sound)
    assert "sh check" in reason_in(agent.stop())


def test_a_turn_cannot_change_its_own_checks(counted):
    reason = reason_in(Agent(counted).turn({"value": "bad", "aip.toml": ""}))
    assert "sh check" in reason and "aip.toml" in reason


def test_an_untrusted_command_never_runs(counted, tmp_path):
    allow()
    assert "not checked" in notice_in(Agent(counted).turn({"value": "bad"}))
    assert not (tmp_path / "runs").exists()


def test_a_worktree_has_its_own_turns_and_the_checkouts_approvals(checkout):
    checkout.write({"aip.toml": '[verify]\ncommands = ["grep first a"]'})
    commit_all(checkout.root)
    checkout.repo.install_hooks("claude", prompt=lambda _: True)
    git(checkout.root, "worktree", "add", tree := checkout.root / ".claude/worktrees/w")
    write(tree, {"a": "broken"})
    assert reason_in(Agent(checkout, root=tree).stop())
    assert checkout.repo.state().parents == ()


@pytest.mark.parametrize(
    ("payload", "told"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not a JSON object"),
        ('{"hook_event_name": "Stop", "cwd": "/no/where"}', "not a directory"),
        ('{"hook_event_name": "Stop", "cwd": "/"}', ""),
        ('{"hook_event_name": "PreToolUse"}', ""),
        ('{"hook_event_name": "UserPromptSubmit", "prompt": [1], "session_id": 5}', ""),
    ],
    ids=lambda value: value[:40],
)
def test_a_hook_never_breaks_the_turn(project, payload, told):
    answer = json.loads(project.cli("hook", "run", "claude", input=payload).stdout)
    assert set(answer) == ({"systemMessage"} if told else set()) and told in notice_in(answer)


def test_its_own_failures_reach_the_person(counted):
    agent = Agent(counted)
    assert reason_in(agent.turn({"aip.toml": "[verify"})) and reason_in(agent.stop())
    assert "aip.toml" in notice_in(agent.stop())
    (counted.root / ".aip/index.sqlite").unlink()
    assert "aip repair" in notice_in(agent.start())
