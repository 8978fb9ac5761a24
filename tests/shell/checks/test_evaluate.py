"""The evaluation page of the protocol, and the situations that broke other runners."""

import fcntl
import json
import os
import signal
import stat
import sys
import threading
import time
from pathlib import Path

import pytest

import aip
from projects import Project, contents, is_alive, refused, written_pid


def sh(project, script, **options):
    return project.repo.evaluate("HEAD", ["sh", "-c", script], **options)


def output(project, result, **options):
    return project.repo.log(result.id, **options).text


@pytest.mark.parametrize(
    ("script", "status", "fields"),
    [
        ("exit 0", 0, ("pass", "exited", 0)),
        ("exit 3", 2, ("fail", "exited", 3)),
        ("kill -9 $$", 3, ("unknown", "signaled", None)),
    ],
)
def test_results_and_exit_codes(project, script, status, fields):
    state = project.commit({"f": "x"})
    data = project.json(
        "evaluate", "HEAD", "--", "sh", "-c", f"echo '}} not json'; {script}", status=status
    )
    assert (data["result"], data["termination"], data["exit_code"]) == fields
    assert (data["state"], data["workspace"]) == (state, "unchanged")
    assert contents(Path(data["directory"])) == {"f": ("file", b"x")}
    assert project.json("evidence", "log", data["id"])["text"] == "} not json\n"


def test_the_evidence_holds_the_run_but_no_environment_or_local_path(project, monkeypatch):
    project.commit({"run": "#!/bin/sh\necho out; echo err >&2\n"})
    monkeypatch.setenv("ORDINARY", "an-ordinary-value")
    result = project.repo.evaluate("HEAD", ["./run", "x"])
    stored = project.repo.show_object(result.id).object
    expected = {
        "version": 2,
        "provenance": "executed",
        "kind": "test",
        "argv": ["./run", "x"],
        "executable": "./run",
        "timeout_ms": 300_000,
        "output_limit": 1 << 20,
    }
    assert stored.items() >= expected.items()
    assert (output(project, result), output(project, result, stderr=True)) == ("out\n", "err\n")
    assert b"an-ordinary-value" not in project.stored_bytes()
    assert result.directory.encode() not in project.stored_bytes()
    assert project.repo.get(sh(project, "true").id).executable.endswith("bin/sh")


def test_everything_after_the_delimiter_belongs_to_the_child(project):
    words = ["--format", "json", "--help", "a b", "$(id);*", "--", ""]
    data = project.json("evaluate", "HEAD", "--type", "lint", "--", "printf", "<%s>", *words)
    assert project.repo.log(data["id"]).text == "".join(f"<{word}>" for word in words)
    assert project.repo.get(data["id"]).kind == "lint"


@pytest.mark.parametrize(
    "arguments",
    [
        ["true"],
        ["--"],
        ["--timeout", "0s", "--", "true"],
        ["--timeout", "5", "--", "true"],
        ["--output-limit", "0", "--", "true"],
        ["--output-limit", "8388609", "--", "true"],
    ],
)
def test_an_invalid_invocation_exits_1_and_saves_nothing(project, arguments):
    assert project.json("evaluate", "HEAD", *arguments, status=1)["code"] in (
        "usage",
        "invalid-argument",
    )
    assert project.repo.evidence() == []


def test_the_child_starts_at_the_root_with_the_callers_environment_and_no_input(project):
    project.commit({"sub/f": "x"})
    project.write({"sub/f": "unsaved"})
    before, head = contents(project.root), project.repo.resolve()
    data = project.json(
        "evaluate",
        "HEAD",
        "--",
        "sh",
        "-c",
        "cat; cat sub/f; echo 1 > sub/f",
        cwd="sub",
        input="typed",
    )
    assert project.repo.log(data["id"]).text == "x"
    assert (contents(project.root), project.repo.resolve()) == (before, head)
    result = project.repo.evaluate("HEAD", ["env", "-0"])
    seen = dict(pair.split("=", 1) for pair in output(project, result).split("\0")[:-1])
    assert seen == {**os.environ, "PWD": result.directory}


def test_programs_are_found_in_the_copy_and_never_in_the_source(project, monkeypatch):
    project.commit({"bin/tool": "#!/bin/sh\necho recorded\n"})
    project.write({"bin/tool": "#!/bin/sh\necho unsaved\n", "bin/new": "#!/bin/sh\n"})
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PATH", "bin:" + os.environ["PATH"])
    for program in ("tool", "bin/tool"):
        assert output(project, project.repo.evaluate("HEAD", [program])) == "recorded\n"
    for program in ("new", "./bin/new"):
        missing = project.repo.evaluate("HEAD", [program])
        assert (missing.result, missing.termination) == ("unknown", "start-failed")


