import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core import paths
from aip.core.model import editing, effects, encoding, trees, validity
from aip.core.model.objects import Effects, Entry, Inputs, Tree
from aip.core.model.trees import EMPTY_ID, edits_from


def entry(path, version=0, kind="file"):
    return Entry(paths.split(path)[1], kind, encoding.artifact_id(b"%d" % version), 1)


class Shelf:
    """Keeps trees as bytes, so that each is decoded and validated when it is used again."""

    def __init__(self):
        self.data = {EMPTY_ID: encoding.encode(trees.EMPTY)}

    def expect(self, identities):
        assert self.data.keys() >= set(identities)

    def tree(self, identity):
        return validity.parse(identity, self.data[identity], Tree)

    def size(self, identity):
        return validity.size(self.tree(identity))

    def page(self, page, prefix):
        trees.check_page(page, prefix, tree := self.tree(page.id))
        return tree

    def patch(self, root, files):
        edits = edits_from(files.items())
        given = copy.deepcopy(edits)
        new = editing.edit(self, root, edits)
        assert edits == given
        self.data |= {made.id: made.data for made in new.made}
        return new.root


def without_clashes(files):
    return {p: entry(p, v) for p, v in files.items() if not files.keys() & {*paths.ancestors(p)}}


PATHS = st.lists(
    st.sampled_from(["a", "a.c", "a-", "b", "\xe9", "\U0001f600", "\uffff"]), min_size=1, max_size=3
)
MAPS = st.dictionaries(PATHS.map("/".join), st.integers(0, 2), max_size=12).map(without_clashes)


@given(MAPS, MAPS)
def test_patching_and_diffing_agree_with_plain_dictionaries(old, new):
    shelf = Shelf()
    before = shelf.patch(EMPTY_ID, old)
    after = shelf.patch(before, dict.fromkeys(old) | new)
    assert after == shelf.patch(EMPTY_ID, new)
    expected = [
        (path, old.get(path), new.get(path))
        for path in sorted({*old, *new}, key=str.encode)
        if old.get(path) != new.get(path)
    ]
    assert list(trees.diff(shelf, before, after)) == expected
    assert {path: trees.find(shelf, after, path) for path in new} == new


@given(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 500), st.booleans()), max_size=5))
def test_pages_depend_on_the_contents_and_not_on_their_history(steps):
    shelf, root, files = Shelf(), EMPTY_ID, {}
    for start, count, adds in steps:
        step = {f"d/{n}": entry(f"d/{n}") if adds else None for n in range(start, start + count)}
        changed = {path for path in step if (path in files) != adds}
        files = {path: each for path, each in (files | step).items() if each}
        earlier, root = root, shelf.patch(root, step)
        assert {path for path, _, _ in trees.diff(shelf, earlier, root)} == changed
    assert root == Shelf().patch(EMPTY_ID, files)


def test_an_edit_in_a_huge_directory_rewrites_a_few_small_pages():
    shelf = Shelf()
    root = shelf.patch(EMPTY_ID, {f"{n}.c": entry(f"{n}.c", n) for n in range(20_000)})
    before = set(shelf.data)
    shelf.patch(root, {"7.c": entry("7.c", -1)})
    assert 0 < sum(len(data) for key, data in shelf.data.items() if key not in before) < 20_000


def test_depth_needs_no_recursion():
    shelf, path = Shelf(), "d/" * 1020 + "f"
    root = shelf.patch(EMPTY_ID, {path: entry(path)})
    assert [delta[0] for delta in trees.diff(shelf, EMPTY_ID, root)] == [path]


def test_effects_and_inputs_are_paged():
    deltas = [(f"{n:05}", entry("x", n), None) for n in range(2500)]
    pages, tallies = zip(*effects.pages(deltas), strict=True)
    step = effects.step(base="0" * 64, tree=EMPTY_ID, intent="1" * 64, tallies=tallies)
    made = [each.value for each in (*pages, *step.objects)]
    assert [len(o.effects) for o in made if isinstance(o, Effects)] == [1024, 1024, 452]
    inputs = [each for o in made if isinstance(o, Inputs) for each in o.artifacts]
    assert inputs == sorted(before.id for _, before, _ in deltas)
    assert step.counts.deleted == 2500


@pytest.mark.parametrize(
    "data",
    [
        b'{"version":1,"type":"tree"}',
        b'{"type":"tree", "version":1}',
        b'{"entries":[],"type":"tree","version":1}',
        b'{"type":"tree"}',
        b'{"type":"tree","version":2}',
        b'{"extra":1,"type":"tree","version":1}',
        b'{"type":"tree","version":1.0}',
        b'{"title":"a","type":"intent","version":1}',
    ],
)
def test_only_canonical_bytes_decode(data):
    assert encoding.decode(b'{"type":"tree","version":1}', Tree) == Tree()
    with pytest.raises(ValueError):
        encoding.decode(data, Tree)
