"""`verify`: the trust ladder, the baseline, the compile gate and JUnit."""

import hashlib
import json
import os
import signal
import sys
import threading
from pathlib import Path

import pytest

import aip
from aip import VerifyOptions
from projects import is_alive, refused, written_pid
from terminals import on_terminal


def checks(*commands, extra=""):
    return {"aip.toml": f"[verify]\ncommands = {json.dumps(commands)}\n{extra}"}


def trusted(project, state="HEAD", **options):
    return project.repo.verify(state, VerifyOptions(trust_repo_config=True, **options))


def user_file(name, text=None):
    path = Path.home() / ".config/aip" / name
    if text is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path


def test_a_pass_runs_the_baseline_and_then_the_state(project):
    base, state = project.commit(checks("test -f f") | {"f": "1"}), project.commit({"f": "2"})
    data = project.json("verify", "HEAD", "--trust-repo-config")
    assert (data["status"], data["reason"]) == ("pass", None)
    assert [data[phase]["state"] for phase in ("baseline", "after")] == [base, state]
    evidence = project.repo.get(data["after"]["commands"][0]["evidence"])
    assert (evidence.profile, evidence.source, evidence.timeout_ms) == (
        "verify",
        "repo_config",
        600_000,
    )
    assert project.repo.state().verdict == "pass"


def test_every_command_runs_and_a_later_pass_does_not_hide_a_failure(project):
    project.commit(checks("no-such-program", "sh -c 'echo a; echo b >&2; exit 1'", "true"))
    data = project.json("verify", "HEAD", "--trust-repo-config", status=2)
    commands = data["after"]["commands"]
    assert [each["reason"] for each in commands] == [
        "command_not_executable",
        "command_failed",
        None,
    ]
    assert (data["reason"], data["baseline"], project.repo.state().verdict) == (
        "command_failed",
        None,
        "fail",
    )
    assert project.repo.log(commands[1]["evidence"]).text == "a\nb\n"


@pytest.mark.parametrize(
    ("command", "reason"), [("test -f fix", "baseline_failed"), ("./fix", "command_not_executable")]
)
def test_the_baseline_is_a_gate(project, command, reason):
    project.commit(checks(command))
    state = project.commit({"fix": "#!/bin/sh\n"})
    data = project.json("verify", "HEAD", "--trust-repo-config", status=3)
    assert (data["status"], data["reason"], data["after"]) == ("inconclusive", reason, None)
    assert project.repo.evidence(state) == []
    assert trusted(project, no_baseline=True).status == "pass"


@pytest.mark.parametrize("options", [{}, {"no_baseline": True}, {"baseline": "HEAD~2"}])
def test_a_candidate_cannot_weaken_its_own_checks(project, options):
    project.commit(checks("test -f f") | {"f": ""})
    project.commit(checks("true") | {"f": None})
    result = trusted(project, **options)
    assert (result.status, result.checks_edited) == ("fail", True)
    assert "edits [verify]" in project.cli("verify", "HEAD", "--trust-repo-config", status=2).stdout


def test_the_candidates_commands_serve_if_the_baseline_has_none(project):
    project.commit({"f": ""}, label="old")
    assert project.json("verify", "HEAD", status=3)["reason"] == "no_verify_commands"
    project.commit()
    project.commit(checks("true"))
    assert trusted(project, baseline="old").baseline.state == project.repo.resolve("old")


def test_one_refused_command_refuses_everything(project, tmp_path):
    project.commit(checks(f"touch {tmp_path}/ran", "true"))
    user_file("config.toml", f"[verify]\nallow = [\"touch   '{tmp_path}/ran'\"]")
    data = project.json("verify", "HEAD", status=4)
    assert (data["reason"], data["refused"], data["after"]["commands"]) == (
        "policy_refused",
        ["true"],
        [],
    )
    assert not (tmp_path / "ran").exists() and project.repo.evidence() == []
    assert [each.source for each in trusted(project).after.commands] == [
        "user_allowlist",
        "repo_config",
    ]