def test_a_script_without_a_shebang_fails_to_start_and_hides_later_ones(
    project, monkeypatch, tmp_path
):
    project.write({"one/tool": "true\n", "two/tool": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    os.chmod(project.root / "one/tool", 0o755)
    project.commit()
    monkeypatch.setenv("PATH", "one:two:" + os.environ["PATH"])
    assert project.repo.evaluate("HEAD", ["tool"]).termination == "start-failed"
    assert not (tmp_path / "ran").exists()


def test_a_crlf_shebang_names_the_interpreter(project):
    project.commit({"run": "#!/bin/sh\r\ntrue\r\n"})
    result = project.repo.evaluate("HEAD", ["./run"])
    assert result.termination == "start-failed" and "/bin/sh\\r" in result.cause


@pytest.mark.parametrize("ending", ["wait", "exec >&- 2>&-; wait"])
def test_a_timeout_kills_the_group(project, tmp_path, ending):
    result = sh(
        project, f"sleep 600 >/dev/null 2>&1 & echo $! > {tmp_path}/pid; {ending}", timeout="1s"
    )
    assert (result.result, result.termination, result.exit_code) == ("unknown", "timeout", None)
    assert not is_alive(written_pid(tmp_path / "pid"))


def test_the_group_is_cleaned_up_after_an_exit(project, tmp_path):
    assert sh(project, f"sleep 600 & echo $! > {tmp_path}/pid").result == "pass"
    assert not is_alive(written_pid(tmp_path / "pid"))


def test_a_descendant_that_leaves_the_group_does_not_outlive_the_run(project):
    code = (
        "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    )
    result = project.repo.evaluate("HEAD", [sys.executable, "-c", code])
    assert result.result == "pass"
    if sys.platform == "linux":
        assert not is_alive(int(output(project, result)))
    else:
        os.kill(int(output(project, result)), signal.SIGKILL)
        assert project.repo.get(result.id).incomplete_output


def test_endless_output_is_capped_and_counted(project):
    result = project.repo.evaluate("HEAD", ["yes"], timeout=1, output_limit=1000)
    log = project.repo.log(result.id)
    assert (len(log.text), log.cut, result.termination) == (1000, 250, "timeout")
    assert log.bytes > 1_000_000


def test_truncation_keeps_both_ends_and_the_result(project):
    result = sh(project, "seq 100000", output_limit=24)
    assert (result.result, result.truncated) == ("pass", True)
    assert output(project, result) == "1\n2\n3\n" + "9998\n99999\n100000\n"
    assert output(project, result, tail=2) == "99999\n100000\n"
    assert "588,895 bytes in all" in project.cli("evidence", "log", result.id).stdout
    assert not sh(project, "printf 1234", output_limit=4).truncated


def test_ignored_and_blocked_signals_do_not_reach_the_child_or_hide_its_status(project):
    def odd_signals():
        for number in (signal.SIGCHLD, signal.SIGUSR1, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    data = project.json(
        "evaluate", "HEAD", "--", "sh", "-c", "exit 7", status=2, preexec_fn=odd_signals
    )
    assert data["exit_code"] == 7
    for name in ("USR1", "USR2", "HUP", "PIPE"):
        data = project.json(
            "evaluate",
            "HEAD",
            "--",
            "sh",
            "-c",
            f"kill -{name} $$",
            status=3,
            preexec_fn=odd_signals,
        )
        assert data["termination"] == "signaled"


def test_the_library_survives_an_ignored_sigchld(project):
    previous = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        results = [sh(project, "exit 7")]
        (thread := threading.Thread(target=lambda: results.append(sh(project, "exit 7")))).start()
        thread.join()
    finally:
        signal.signal(signal.SIGCHLD, previous)
    assert [(each.result, each.termination) for each in results] == [("fail", "exited")] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_cancelled_evidence(project, tmp_path, number):
    script = f"sleep 600 & echo $! > {tmp_path}/pid; wait"
    with project.start("evaluate", "HEAD", "--format", "json", "--", "sh", "-c", script) as running:
        pid = written_pid(tmp_path / "pid")
        project.commit({"f": "the lock is free while a command runs"})
        assert [copy.reason for copy in project.repo.clean().skipped] == ["in use"]
        running.send_signal(number)
        data = json.loads(running.communicate()[0])["data"]
    assert (running.returncode, data["termination"], is_alive(pid)) == (3, "cancelled", False)
    assert project.repo.get(data["id"]).result == "unknown"


@pytest.mark.parametrize(
    ("script", "workspace", "result"),
    [
        ("mkdir out empty; echo > out/o; mkfifo out/fifo; touch f", "unchanged", "pass"),
        ("echo y > f", "changed", "pass"),
        ("rm f", "changed", "pass"),
        ("chmod +x f", "changed", "pass"),
        ("echo > new; echo new >> .aipignore", "changed", "pass"),
        ("mkfifo fifo", "unknown", "unknown"),
        ('rm -rf "$PWD"', "unknown", "unknown"),
        ("echo '!bad' > .aipignore", "unknown", "unknown"),
    ],
)
def test_inspection_uses_the_copys_rules(project, script, workspace, result):
    project.commit({".aipignore": "out/\n", "f": "x\n"})
    project.write({".aipignore": "*\n"})
    found = sh(project, script)
    assert (found.workspace, found.result, found.exit_code) == (workspace, result, 0)
    assert bool(found.cause) == (result == "unknown")


def test_lock_contention_is_an_error_and_never_a_claim(project):
    with open(project.root / ".aip/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = project.cli(
            "evaluate", "HEAD", "--", "true", status=1, env={"AIP_LOCK_TIMEOUT": "500ms"}
        )
        assert project.changes() == {}
    assert (
        "waiting for the repository lock" in done.stderr and "no evidence was saved" in done.stderr
    )
    assert project.repo.evidence() == []


def test_other_platforms_are_refused_before_anything_runs(project, monkeypatch, tmp_path):
    sh(project, "true")
    monkeypatch.setattr(sys, "platform", "sunos5")
    with refused("unsupported-runner"):
        sh(project, f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("padding", [0, 240, 199_240])
def test_a_secret_is_in_no_stored_byte(project, monkeypatch, padding):
    monkeypatch.setenv("API_TOKEN", secret := "zyxwvzyxwvzyxwvzyxwv")
    script = f'printf "%{padding}s$API_TOKEN%{200_000 - padding - 20}s"; echo {secret} >&2'
    result = sh(project, script, output_limit=1000)
    assert b"zyx" not in project.stored_bytes() and b"xwv" not in project.stored_bytes()
    assert output(project, result, stderr=True) == "[REDACTED:API_TOKEN]\n"
    assert secret in output(
        project, sh(project, "echo $API_TOKEN", copy=aip.CopyOptions(redact=False))
    )


def test_copies_are_private_and_clean_removes_only_this_repositorys(project, tmp_path):
    (tmp_path / "precious").mkdir()
    (tmp_path / "precious/file").write_text("keep")
    project.commit({".aipignore": "link\n", "f": "x" * 50_000})
    kept = Path(sh(project, f"ln -s {tmp_path}/precious link; mkdir -p ro/d; chmod 0 ro").directory)
    other = Project(tmp_path / "other").repo.evaluate("HEAD", ["true"]).directory
    assert [stat.S_IMODE(each.stat().st_mode) for each in kept.parents[:3]] == [0o700] * 3
    assert sh(project, "true", remove=True).directory is None
    assert project.json("clean", "--older-than", "1h")["removed"] == []
    os.utime(
        next(each.parent for each in kept.parents if each.name == "work"), (time.time() - 7200,) * 2
    )
    os.chmod(kept / "ro", 0o500)
    assert (
        project.json("clean", "--older-than", "1h", "--dry-run")["bytes"] > 50_000 and kept.exists()
    )
    assert [copy["directory"] for copy in project.json("clean")["removed"]] == [str(kept)]
    assert not kept.exists() and os.path.isdir(other) and (tmp_path / "precious/file").exists()


def test_a_run_directory_that_is_not_private_or_is_inside_the_source_is_refused(
    project, tmp_path, monkeypatch
):
    (tmp_path / f"aip-{os.geteuid()}").mkdir(0o755)
    for place in (tmp_path, project.root / "runs"):
        monkeypatch.setenv("AIP_RUN_DIR", str(place))
        with refused("invalid-destination"):
            sh(project, "true")
    assert os.listdir(project.root) == [".aip"]
