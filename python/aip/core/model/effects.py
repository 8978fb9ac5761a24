"""Records the step from one state to the next as an operation, in pages of bounded size."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, cast

from msgspec import Struct

from aip.core.model import changes, encoding
from aip.core.model.changes import Counts
from aip.core.model.encoding import Encoded
from aip.core.model.ids import ArtifactId, IntentId, ObjectId, OperationId, StateId, TreeId
from aip.core.model.objects import Effect, Effects, Image, Inputs, Intent, Operation, State
from aip.core.model.trees import EMPTY_ID, Delta

ROOT = State(tree=EMPTY_ID)
SAVED = Intent(title="Unsaved work", reserved="saved")
DERIVED = Intent(title="Derived state", reserved="derived")
ROOT_ID = StateId(encoding.identify(ROOT))
SAVED_ID = IntentId(encoding.identify(SAVED))
DERIVED_ID = IntentId(encoding.identify(DERIVED))

PAGE_ITEMS = 1024
LARGE_BYTES = 50_000_000
"""A new file of more than this is named, since it is often build output or data."""
# A delta's entries are never directories, which the types of `Entry` cannot say.
_image = cast(Callable[[Any, ObjectId], Image], Image)


class Tally(Struct, frozen=True):
    """What an operation needs to know of one page of its effects."""

    page: ObjectId
    counts: Mapping[str, int]
    inputs: Sequence[ArtifactId]
    deleted: Sequence[str]
    large: Sequence[str]


class Step(Struct, frozen=True):
    """`objects` are the pages of inputs, the operation and the state."""

    state: StateId
    operation: OperationId
    intent: IntentId
    counts: Counts
    deleted: Sequence[str]
    large: Sequence[str]
    objects: tuple[Encoded[Any], ...]


def pages(deltas: Iterable[Delta]) -> Iterator[tuple[Encoded[Effects], Tally]]:
    """One at a time, so that a caller need not hold the effects of a million files."""
    remaining = iter(deltas)
    while part := list(islice(remaining, PAGE_ITEMS)):
        effects = [
            Effect(
                path,
                _image(before.kind, before.id) if before else None,
                _image(after.kind, after.id) if after else None,
            )
            for path, before, after in part
        ]
        page = encoding.encoded(Effects(effects=tuple(effects)))
        tally = Tally(
            page=page.id,
            counts=Counter([changes.kind(before, after) for _, before, after in part]),
            inputs=[effect.before.artifact for effect in effects if effect.before],
            deleted=[path for path, _, after in part if not after],
            large=[path for path, old, new in part if new and new.size > LARGE_BYTES and not old],
        )
        yield page, tally


def step(*, base: StateId, tree: TreeId, intent: IntentId, tallies: Sequence[Tally]) -> Step:
    inputs = sorted({artifact for tally in tallies for artifact in tally.inputs})
    input_pages = [
        encoding.encoded(Inputs(artifacts=tuple(inputs[start : start + PAGE_ITEMS])))
        for start in range(0, len(inputs), PAGE_ITEMS)
    ]
    operation = encoding.encoded(
        Operation(
            base=base,
            intent=intent,
            effects=tuple(tally.page for tally in tallies),
            inputs=tuple(page.id for page in input_pages),
        )
    )
    operations = (OperationId(operation.id),)
    state = encoding.encoded(
        State(tree=tree, parents=(base,), operations=operations, intents=(intent,))
    )
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts.update(tally.counts)
    return Step(
        state=StateId(state.id),
        operation=OperationId(operation.id),
        intent=intent,
        counts=Counts(**counts),
        deleted=[path for tally in tallies for path in tally.deleted],
        large=[path for tally in tallies for path in tally.large],
        objects=(*input_pages, operation, state),
    )