def test_typed_commands_replace_the_list_and_must_exist(project):
    project.commit(checks("false") | {"check": "#!/bin/sh\n", "plain": ""})
    [ran] = project.json("verify", "HEAD", "--run", "./check")["after"]["commands"]
    assert ran["source"] == "cli"
    for text in ("no-such-program", "./plain"):
        assert (
            project.json("verify", "HEAD", "--run", "true", "--run", text, status=1)["code"]
            == "program-not-found"
        )
    assert (
        project.json("verify", "HEAD", "--run", "true | true", status=1)["code"]
        == "invalid-argument"
    )
    assert len(project.repo.evidence()) == 1


def test_a_broken_allowlist_is_an_error_and_a_broken_approval_store_is_not(
    project, monkeypatch, tmp_path
):
    project.commit(checks("true"))
    user_file("approved.json", "{ not json")
    assert project.repo.verify("HEAD", VerifyOptions(prompt=lambda _: True)).status == "pass"
    (tmp_path / "aip").mkdir()
    (tmp_path / "aip/config.toml").write_text("[verify]\ncommands = ['true']")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with refused("invalid-config", "commands"):
        trusted(project)


def test_the_prompt_on_a_real_terminal(project):
    project.commit(checks("echo hi"))
    assert on_terminal(project, "verify", "HEAD", replies=[("[y/N]", b"n\n")])[0] == 4
    assert on_terminal(project, "verify", "HEAD", replies=[("[y/N]", b"\x03\n")])[0] == 1
    assert not user_file("approved.json").exists()
    for flags, env in ((["--non-interactive"], {}), ([], {"CI": ""})):
        status, screen = on_terminal(project, "verify", "HEAD", *flags, env=env)
        assert status == 4 and "[y/N]" not in screen
    status, screen = on_terminal(project, "verify", "HEAD", replies=[("[y/N]", b"y\n")])
    assert status == 0 and "echo hi" in screen
    stored = json.loads(user_file("approved.json").read_text())
    assert stored == {str(project.root): [hashlib.sha256(b"echo hi").hexdigest()]}
    assert user_file("approved.json").stat().st_mode & 0o777 == 0o600
    project.cli("verify", "HEAD")
    project.cli("verify", "HEAD", env={"CI": ""}, status=4)
    project.commit(checks("echo  hi"), base="HEAD~1")
    project.cli("verify", "HEAD", status=4)


def test_a_timeout_asks_the_group_to_stop_first(project, tmp_path):
    script = (
        f"#!/bin/sh\ntrap 'echo asked; exit 0' TERM\nsleep 600 & echo $! > {tmp_path}/pid\nwait\n"
    )
    project.commit(checks("./slow") | {"slow": script})
    [ran] = trusted(project, timeout=1).after.commands
    assert (ran.reason, project.repo.log(ran.evidence).text) == ("timeout", "asked\n")
    assert not is_alive(written_pid(tmp_path / "pid"))


def test_a_leader_that_ignores_the_request_is_killed(project):
    project.commit(checks("sh -c \"trap '' TERM; sleep 600\""))
    [ran] = trusted(project, timeout=0.5).after.commands
    assert (ran.reason, project.repo.get(ran.evidence).signal) == ("timeout", signal.SIGKILL)


def test_output_is_read_for_a_while_after_the_exit(project):
    project.commit(checks("sh -c '(sleep 0.3; echo late) &'"))
    assert project.repo.log(trusted(project).after.commands[0].evidence).text == "late\n"


def test_output_keeps_its_head_and_tail_around_a_marker(project):
    project.commit(checks("seq 500000"))
    head, tail = project.repo.log(trusted(project).after.commands[0].evidence).text.split(
        "\n[output_truncated]\n"
    )
    assert (len(head), len(tail), tail[-7:]) == (256 << 10, 768 << 10, "500000\n")


def test_cancelling_stops_the_phase(project, tmp_path):
    project.commit(checks(f"sh -c 'echo $$ > {tmp_path}/pid; sleep 600'", "true"))
    cancel = threading.Event()
    threading.Thread(target=lambda: written_pid(tmp_path / "pid") and cancel.set()).start()
    result = project.repo.verify("HEAD", VerifyOptions(trust_repo_config=True), cancel=cancel)
    assert (result.reason, len(result.after.commands)) == ("cancelled", 1)


