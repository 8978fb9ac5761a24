"""The logs that CTest leaves in `Testing/Temporary`, one after another."""

import re

from aip.core.reports.adapters import SEPARATOR
from aip.core.reports.report import Case, Listing, Status

_TEST = re.compile(r"(?m)^(\d+)/(\d+) Test: (.*)\nCommand: (.*)$")
_FAILED = re.compile(r"(?m)^Test (Failed\.|Fail Reason:)$")


def read(content: bytes) -> Listing:
    """The log calls a test passed that never started. The lists of the failed and of the disabled
    tests, which follow it, say otherwise."""
    log, failed, disabled = (
        part.decode(errors="replace") for part in content.rsplit(SEPARATOR, maxsplit=2)
    )
    statuses: dict[str, Status] = {}
    parts = _TEST.split(log)
    for name, text in zip(parts[3::5], parts[5::5], strict=True):
        if _FAILED.search(text.rpartition("<end of output>")[2]):
            statuses[name] = "failed"
        else:
            statuses[name] = "retried" if statuses.get(name) == "failed" else "passed"
    statuses |= {line.partition(":")[2]: "failed" for line in failed.splitlines()}
    statuses |= {line.partition(":")[2]: "skipped" for line in disabled.splitlines()}
    cases = [Case(name, status) for name, status in statuses.items()]
    return Listing(cases, complete="\nEnd testing: " in log, coarse=True)
