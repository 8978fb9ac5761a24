"""What scripts and people rely on: the envelope, exit codes, transcripts and the terminal."""

import importlib.metadata
import re
import subprocess
import sys

import pytest

import aip
from projects import AIP
from terminals import on_terminal


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["status", "--nonsense"],
        ["state"],
        ["materialize", "HEAD"],
        ["object", "verify"],
        ["diff", "HEAD", "--patch", "--stat"],
        ["evidence", "add", "--command", "c", "--result", "maybe"],
        ["-C", "missing", "status"],
    ],
)
def test_usage_errors_exit_1_in_both_formats(project, arguments):
    error = project.json(*arguments, status=1)
    assert (error["code"], set(error)) == ("usage", {"code", "message", "hint", "details"})
    done = project.cli(*arguments, status=1)
    assert done.stdout == "" and done.stderr


def test_the_repository_is_found_from_below_or_by_flag(project, tmp_path):
    head = project.commit({"a/b/c": "x"})
    assert (
        project.json("status", cwd="a/b")["head"]
        == project.json("-C", "project/a", "status", cwd="..")["head"]
        == head
    )
    assert project.json("status", cwd="..", status=1)["code"] == "not-a-repository"


def test_text_that_cannot_be_stored_is_an_error(project):
    assert project.json("snapshot", "-m", "caf\udce9", status=1)["code"] == "invalid-argument"
    assert project.json("evaluate", "HEAD", "--", "true", "caf\udce9")["result"] == "pass"


def test_the_locale_changes_neither_names_nor_the_childs_environment(project, monkeypatch):
    project.commit({".aipignore": "caf\xe9"})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert project.json("ignore", "check", "caf\xe9", env=ascii_only)["paths"][0]["ignored"]
    monkeypatch.delenv("LANG")
    assert (
        project.json("evaluate", "HEAD", "--", "sh", "-c", 'test -z "$LC_CTYPE"')["result"]
        == "pass"
    )


def test_a_whole_transcript(project):
    project.write({"a.txt": "one\n", "run": "#!/bin/sh\necho because >&2; exit 1\n"})

    def say(*arguments, status=0):
        done = project.cli(*arguments, status=status)
        text = re.sub(
            r"\b[0-9a-f]{10}\b", "ID", re.sub(r"(copy +)/.*", r"\1PATH", done.stdout + done.stderr)
        )
        return re.sub(r"\b[0-9.]+m?s\b", "TIME", text)

    assert say("status") == "2 changes since ID\n  added     a.txt\n  added     run\n"
    assert (
        say("snapshot", "-m", "Import", "--label", "base")
        == "Recorded ID (base) on ID for intent ID: 2 added\n"
    )
    assert say("status") == "No changes since ID\n"
    assert say("evaluate", "HEAD", "--", "./run", status=2) == (
        "--- end of stderr ---\nbecause\nfail: ID, exit 1 after TIME\n"
        "  output  aip evidence log ID\n  copy    PATH\n"
    )
    assert say("history") == "o ID empty root\n@ ID (HEAD, base) Import [fail]\n"
    assert (
        say("diff", "HEAD", "--stat")
        == "added  a.txt  +1 -0\nadded  run    +2 -0\n2 files changed, +3 -0\n"
    )
    assert (
        say("stats", status=1)
        == "error: No such command 'stats'. Did you mean 'status'?\nhint: see `aip --help`\n"
    )


def test_colour_only_on_a_terminal_and_not_with_no_color(project):
    project.write({"f": "x"})
    assert "\x1b[32madded" in on_terminal(project, "status")[1]
    assert (
        "\x1b"
        not in on_terminal(project, "status", env={"NO_COLOR": "1"})[1]
        + project.cli("status").stdout
    )


def test_users_text_cannot_drive_the_terminal(project):
    evil = "\x1b]0;evil\x07"
    project.commit({evil: evil + "\n"}, evil)
    evidence = project.repo.evaluate("HEAD", ["sh", "-c", 'printf %s "$0"; exit 1', evil]).id
    project.repo.choose("HEAD", evil, force=True)
    commands = [
        ["history"],
        ["state", "show"],
        ["state", "files"],
        ["diff", "HEAD"],
        ["intent", "list"],
        ["decision", "list"],
        ["evidence", "log", evidence],
        ["evidence", "list"],
        ["object", "show", evidence],
        ["state", "show", evil],
        ["evaluate", "HEAD", "--", "sh", "-c", "cat ./*; exit 1"],
    ]
    for arguments in commands:
        screen = on_terminal(project, *arguments, env={"NO_COLOR": "1"})[1]
        assert "evil" in screen and "\x1b]" not in screen, arguments


def test_a_child_cannot_stop_on_the_terminal(project):
    status, screen = on_terminal(project, "evaluate", "HEAD", "--", "cat", "/dev/tty")
    assert status == 2, screen


def test_a_progress_bar_appears_only_for_long_work_on_a_terminal(project):
    project.commit({"f": "x"})
    screen = on_terminal(project, "compare", "HEAD", "--", "sleep", "1.5")[1]
    assert re.search(r"\revaluating \[ +\] 0/1", screen) and "\r\x1b[K\x1b[1mstate" in screen
    assert project.cli("compare", "HEAD", "--", "sleep", "1.2").stderr == ""


@pytest.mark.parametrize(
    "arguments", [["state", "files"], ["status", "--format", "json"], ["--help"]]
)
def test_a_closed_pipe_is_quiet(project, arguments):
    project.commit({f"f{n}": "" for n in range(500)})
    with project.start(*arguments, stderr=subprocess.PIPE) as running:
        running.stdout.close()
        assert running.stderr.read() == b""


def test_verbose_logs_phases_to_stderr_only(project):
    for arguments in (["-v", "snapshot", "-m", "x"], ["snapshot", "-m", "x", "-v"]):
        done = project.cli(*arguments, "--format", "json")
        assert re.search(r"syncing the pack +ms=\d", done.stderr) and done.stdout.count("\n") == 1


@pytest.mark.parametrize("options", [[], ["--format", "json"]])
def test_everyday_commands_load_nothing_heavy(project, options):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *AIP[1:], "status", *options],
        cwd=project.root,
        capture_output=True,
        text=True,
    )
    loaded = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert ("click" in loaded) == bool(options)
    assert not loaded & {"structlog", "subprocess", "tomllib", "mcp", "fsspec", "distributed"}


def test_the_shell_completes_commands_labels_and_ids(project):
    state = project.commit(label="fix-one")

    def complete(line):
        words = {"COMP_WORDS": f"aip {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        return re.findall(
            "plain,(.*)", project.cli(env={"_AIP_COMPLETE": "bash_complete", **words}).stdout
        )

    assert complete("snap") == ["snapshot"] and complete("restore fix") == ["fix-one"]
    assert state[:10] in complete(f"evaluate {state[:3]}")
    assert "_AIP_COMPLETE" in project.cli("completion", "zsh").stdout


def test_the_public_names_and_the_version(project):
    assert all(getattr(aip, name).__name__ == name for name in aip.__all__)
    assert project.cli("--version").stdout == f"aip {importlib.metadata.version('aip')}\n"
