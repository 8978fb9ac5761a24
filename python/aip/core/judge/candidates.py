"""What a candidate is: a tip, and the base from which its work set out."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from msgspec.structs import replace

from aip.core.model import effects, history
from aip.core.model.ids import StateId
from aip.core.model.objects import State

Load = Callable[[StateId], State]


def cut_at(revisions: Container[StateId], load: Load) -> Load:
    """A Git revision begins a line of work. What came before it is for Git to say."""
    return lambda state: (
        replace(load(state), parents=(effects.ROOT_ID,)) if state in revisions else load(state)
    )


def beginning(state: StateId, load: Load) -> StateId:
    """The first state of its line."""
    while above := _above(state, load):
        state = above
    return state


def common_ancestor(states: Sequence[StateId], load: Load) -> StateId | None:
    return history.common_ancestor(states, lambda state: _parent(state, load))


def base_of(named: Sequence[StateId], load: Load) -> StateId | None:
    """Their common ancestor, or the state before the work of their own intents began. The empty
    root is no base, and no state is its own."""
    base = common_ancestor(named, load)
    if base and len(named) == 1:
        base = _above(base, load)
    own = {intent for state in named if state != base for intent in load(state).intents}
    own -= {effects.SAVED_ID, effects.DERIVED_ID}
    while base and own.intersection(load(base).intents) and (above := _above(base, load)):
        base = above
    return unless_root(base, load)


def unless_root(base: StateId | None, load: Load) -> StateId | None:
    """The empty root state has nothing to run."""
    return base if base and load(base).parents else None


def shared_with(head: StateId, base: StateId, load: Load) -> StateId:
    """The nearest of `base` and its ancestors that `head` has too, or else the first of its line.
    Seen from another worktree, all that one has recorded is a single piece of work."""
    shared = common_ancestor([head, base], load)
    return unless_root(shared, load) or beginning(base, load)


def start_of_commit(
    own: StateId,
    judged: StateId,
    head: StateId,
    load: Load,
    commit_of: Callable[[StateId], str | None],
) -> StateId:
    """From a candidate's own base up towards the one that it was judged against, but never past
    what the workspace had: HEAD's line, or a state that Git had moved to."""
    if common_ancestor([own, judged], load) != judged:
        return own
    shared = common_ancestor([head, own], load)
    for state in climb(own, judged, load):
        if state == shared or commit_of(state) != commit_of(_parent(state, load) or state):
            return state
    return judged


def tips_of(family: Mapping[StateId, State]) -> list[StateId]:
    """Of an intent's states, oldest first, the tips of those that set out from where the latest
    did. A title that is used again later starts another line of work."""
    inner = {key: [p for p in state.parents if p in family] for key, state in family.items()}
    starts: dict[StateId, Sequence[StateId]] = {}
    for key in history.order(inner):
        starts[key] = starts[inner[key][0]] if inner[key] else family[key].parents
    latest = starts[next(reversed(inner))] if family else None
    return history.tips({key: parents for key, parents in inner.items() if starts[key] == latest})


def steps_to_apply(
    tip: StateId, base: StateId | None, head: StateId | None, load: Load
) -> list[StateId | None]:
    """The states from where the change begins to the tip, leaving out what `head` already has.
    With no base it begins at the parent, and the root state's at None."""
    parent = _parent(tip, load)
    fork = common_ancestor([base, tip], load) if base else parent
    line = list(climb(tip, fork, load))
    shared = head and common_ancestor([head, tip], load)
    # If HEAD has all of it, the caller wants back what the workspace has lost.
    if shared and shared in line[1:]:
        return [*reversed(line[: line.index(shared) + 1])]
    if fork != base and unless_root(base, load) and not unless_root(fork, load):
        return [base, tip]
    # A base from another line comes first, and the versions on the tip's own line are known too.
    return [base or parent, *([fork] if base and fork != base else []), *reversed(line or [tip])]


def climb(state: StateId | None, end: StateId | None, load: Load) -> Iterator[StateId]:
    """The state and its ancestors, short of `end`."""
    while state and state != end:
        yield state
        state = _parent(state, load)


def _parent(state: StateId, load: Load) -> StateId | None:
    return next(iter(load(state).parents), None)


def _above(state: StateId, load: Load) -> StateId | None:
    return unless_root(_parent(state, load), load)
