import pytest

from aip.core.judge.verification import CommandResult, Phase, Verification, status_of, worst


def command(reason, exit_code=None):
    code = int(bool(reason)) if exit_code is None else exit_code
    run = {"command": "c", "argv": ("c",), "source": "cli", "duration_ms": 1, "evidence": "e"}
    return CommandResult(status=status_of(reason), reason=reason, exit_code=code, **run)


def claim(shape, status, reason, **parts):
    return shape(status=status, reason=reason, state="s", **parts)


def phase(*reasons):
    commands = tuple(map(command, reasons))
    return claim(Phase, status_of(worst(reasons)), worst(reasons), commands=commands)


def test_a_phase_takes_the_first_of_the_worst():
    assert phase(None, "timeout", "command_failed").reason == "command_failed"
    assert phase(None, "command_not_executable", "timeout").reason == "command_not_executable"


@pytest.mark.parametrize(
    "build",
    [
        lambda: claim(Phase, "pass", None),
        lambda: claim(Phase, "pass", None, commands=(command("timeout"),)),
        lambda: claim(Phase, "fail", "timeout"),
        lambda: claim(Phase, "fail", "changed_file_does_not_compile"),
        lambda: claim(Phase, "pass", None, commands=(command("command_failed"),)),
        lambda: command(None, exit_code=1),
        lambda: claim(Verification, "pass", None),
        lambda: claim(Verification, "pass", None, baseline=phase(None)),
        lambda: claim(
            Verification, "pass", None, baseline=phase("command_failed"), after=phase(None)
        ),
        lambda: claim(Verification, "inconclusive", "baseline_failed", baseline=phase("timeout")),
        lambda: claim(Verification, "pass", None, after=phase("command_failed")),
        lambda: claim(Verification, "not_run", "policy_refused"),
    ],
)
def test_impossible_shapes_are_refused(build):
    with pytest.raises(ValueError, match="impossible"):
        build()
