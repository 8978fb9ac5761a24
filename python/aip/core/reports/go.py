"""The events of `go test -json`."""

import re
from contextlib import suppress

import msgspec

from aip.core.reports.report import Case, Listing, Status

_STATUS: dict[str, Status] = {"run": "unrun", "pass": "passed", "fail": "failed", "skip": "skipped"}
_UNBUILT = re.compile(rb"(?m)^FAIL\s+(\S+) \[(?:build|setup) failed\]")
"""Before Go 1.24, this comes as plain text."""
_ENDING = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(")
"""Before Go 1.20, this gives no event if a test has left a line unfinished."""


class _Event(msgspec.Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""


def read(content: bytes) -> Listing:
    decoder, ended, concluded = msgspec.json.Decoder(_Event), {}, set()
    talkative = set()
    tests: dict[tuple[str, str], Status] = {}
    for line in content.splitlines():
        with suppress(msgspec.DecodeError):
            event = decoder.decode(line)
            key = event.package, event.test
            if event.action in _STATUS and event.test:
                # With -count, one failure is enough.
                tests[key] = "failed" if tests.get(key) == "failed" else _STATUS[event.action]
            elif event.action in _STATUS:
                ended[event.package] = event.action
            elif event.output.endswith(("PASS\n", "FAIL\n")):
                concluded.add(event.package)
            elif (ending := _ENDING.search(event.output)) and ending.start():
                key = event.package, ending[2]
                if tests.get(key) == "unrun":
                    tests[key] = _STATUS[ending[1].lower()]
            elif not event.output.lstrip().startswith(("=== ", "--- ")):
                talkative.add(key)
    ended |= {name.decode(errors="replace"): "fail" for name in _UNBUILT.findall(content)}
    # A test that fails only through its subtests would keep those from being known failures.
    parents = {(p, test.rpartition("/")[0]) for (p, test), s in tests.items() if s == "failed"}
    parents -= talkative
    cases = [Case("::".join(key), status) for key, status in tests.items() if key not in parents]
    tested = {package for package, _ in tests}
    blamed = {package for (package, _), status in tests.items() if status == "failed"}
    for package, action in ended.items():
        if action == "fail" and package not in blamed:
            cases.append(Case(package, "unloaded"))
        elif package not in tested and (action == "skip" or package in concluded):
            cases.append(Case(package, "empty"))
    cut_short = "unrun" in tests.values() or not concluded.issuperset(tested)
    return Listing(cases, complete=not cut_short and tested.issubset(ended))
