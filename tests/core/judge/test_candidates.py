import pytest

from aip.core.judge import candidates
from aip.core.model.objects import State

# Each state's parent and intent.
HISTORY = {
    "import": ("root", "Import"),
    "monday": ("import", "Fix"),
    "feature": ("monday", "Feature"),
    "draft": ("feature", "Fix"),
    "a": ("draft", "Fix"),
    "b": ("draft", "Fix"),
    "c": ("feature", "Fix"),
    "other": ("feature", "Other"),
}
STATES = {"root": State(tree="t")} | {
    name: State(tree="t", parents=(parent,), intents=(intent,))
    for name, (parent, intent) in HISTORY.items()
}


@pytest.mark.parametrize(
    ("named", "base"),
    [
        (["a"], "feature"),
        (["a", "b"], "feature"),
        (["draft", "a"], "feature"),
        (["feature", "a"], "feature"),
        (["a", "other"], "feature"),
        (["monday"], "import"),
        (["import"], None),
        (["root", "a"], None),
    ],
)
def test_the_base_is_where_the_work_began(named, base):
    assert candidates.base_of(named, STATES.get) == base


def test_a_title_that_is_used_again_starts_another_line_of_work():
    family = {name: state for name, state in STATES.items() if state.intents == ("Fix",)}
    assert candidates.tips_of(family) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("base", "head", "steps"),
    [
        ("feature", "feature", ["feature", "draft", "a"]),
        ("feature", "other", ["feature", "draft", "a"]),
        ("feature", "b", ["draft", "a"]),
        ("import", "feature", ["feature", "draft", "a"]),
        ("feature", "a", ["feature", "draft", "a"]),
        ("c", None, ["c", "feature", "draft", "a"]),
    ],
)
def test_what_head_has_is_not_applied(base, head, steps):
    assert candidates.steps_to_apply("a", base, head, STATES.get) == steps