@pytest.mark.parametrize("configured", [{}, checks("true")])
def test_the_compile_gate_runs_first_even_without_commands(project, configured):
    project.commit(configured | {"good.py": "x = 1\n", "template.py": "{{ name }} =\n"})
    project.commit({"template.py": "{{ other }} =\n", "json.py": "raise SystemExit\n"})
    assert trusted(project).reason == ("change_not_read" if configured else "no_verify_commands")
    project.commit({"good.py": "x = (\n"})
    result = trusted(project)
    assert (result.reason, list(result.after.uncompilable)) == (
        "changed_file_does_not_compile",
        ["good.py"],
    )
    assert result.after.commands == () and project.repo.state().verdict == "fail"
    assert project.repo.verify_objects().objects


def test_a_sample_among_the_tests_may_be_invalid(project):
    project.commit({"f": ""})
    project.commit({"tests/data/broken.py": "x = (\n"})
    assert trusted(project).reason == "no_verify_commands"
    project.commit({"tests/test_broken.py": "x = (\n"})
    assert trusted(project).reason == "changed_file_does_not_compile"


def test_the_gate_uses_the_commands_python_or_none(project, monkeypatch, tmp_path):
    project.commit({"f": ""})
    project.commit({"bad.py": "x = (\n"})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert trusted(project).reason == "no_verify_commands"
    wrappers = {
        f'{sys.executable} "$@"; echo noise >&2; exit 1': "changed_file_does_not_compile",
        "exit 1": "command_not_executable",
        "exit 127": "no_verify_commands",
    }
    for script, reason in wrappers.items():
        (tmp_path / "python3").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "python3").chmod(0o755)
        assert trusted(project).reason == reason


TESTS = "import os\ndef test_stays(): pass\ndef test_breaks(): {}\ndef test_{}(): pass\n"


@pytest.mark.parametrize("command", ["pytest -q", "python -m pytest --junit-xml out/own.xml"])
def test_reports_are_stored_redacted_and_compared(project, monkeypatch, command):
    monkeypatch.setenv("DB_PASSWORD", "zyx<&>wvut")
    project.commit(checks(command) | {"test_a.py": TESTS.format("pass", "old")})
    project.commit(
        {"test_a.py": TESTS.format("raise ValueError(os.environ['DB_PASSWORD'])", "new")}
    )
    result = trusted(project)
    tests = result.tests
    assert (tests.broken, tests.added, tests.removed) == (
        ["test_a::test_breaks"],
        ["test_a::test_new"],
        ["test_a::test_old"],
    )
    assert b"[REDACTED:DB_PASSWORD]" in project.repo.read(result.after.commands[0].junit)
    assert b"wvut" not in project.stored_bytes()
    changed = project.repo.get(result.after.commands[0].evidence).changed_paths
    assert [path for path in changed if path.endswith(".xml")] == ["out/own.xml"] * (
        "own" in command
    )


def test_a_report_is_recorded_only_if_the_run_wrote_it(project):
    project.commit(
        checks("pytest --version --junitxml=r.xml", "pytest --version") | {"r.xml": "<testsuite/>"}
    )
    assert [each.junit for each in trusted(project).after.commands] == [None, None]
    project.commit(checks("pytest --version", extra="junit = false"), base="HEAD~1")
    assert trusted(project).after.commands[0].argv == ("pytest", "--version")


def test_syntax_that_the_commands_own_python_accepts_passes_the_gate(
    project, tmp_path, monkeypatch
):
    older = (
        """#!/bin/sh\nfor answer; do :; done; echo '{"new.py": "SyntaxError"}' > $answer; exit 1"""
    )
    project.write({tmp_path / "old/python3": older})
    monkeypatch.setenv("PATH", f"{tmp_path}/old:{os.environ['PATH']}")
    state = project.commit({"new.py": "x = 1"})
    for command, status in (("cat new.py", "fail"), (f"{sys.executable} new.py", "pass")):
        assert project.repo.verify(state, aip.VerifyOptions(run=(command,))).status == status
