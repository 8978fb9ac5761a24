import pytest

from aip.core.judge import comparison, junit
from aip.core.judge.comparison import Trial
from aip.core.judge.verdicts import STATUS_OF, CommandResult, Phase, Verification, worst


def command(reason, exit_code=None):
    code = int(bool(reason)) if exit_code is None else exit_code
    run = {"command": "c", "argv": ("c",), "source": "cli", "duration_ms": 1, "evidence": "e"}
    return CommandResult(status=STATUS_OF[reason], reason=reason, exit_code=code, **run)


def claim(shape, status, reason, **parts):
    return shape(status=status, reason=reason, state="s", **parts)


def phase(*reasons):
    commands = tuple(map(command, reasons))
    return claim(Phase, STATUS_OF[worst(commands)], worst(commands), commands=commands)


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


@pytest.mark.parametrize(
    ("text", "recognised"),
    [
        ("pytest -q", True),
        (".venv/bin/py.test", True),
        ("python3.12 -X dev -m pytest", True),
        ("python -m unittest", False),
        ("python run.py -m pytest", False),
        ("echo pytest", False),
    ],
)
def test_pytest_is_recognised(text, recognised):
    assert junit.is_pytest(text.split()) == recognised


def test_both_spellings_of_the_option():
    assert junit.own_report(["pytest", "--junitxml=a"]) == "a"
    assert junit.own_report(["pytest", "--junit-xml", "b"]) == "b"
    assert junit.asking_for_report(["pytest", "--", "t"], "r") == (
        "pytest",
        "--junitxml=r",
        "--",
        "t",
    )


def test_reports_are_compared_test_by_test():
    before = {
        "f": "failed",
        "b": "passed",
        "r": "failed",
        "s": "failed",
        "q": "passed",
        "m": "uncollected",
    }
    after = {"f": "passed", "b": "failed", "s": "skipped", "n": "passed", "m::t": "passed"}
    assert junit.compare(before, after) == junit.TestChanges(
        fixed=["f", "m"],
        broken=["b"],
        added=["m::t", "n"],
        removed=["q", "r"],
        skipped=["s"],
        evaded=["r", "s"],
    )


def test_the_tests_of_a_module_that_no_longer_imports_are_broken():
    changes = junit.compare({"m::t": "passed"}, {"m": "uncollected"})
    assert (changes.broken, changes.removed) == (["m::t"], [])


@pytest.mark.parametrize("report", [b"", b"<a>", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'])
def test_a_report_that_is_not_plain_xml_is_no_report(report):
    assert junit.sanitize(report, str) is None


def trial(result, tests=None):
    return Trial("e", result, "why" if result == "unknown" else "", 1, tests, None)


@pytest.mark.parametrize(
    ("trials", "result", "flaky"),
    [
        ([trial("pass", {"t": "passed"})] * 2, "pass", False),
        ([trial("pass", {"t": "passed"}), trial("fail", {"t": "failed"})], "unknown", True),
        ([trial("fail"), trial("unknown")], "unknown", False),
        ([trial("pass", {"t": "passed"}), "its worker was lost"], "unknown", False),
        ([trial("pass", {"other": "passed"})], "unknown", False),
        ([trial("pass")], "unknown", False),
        ([trial("fail", {})], "fail", False),
    ],
)
def test_judging_a_candidate(trials, result, flaky):
    judged = comparison.judge(trials, [trial("fail", {"t": "failed"})])
    assert (judged.result, judged.flaky, bool(judged.cause)) == (result, flaky, result == "unknown")
