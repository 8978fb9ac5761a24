import pytest

from aip.core.judge import test_changes as changes
from aip.core.reports.report import Report


def compare(before, after, same_tests=True):
    return changes.compare(Report(before), Report(after), same_tests=same_tests)


def test_reports_are_compared_test_by_test():
    before = {
        "f": "failed",
        "b": "passed",
        "r": "failed",
        "s": "failed",
        "q": "passed",
        "m": "unloaded",
    }
    after = {"f": "passed", "b": "failed", "s": "skipped", "n": "passed", "m::t": "passed"}
    assert compare(before, after) == changes.TestChanges(
        fixed=["f", "m"],
        broken=["b"],
        added=["m::t", "n"],
        removed=["q", "r"],
        skipped=["s"],
        evaded=["r", "s"],
    )


def test_the_tests_of_modules_that_no_longer_load_are_broken_however_many():
    before = {f"tests.m{n // 4}::t{n}": "passed" for n in range(40_000)}
    found = compare(before, {f"tests.m{n}": "unloaded" for n in range(10_000)})
    assert (len(found.broken), found.removed) == (40_000, [])


def test_a_name_may_vary_only_between_runs_of_the_same_tests():
    before, after = (
        {"t[1.5]": "failed", "at 0x7f": "passed"},
        {"t[2.5]": "passed", "at 0x8e": "passed"},
    )
    assert compare(before, after).removed == []
    assert compare(before, after, same_tests=False).removed == ["at 0x7f", "t[1.5]"]
    assert compare({"t[1]": "passed", "t[2]": "failed"}, {"t[1]": "passed"}).evaded == ["t[2]"]


@pytest.mark.parametrize(
    ("after", "is_lost"),
    [
        ({"m::t": "passed"}, False),
        ({"m": "empty"}, False),
        ({"a test that names no file": "passed"}, False),
        ({"m::t": "skipped"}, True),
        ({"m": "skipped"}, True),
        ({}, True),
    ],
)
def test_a_file_that_did_not_load_must_be_mended(after, is_lost):
    before = Report({"m": "unloaded"})
    assert (
        bool(changes.lost(before, [changes.fates(before, Report(after), same_tests=True)]))
        == is_lost
    )


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("test_a", {"tests.test_m.C::test_a[1]"}),
        ("test_a*", {"tests.test_m.C::test_a[1]", "tests.test_m::test_add"}),
        ("tests/test_m.py::C::test_a[1]", {"tests.test_m.C::test_a[1]"}),
        ("_add", {"tests.test_m::test_add"}),
        ("", set()),
    ],
)
def test_a_pattern_prefers_whole_words(pattern, found):
    assert (
        changes.matching([pattern], ["tests.test_m.C::test_a[1]", "tests.test_m::test_add"])
        == found
    )
