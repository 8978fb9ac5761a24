"""Records the workspace as a turn starts and as it ends."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from aip.core import limits, paths
from aip.core.agents import turns
from aip.core.agents.turns import Objection, Turn, TurnEnd
from aip.core.errors import AipError
from aip.core.model import effects
from aip.core.model.ids import StateId
from aip.shell.agents.memory import Memory
from aip.shell.store.store import Store
from aip.shell.workspace import dotenv, recording
from aip.shell.workspace.workspace import ScanResult, Workspace

Gate = Callable[[StateId, StateId, float | None], Objection | None]
"""Is given a base, a state, and when the turn began."""


def start(store: Store, workspace: Workspace, session: str, prompt: str) -> StateId:
    memory, key = Memory(store.layout), f"session {session}"
    with memory.holding(key):
        if not (last := memory.get(key, Turn)):
            last = Turn()
            memory.forget()
        if last.base and last.is_continued_by(prompt):
            return last.base
        turn = last.followed_by(time.time())

        def title(seen: ScanResult) -> str:
            nonlocal turn
            redactor = dotenv.redactor_for(workspace.root, seen.cache.directories)
            turn = replace(turn, title=turns.title_of(prompt, redactor))
            return last.title_before(turn.title)

        try:
            state = recording.checkpoint(store, workspace, title)
            turn = replace(turn, base=(base := turn.base or state))
        finally:
            memory.put(key, turn)
        return base


def end(
    store: Store, workspace: Workspace, session: str, gate: Gate | None, *, hook: str, resumed: bool
) -> TurnEnd:
    """A turn whose start was not seen here is taken to have begun at HEAD."""
    memory, key = Memory(store.layout), f"session {session}"
    with memory.holding(key):
        turn = (memory.get(key, Turn) or Turn()).ending(resumed=resumed)
        base = turn.base if turn.base and store.has(turn.base) else store.head()
        try:
            state = recording.checkpoint(store, workspace, lambda _: turn.title)
        except AipError as error:
            if not (gate and turns.is_to_blame(turn, error)):
                raise
            turn = turns.unrecorded(turn, TurnEnd(state=base, base=base), error)
            memory.put(key, turn)
            assert turn.last
            return turn.last
        turn, tree = replace(turn, base=base), store.tree_of(state)
        if turn.last and turn.is_repeated(tree, hook):
            memory.put(key, replace(turn, answered=(*turn.answered, hook)))
            return turn.last
        if not gate:
            memory.put(key, replace(turn, is_under_way=False))
            return TurnEnd(state=state, base=base)
        objection = None
        if turn.has_judged(tree):
            objection = turn.objection
        elif tree != store.tree_of(base) and _has_settings(store, base):
            objection = gate(base, state, turn.began)
        turn = turns.concluded(turn, TurnEnd(state=state, base=base), tree, objection, hook)
        memory.put(key, turn)
        assert turn.last
        return turn.last


def _has_settings(store: Store, base: StateId) -> bool:
    """Most of the gate's code need not be loaded to tell."""
    if base == effects.ROOT_ID:
        return False
    return b"verify" in store.read_file(store.tree_of(base), paths.CONFIG_FILE, limits.CONFIG_BYTES)
