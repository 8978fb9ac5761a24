import pytest

from aip.core.judge import comparison, junit
from aip.core.judge.comparison import Trial
from aip.core.judge.verdicts import STATUS_OF, CommandResult, Phase, Verification, exit_code, worst
from aip.core.run import trust
from projects import refused


def command(reason):
    return CommandResult(STATUS_OF[reason], reason, "c", ("c",), "cli", int(bool(reason)), 1, "e")


def phase(*reasons):
    commands = tuple(map(command, reasons))
    return Phase(STATUS_OF[worst(commands)], worst(commands), "s", commands)


def test_a_phase_takes_the_first_of_the_worst():
    assert phase(None, "timeout", "command_failed").reason == "command_failed"
    assert phase(None, "command_not_executable", "timeout").reason == "command_not_executable"


@pytest.mark.parametrize(
    "build",
    [
        lambda: Phase("pass", None, "s"),
        lambda: Phase("pass", None, "s", (command("timeout"),)),
        lambda: Phase("fail", "timeout", "s"),
        lambda: Phase("fail", "changed_file_does_not_compile", "s"),
        lambda: CommandResult("pass", None, "c", ("c",), "cli", 1, 1, "e"),
        lambda: Verification("pass", None, "s"),
        lambda: Verification("pass", None, "s", phase(None)),
        lambda: Verification("pass", None, "s", phase("command_failed"), phase(None)),
        lambda: Verification("inconclusive", "baseline_failed", "s", phase("timeout")),
        lambda: Verification("pass", None, "s", None, phase("command_failed")),
        lambda: Verification("not_run", "policy_refused", "s"),
    ],
)
def test_impossible_shapes_are_refused(build):
    with pytest.raises(ValueError, match="impossible"):
        build()


def test_every_reason_has_its_exit_code():
    codes = {reason: exit_code(status, reason) for reason, status in STATUS_OF.items()}
    assert {reason for reason, code in codes.items() if code != 3} == {
        None,
        "dry_run",
        "no_changes_to_verify",
        "command_failed",
        "changed_file_does_not_compile",
        "policy_refused",
    }
    assert (codes[None], codes["dry_run"], codes["command_failed"], codes["policy_refused"]) == (
        0,
        0,
        2,
        4,
    )


@pytest.mark.parametrize(
    "text",
    [
        "a | b",
        "a && b",
        "a&&b",
        "a; b",
        "a > f",
        "a >f",
        "a 2>&1",
        "a &",
        "a\nb",
        "a\tb",
        "a 'b",
        "",
        " ",
    ],
)
def test_shell_syntax_is_an_error(text):
    with refused("invalid-config"):
        trust.split(text, "here", "invalid-config")


def test_quoted_operators_are_plain_text():
    text = r"""sh -c 'a && b' "|" \; -k=a|b x>=1"""
    assert trust.split(text, "", "usage") == ("sh", "-c", "a && b", "|", ";", "-k=a|b", "x>=1")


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
