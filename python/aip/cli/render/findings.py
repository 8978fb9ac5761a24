"""What the judge has found, as text."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from aip.cli.render.prose import labelled
from aip.core.errors import listed, printable
from aip.core.judge.remarks import Note
from aip.core.names import short

if TYPE_CHECKING:
    from aip.core.judge.comparison import Row
    from aip.core.judge.verification import Verification

_TESTS_SHOWN = 5
_ACCEPT = "review the change with `aip diff {change}`; if it is meant, pass --accept-test-changes"
_WAYS_ON = {
    "timeout": "--timeout allows more time",
    "killed": "find out what sent the signal, such as a lack of memory, and run it again",
    "command_not_executable": "mend the cause above; a relative program name counts from --cwd",
    "cancelled": "run it again; earlier verdicts stand",
    "did_not_run": "run it again; earlier verdicts stand",
    "not_inspected": "have the command's output ignored, or written elsewhere",
    "flaky": "`aip evidence list {state}` shows each run; mend the test, or have it retried",
    "wrong_code": "use a command that installs or builds the project where it runs",
    "workspace_changed": "--fresh runs in a copy, which no edit can reach",
    "change_not_read": "if the command need not test that change, pass --allow-unread",
    "ignored_path_missing": "--with PATH brings an ignored path into the copy",
    "stale_output": "add the steps that configure and build to the command",
    "dependencies_changed": "install the new dependency in the workspace, and run it again",
    "report_failed": "find what hides those failures from the exit code: `aip diff {change}`",
    "needs_own_tests": _ACCEPT,
    "tests_lost": _ACCEPT,
    "check_changed": _ACCEPT,
    "baseline_failed": "the checks failed before this state too; for a bug fix, use --no-baseline",
    "policy_refused": "approve at a terminal, allow in config.toml, or pass --trust-repo-config",
    "no_verify_commands": "list commands under [verify] in aip.toml, or pass --run",
}
_REMEDIES = {
    "git_moved": "`aip apply --verify` judges a candidate as merged with it",
    "unchecked": "--junit names a runner's report",
}


def note_lines(notes: Iterable[Note]) -> Iterator[str]:
    for kind, text in notes:
        yield from labelled("note", f"{text}; {_REMEDIES[kind]}" if kind in _REMEDIES else text)


def hint_lines(
    findings: Iterable[Row | Verification], failing_everywhere: Sequence[str]
) -> Iterator[str]:
    """Each hint is given once, for the first state that it concerns."""
    hints: dict[str, str] = {}
    for each in findings:
        if each.reason and (hint := _WAYS_ON.get(each.reason)):
            change = " ".join(map(short, filter(None, [each.base, each.state])))
            hints.setdefault(hint, hint.format(change=change, state=short(each.state)))
    for hint in hints.values():
        yield from labelled("hint", hint)
    if tests := failing_everywhere:
        which = listed(tests, _TESTS_SHOWN)
        option = f"--known-failure {shlex.quote(tests[0])}"
        them = "it is" if len(tests) == 1 else "one is"
        verb = "fails" if len(tests) == 1 else "fail"
        advice = f"if {them} not what you are fixing, leave it out with"
        yield from labelled("hint", f"{which} {verb} everywhere; {advice}")
        yield f"  {printable(option)}"
