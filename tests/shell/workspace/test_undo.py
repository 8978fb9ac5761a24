"""`undo` takes back what one command wrote, and nothing else."""

import pytest

from projects import contents, refused


@pytest.fixture
def applied(checkout):
    base = checkout.commit({"gone": "old", "other": "old"})
    checkout.repo.apply(checkout.sibling(base, {"a": "fixed", "gone": None, "new": "new"}))
    return checkout


def test_later_work_stays(applied):
    with open(applied.root / "log", "w", buffering=1) as log:
        applied.write({"other": "an hour of work", "feature": "more"})
        assert [change.path for change in applied.repo.undo().changes] == ["a", "gone", "new"]
        log.write("after\n")
    assert applied.changes() == {"other": "modified", "feature": "added", "log": "added"}
    assert (applied.root / "log").read_text() == "after\n"
    applied.repo.undo()
    assert (applied.root / "a").read_text() == "fixed"


@pytest.mark.parametrize(
    "edit", [{"a": "better"}, {"a": None}, {"new": "better"}, {"gone": "mine"}, {"gone/in": ""}]
)
def test_an_edit_to_one_of_its_files_is_a_conflict(applied, edit):
    applied.write(edit)
    before = contents(applied.root)
    with refused("conflict", next(iter(edit))):
        applied.repo.undo()
    assert contents(applied.root) == before


def test_a_file_that_was_put_back_by_hand_is_no_conflict(applied):
    applied.write({"a": "first"})
    assert [change.path for change in applied.repo.undo().changes] == ["gone", "new"]


def test_a_snapshot_made_since_stays_head(checkout):
    first = checkout.commit()
    checkout.commit({"a": "second"})
    checkout.repo.restore(first)
    later = checkout.commit({"b": "later"})
    assert checkout.repo.undo().head == later
    assert checkout.changes() == {"a": "modified"}
