import pytest
from hypothesis import given
from hypothesis import strategies as st

from aip.core import durations, names
from aip.core.model import history
from projects import refused


@given(st.permutations("abcdefghij"), st.data())
def test_the_order_is_that_of_the_recursive_definition(states, data):
    parents = {
        state: sorted(data.draw(st.sets(st.sampled_from(states[:n]), max_size=2))) if n else []
        for n, state in enumerate(states)
    }
    expected = []

    def emit(state):
        if state not in expected:
            for parent in parents[state]:
                emit(parent)
            expected.append(state)

    for state in sorted(states):
        emit(state)
    assert history.order(parents) == expected


def test_a_long_history_needs_no_recursion_and_does_not_drift():
    chain = {f"{20_000 - n:05}": [f"{20_001 - n:05}"] if n else [] for n in range(20_000)}
    assert history.order(chain) == list(chain)
    assert {lead for _, lead in history.outline(chain)} == {""}


def test_the_outline_keeps_the_largest_family_in_its_column():
    parents = {"r": [], "a": ["r"], "b": ["r"], "b1": ["b"], "b2": ["b"]}
    assert list(history.outline(parents)) == [
        ("r", ""),
        ("a", "├─"),
        ("b", ""),
        ("b1", "├─"),
        ("b2", "└─"),
    ]


def test_candidates_and_their_base():
    parent = {"base": "root", "a": "base", "a2": "a", "b": "base"}
    assert history.tips({state: [parent[state]] for state in ("a", "a2", "b")}) == ["a2", "b"]
    assert history.common_ancestor(["a2", "b"], parent.get) == "base"
    assert history.common_ancestor(["a2", "a"], parent.get) == "a"
    assert history.common_ancestor(["other", "a"], parent.get) is None


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500ms", 0.5),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5s", 1.5),
        (".5m", 30),
        ("2\xb5s", 2e-6),
        ("0", 0),
    ],
)
def test_durations(text, seconds):
    assert durations.parse(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["", "5", "-1s", "1d", "s", "1 s", "1e3s", "\u0663s", "9" * 400 + "h"]
)
def test_bad_durations(text):
    with refused("invalid-argument", "not a duration"):
        durations.parse(text)


@pytest.mark.parametrize("label", ["", "HEAD", "a b", "a~1", "-x", "a\x1b", "f" * 64, "x" * 201])
def test_labels_that_could_not_be_used(label):
    with refused("invalid-argument", "label"):
        names.check_label(label)
