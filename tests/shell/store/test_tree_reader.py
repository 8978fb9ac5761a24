"""Remembering entries may make parsing faster, and must never change what is accepted."""

import json

from hypothesis import given
from hypothesis import strategies as st

from aip.core import limits
from aip.core.errors import AipError
from aip.core.model import validity
from aip.core.model.objects import Tree
from aip.shell.store.tree_reader import TreeReader

GOOD = [
    [name, kind, digit * 64, size]
    for name, kind, digit, size in [
        ("a", "file", "1", 1),
        ("a", "exec", "1", 1),
        ("b],[", "file", "2", 1),
        ('c],["d', "link", "3", 1),
        ("d", "dir", "4", limits.STATE_PATHS // 2),
        ("e", "dir", "5", limits.STATE_PATHS // 2),
        ("f", "file", "6", 0),
        ("\xe9", "file", "7", 2),
    ]
]
BAD = [["..", "file", "1" * 64, 1], ["g/", "file", "1" * 64, 1], ["h", "file", "G" * 64, 1], []]
ENTRIES = st.lists(st.sampled_from(GOOD), unique_by=str).map(sorted) | st.lists(
    st.sampled_from(GOOD + BAD), max_size=4
)
SPOILED = st.sampled_from([("", "")] * 6 + [("],[", "], ["), (",1]", ",1.0]"), (":1}", ":2}")])


def encoded(entries):
    tree = {"entries": entries, "type": "tree", "version": 1}
    return json.dumps(tree, separators=(",", ":"), ensure_ascii=False)


def outcome(parse, *arguments):
    try:
        return parse(*arguments)
    except AipError as error:
        return error.message, ()


@given(st.lists(st.tuples(ENTRIES, SPOILED), min_size=8, max_size=30))
def test_it_agrees_with_a_plain_parse_and_reports_every_entry_once_at_least(trees):
    reader, reported = TreeReader(), set()
    for entries, spoil in trees:
        data = encoded(entries).replace(*spoil).encode()
        tree, new = outcome(reader.read, "0" * 64, data)
        assert tree == outcome(lambda d: (validity.parse("0" * 64, d, Tree), ()), data)[0]
        reported.update(new)
        assert isinstance(tree, str) or reported >= set(tree.entries)


def test_only_what_changed_is_new_and_known_entries_cannot_overfill_a_page():
    entries = [[f"{number:03}", "file", "1" * 64, 1] for number in range(300)]
    reader = TreeReader()
    for earlier in (entries[:1], entries[:200]):
        reader.read("0" * 64, encoded(earlier).encode())
    _, new = reader.read("0" * 64, encoded(entries[:256]).encode())
    assert [entry.name for entry in new] == [name for name, *_ in entries[200:256]]
    entries[7][3] = 2
    _, new = reader.read("0" * 64, encoded(entries[:256]).encode())
    assert [entry.name for entry in new] == ["007"]
    assert "not split" in outcome(reader.read, "0" * 64, encoded(entries[:257]).encode())[0]
