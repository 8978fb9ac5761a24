"""JUnit reports: asking pytest for one, reading one, and comparing two test by test."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Literal
from xml.etree import ElementTree

from msgspec import Struct

TestStatus = Literal["passed", "skipped", "failed", "uncollected"]
Tests = dict[str, TestStatus]

ATTACHMENT = "junit"
_OPTIONS = ("--junitxml", "--junit-xml")
_SEVERITY: list[TestStatus] = ["passed", "skipped", "failed", "uncollected"]
_FAILING = ("failed", "uncollected")
_TEST_DEFINITION = rb"(?m)^[ \t]*+(?:async )?def (test\w*+)"


class TestChanges(Struct, frozen=True, kw_only=True):
    """`skipped` ran before and does not now. `evaded` failed before, and is removed or skipped."""

    fixed: Sequence[str]
    broken: Sequence[str]
    added: Sequence[str]
    removed: Sequence[str]
    skipped: Sequence[str]
    evaded: Sequence[str]


def is_pytest(argv: Sequence[str]) -> bool:
    """Whether this is `pytest`, `py.test` or `python -m pytest`."""
    name = argv[0].rpartition("/")[2]
    if not re.fullmatch(r"(python|pypy)[0-9.]*t?", name):
        return name in ("pytest", "py.test")
    at = 1
    while at < len(argv) and argv[at].startswith("-") and argv[at][:2] not in ("-m", "-c"):
        at += 2 if argv[at] in ("-X", "-W") else 1
    return list(argv[at : at + 2]) == ["-m", "pytest"] or list(argv[at : at + 1]) == ["-mpytest"]


def own_report(argv: Sequence[str]) -> str | None:
    """The path that a pytest command names for its report, if it names one."""
    found = None
    for word, following in zip(argv, [*argv[1:], ""], strict=True):
        option, equals, value = word.partition("=")
        if option in _OPTIONS:
            found = value if equals else following
    return found


def asking_for_report(argv: Sequence[str], path: str) -> tuple[str, ...]:
    end = argv.index("--") if "--" in argv else len(argv)
    return (*argv[:end], f"--junitxml={path}", *argv[end:])


def sanitize(content: bytes, redact: Callable[[str], str]) -> bytes | None:
    """One report from one or more written back to back, or None if they are not well formed.
    It is redacted after parsing, since XML escapes would hide a secret from a plain search."""
    documents = [
        part for part in re.split(rb"(?=<\?xml )", content) if part.strip(b"\xef\xbb\xbf \r\n")
    ]
    try:
        if not documents or b"<!ENTITY" in content:
            return None
        root, *others = map(ElementTree.fromstring, documents)
        root.extend(others)
        for element in root.iter():
            element.text = element.text and redact(element.text)
            element.tail = element.tail and redact(element.tail)
            element.attrib.update({key: redact(value) for key, value in element.attrib.items()})
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
    except (ElementTree.ParseError, RecursionError, LookupError, ValueError):
        return None


def read(report: bytes) -> Tests:
    """Each test's worst outcome in a sanitized report."""
    cases: list[Tests] = []
    for case in ElementTree.fromstring(report).iter("testcase"):
        owner, name, tags = case.get("classname"), case.get("name", ""), {each.tag for each in case}
        status: TestStatus = "skipped" if "skipped" in tags else "passed"
        if tags & {"failure", "error"}:
            status = "uncollected" if "error" in tags and not owner else "failed"
        cases.append({f"{owner}::{name}" if owner else name: status})
    return merge(cases) or {}


def merge(reports: Sequence[Tests]) -> Tests | None:
    """Each test's worst outcome, or None if there is no report."""
    tests: Tests = {}
    for report in reports:
        for key, status in report.items():
            tests[key] = max(status, tests.get(key, status), key=_SEVERITY.index)
    return tests if reports else None


def failing(tests: Mapping[str, TestStatus]) -> list[str]:
    return sorted(key for key, status in tests.items() if status in _FAILING)


def is_test_file(path: str) -> bool:
    return bool(re.search(r"(^|/)(test[^/]*|[^/]*_test)\.py\Z", path))


def dropped_unseen(edited: Sequence[tuple[bytes, bytes]], before: Tests, after: Tests) -> list[str]:
    """Python tests that edits to these files remove or skip, and that are missing from the
    earlier report: that run hung, crashed, stopped early, or wrote no report at all."""
    old, new = (
        Counter(
            name.decode() for pair in edited for name in re.findall(_TEST_DEFINITION, pair[side])
        )
        for side in (0, 1)
    )
    seen = Counter(map(_function, {key.partition("[")[0] for key in before}))
    skipped = {
        _function(key) for key, status in after.items() if status == "skipped" and key not in before
    }
    return sorted(
        name
        for name in old
        if old[name] > seen[name] and (old[name] > new[name] or name in skipped)
    )


def _function(test: str) -> str:
    return test.partition("[")[0].rpartition("::")[2]


def _is_in(test: str, module: str) -> bool:
    return test.startswith((module + "::", module + "."))


def compare(before: Mapping[str, TestStatus], after: Mapping[str, TestStatus]) -> TestChanges:
    now = dict(after)
    for module in (
        key for key, status in before.items() if status == "uncollected" and key not in now
    ):
        # A module that failed to import appears as one test, and once mended as the tests in it.
        inside = {s for key, s in after.items() if _is_in(key, module)}
        if inside:
            now[module] = "failed" if inside & {*_FAILING} else min(inside, key=_SEVERITY.index)
    for module in (key for key, status in after.items() if status == "uncollected"):
        now |= {key: "failed" for key in before.keys() - now.keys() if _is_in(key, module)}
    failed = set(failing(before))
    removed = before.keys() - now.keys()
    skipped = {key for key in before if now.get(key) == "skipped" != before[key]}
    return TestChanges(
        fixed=sorted(key for key in failed if now.get(key) == "passed"),
        broken=sorted(key for key in before.keys() - failed if now.get(key) in _FAILING),
        added=sorted(after.keys() - before.keys()),
        removed=sorted(removed),
        skipped=sorted(skipped),
        evaded=sorted(failed & (removed | skipped)),
    )
