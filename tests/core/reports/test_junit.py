"""The files in `data/reports` are real runners' own, less their properties and stack frames."""

import pytest

from aip.core.reports import junit
from aip.core.reports.report import Case, report_of
from projects import CHECKOUT


def statuses(content):
    return report_of([junit.read(content)]).tests


@pytest.mark.parametrize(
    ("runner", "suite", "rest"),
    [
        ("maven", "DemoTest", {"later": "skipped", "retried": "retried"}),
        ("gradle", "DemoTest", {"later": "skipped", "retried": "passed"}),
        ("nextest", "demo", {"retried": "retried"}),
    ],
)
def test_real_reports(runner, suite, rest):
    found = statuses((CHECKOUT / f"tests/data/reports/{runner}.xml").read_bytes())
    expected = {"answers": "failed", "passes": "passed", **rest}
    assert found == {f"{suite}::{name}": status for name, status in expected.items()}


def suite(*cases, owner="A"):
    inner = (
        f'<testcase classname="{owner}" name="{name}">{body}</testcase>' for name, body in cases
    )
    return f"<testsuite>{''.join(inner)}</testsuite>".encode()


def test_tries_are_one_test_but_namesakes_are_not():
    cases = ("t", "<failure/>"), ("t", "<failure/>"), ("t", "")
    assert statuses(suite(*cases)) == {"A::t": "retried"}
    assert statuses(suite(*cases[::-1], owner="test")) == {
        "t": "failed",
        "t #2": "failed",
        "t #3": "passed",
    }


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (suite(("tests.test_m", "<error/>"), owner=""), "tests.test_m"),
        (suite(("/p/a.test.js", "<failure/>"), owner="test"), "/p/a.test.js"),
        (suite(("TestMain", "<failure/>"), owner="example.com/m"), "example.com/m"),
    ],
)
def test_a_made_up_test_stands_for_what_did_not_load(content, name):
    assert statuses(content) == {name: "unloaded"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_may_have_a_byte_order_mark(encoding):
    assert statuses(suite(("é", "")).decode().encode(encoding)) == {"A::é": "passed"}


@pytest.mark.parametrize("content", [b"", b"<a>", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'])
def test_what_is_not_plain_xml_is_refused(content):
    with pytest.raises(ValueError, match=r"XML|DOCTYPE"):
        junit.read(content)


def test_the_stored_report_is_junit_too():
    cases = [Case('a<&"\x1b', "failed", "]]>\0"), Case("b", "retried"), Case("c", "skipped")]
    assert statuses(junit.write(cases)) == {'a<&"?': "failed", "b": "retried", "c": "skipped"}
