"""Nothing that a run started outlives it or AIP, and runs that share a port take turns."""

import os
import signal
import socket
import sys

import pytest

from projects import eventually, is_alive, written_pid
from rivals import compare, results, rivals

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
COMMANDS = [["evaluate", "HEAD"], ["compare", "HEAD"], ["try", "-m", "Try"]]


def detaching(tmp_path):
    daemon = f"echo \\$\\$ > {tmp_path}/pid; trap '' TERM; while :; do sleep 1; done"
    wait = f"until [ -s {tmp_path}/pid ]; do sleep 0.01; done"
    return f'(setsid sh -c "{daemon}" <&- > /dev/null 2>&1 &); {wait}'


@on_linux
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_daemon_ends_with_its_run(project, tmp_path, machine, command):
    project.commit({"a": ""})
    project.cli(*command, "--", "sh", "-c", detaching(tmp_path))
    assert not os.path.exists(f"/proc/{written_pid(tmp_path / 'pid')}")


@on_linux
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_everything_ends_with_aip(project, tmp_path, command, number):
    project.commit({"a": ""})
    script = f"{detaching(tmp_path)}; echo $$ > {tmp_path}/leader; exec sleep 600"
    with project.start(*command, "--", "sh", "-c", script) as running:
        leader = written_pid(tmp_path / "leader")
        running.send_signal(number)
    for pid in (leader, written_pid(tmp_path / "pid")):
        eventually(lambda pid=pid: not is_alive(pid))


def test_a_command_that_kills_its_parent_gets_no_verdict(project):
    found = project.repo.evaluate(
        project.commit({"a": ""}), ["sh", "-c", "sleep 0.1; kill -9 $PPID"]
    )
    assert (found.result, found.termination) == ("unknown", "capture-error")


def test_a_run_that_meets_a_busy_port_is_repeated_alone(project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    serve = f"import socket, time; s = socket.socket(); s.bind({address}); time.sleep(0.3)"
    states = rivals(project, {"serve": serve}, one={"a": "1"}, two={"a": "2"})
    assert results(project, states, f"{sys.executable} serve", jobs=3) == ["pass", "pass"]
    assert {each.result for each in project.repo.evidence()} == {"pass"}


def test_runs_that_overlap_have_different_job_numbers(project, tmp_path):
    states = rivals(project, {"a": ""}, **{f"fix{n}": {"a": str(n)} for n in range(3)})
    script = f"cd {tmp_path}; mkdir job$AIP_JOB && sleep 0.1 && rmdir job$AIP_JOB && echo $AIP_JOB"
    rows = compare(project, states, script, jobs=2).values()
    assert {project.repo.log(row.evidence).text for row in rows} == {"1\n", "2\n"}
