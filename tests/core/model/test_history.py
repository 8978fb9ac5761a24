from hypothesis import given
from hypothesis import strategies as st

from aip.core.model import history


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
