"""Records the step from one state to the next as an operation, in pages of bounded size."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple, cast

from aip.core.model import changes
from aip.core.model.changes import Counts
from aip.core.model.objects import Effect, Effects, Image, Inputs, Intent, Object, Operation, State
from aip.core.model.trees import EMPTY_ID, Delta

ROOT = State(tree=EMPTY_ID)
SAVED = Intent(title="Unsaved work", reserved="saved")
DERIVED = Intent(title="Derived state", reserved="derived")

PAGE_ITEMS = 1024
# A delta's entries are never directories, which the type of `Entry.kind` cannot say.
_image = cast(Callable[[Any, str], Image], Image)


class Step(NamedTuple):
    state: str
    operation: str
    counts: Counts
    deleted: list[str]


def record(
    base: str, tree: str, deltas: Iterable[Delta], intent: str, put: Callable[[Object], str]
) -> Step:
    """Hands `put` the pages, the operation and the state, one at a time, and takes their IDs."""
    counts: Counter[str] = Counter()
    inputs: set[str] = set()
    deleted: list[str] = []
    effect_pages = []
    remaining = iter(deltas)
    while page := list(islice(remaining, PAGE_ITEMS)):
        effects = [
            Effect(
                path,
                _image(before.kind, before.id) if before else None,
                _image(after.kind, after.id) if after else None,
            )
            for path, before, after in page
        ]
        effect_pages.append(put(Effects(tuple(effects))))
        counts.update([changes.kind(before, after) for _, before, after in page])
        inputs.update([before.id for _, before, _ in page if before])
        deleted += [path for path, _, after in page if not after]
    ordered = sorted(inputs)
    input_pages = [
        put(Inputs(tuple(ordered[start : start + PAGE_ITEMS])))
        for start in range(0, len(ordered), PAGE_ITEMS)
    ]
    operation = put(Operation(base, intent, tuple(effect_pages), tuple(input_pages)))
    state = put(State(tree, (base,), (operation,), (intent,)))
    return Step(state, operation, Counts(**counts), deleted)
