"""What AIP's hooks write for pytest, unittest, `node --test` and jest: one JSON array to a line."""

from contextlib import suppress
from typing import Literal

import msgspec

from aip.core.reports.report import Case, Listing, Status

_LINE = msgspec.json.Decoder(tuple[str | int, str, Status | Literal["complete", "coarse"], str])
"""A key, a name, a status and a message. A later line with the same key replaces an earlier one."""


def read(content: bytes) -> Listing:
    cases: dict[str | int, Case] = {}
    marks = set()
    for line in content.splitlines():
        # A process that is killed can leave half a line.
        with suppress(msgspec.DecodeError):
            key, name, status, message = _LINE.decode(line)
            if status == "complete" or status == "coarse":
                marks.add(status)
            else:
                cases[key] = Case(name, status, message)
    return Listing(list(cases.values()), complete="complete" in marks, coarse="coarse" in marks)
