from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from aip.core.reports import adapters, junit
from aip.core.reports.report import report_of

PIECES = [
    *(b"\n", b"\xff", b"running 1 test\n", b"test a ... ", b"failures:\n    a\n", b"test result: "),
    *(b'{"Action":"fail","Package":"p","Test":"T/a"}\n', b'{"Action":"run"}\n', b'{"Action":1}'),
    *(b'[1,"a","failed",""]\n', b'["","","complete",""]\n', b"[]", b"1/2 Test: a\nCommand: b\n"),
    *(b"<testsuite>", b"</testsuite>", b'<testcase name="a"/>', b"<testcase><error/></testcase>"),
]
PART = st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join)


@given(st.sampled_from([*adapters.SPOOLED, *adapters.LEFT_BEHIND]), st.data())
def test_any_bytes_are_read_or_refused_and_what_is_read_can_be_stored(adapter, data):
    parts = [data.draw(PART) for _ in range(1 + len(adapter.companions))]
    listing = None
    with suppress(ValueError):
        listing = adapter.read(adapters.SEPARATOR.join(parts))
    if listing:
        stored = junit.read(junit.write(listing.cases))
        assert len(report_of([stored]).failing) <= len(report_of([listing]).failing)
