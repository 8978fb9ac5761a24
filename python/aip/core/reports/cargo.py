"""What `cargo test` printed: its standard output, its standard error, and whether it went on to
the end."""

import re

from aip.core.reports.adapters import SEPARATOR
from aip.core.reports.report import Case, Listing, Status

_COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")
_BINARY = re.compile(r"(?m)^ +Running (?:unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]+\)$")
_BLOCK = re.compile(r"(?m)^running \d+ tests?$")
_TEST = re.compile(r"(?m)\btest (\S.*?)(?: - (?:should panic|compile(?: fail)?))? \.\.\. ?(\w*)")
_DOC_LINE = re.compile(r" ?\(line \d+\)$")
_FAILURES = re.compile(r"(?m)^failures:\n((?:    .*\n)+)\ntest result: ")


def read(content: bytes) -> Listing:
    output, errors, ending = (
        _COLOUR.sub("", part.decode(errors="replace"))
        for part in content.rsplit(SEPARATOR, maxsplit=2)
    )
    suites = [f"{crate}::{path}" for path, crate in _BINARY.findall(errors)]
    blocks, cases = _BLOCK.split(output)[1:], []
    for number, block in enumerate(blocks):
        suite = suites[number] if number < len(suites) else "doc"
        listed = _FAILURES.findall(block)[-1:]
        failed = {line.strip() for names in listed for line in names.splitlines()}
        has_ended = "\ntest result: " in block
        # What follows is the output of failed tests, which may look like anything.
        for name, word in _TEST.findall(re.split(r"(?m)^(?:failures|successes):$", block)[0]):
            status: Status = "passed" if has_ended or word == "ok" else "unrun"
            if word == "ignored":
                status = "skipped"
            elif name in failed or word == "FAILED":
                status = "failed"
            cases.append(Case(f"{suite}::{_DOC_LINE.sub('', name).removesuffix(' -')}", status))
    is_whole = all("\ntest result: " in block for block in blocks)
    return Listing(cases, complete=is_whole and ending == "complete")
