"""The states and Git commits that lie between the two ends of a `bisect`."""

from collections.abc import Sequence
from typing import NamedTuple

from aip.core.errors import AipError, storable
from aip.core.judge import candidates
from aip.core.judge.bisection import Suspect
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.shell.interop.bases import Bases
from aip.shell.store import circumstances
from aip.shell.store.store import Store


class Point(NamedTuple):
    """A Git commit, or else a state."""

    commit: str | None = None
    state: StateId | None = None


class Route(NamedTuple):
    """From `fork`, which is the good end or before it, by Git's history to the commit `tip`, if
    there is one; and then along a `line` of states."""

    good: Point
    bad: Point
    fork: Point
    tip: Point | None
    line: Sequence[Point]


class Points:
    """A commit is recorded only once its state is wanted."""

    def __init__(self, store: Store, bases: Bases) -> None:
        self._store, self._bases = store, bases
        self._states: dict[Point, StateId] = {}
        self._commits = circumstances.revisions(store)

    def route(self, good: StateId, bad: StateId) -> Route:
        store, load = self._store, circumstances.lines_of_work(self._store)
        ends = self._point(good), self._point(bad)
        shared = candidates.common_ancestor([good, bad], load)
        if shared == bad:
            raise _backwards()
        if shared and not self._bases.is_imported(bad) and (shared == good or load(shared).parents):
            line = [*map(self._point, candidates.climb(bad, shared, load))][::-1]
            return Route(*ends, fork=self._point(shared), tip=None, line=line)
        fork, tip = self.git_span(good, bad)
        if not (fork and tip):
            hint = "`aip history` shows the states; in a shallow clone, fetch more commits"
            raise AipError("not-found", "no history leads from the good state to the bad one", hint)
        if fork == ends[1]:
            raise _backwards()
        line = []
        for state in candidates.climb(bad, None, load):
            if self._point(state).commit or circumstances.commit_of(store, state) != tip.commit:
                break
            line.insert(0, self._point(state))
        return Route(*ends, fork=fork, tip=tip, line=line)

    def git_span(self, good: StateId | None, bad: StateId) -> tuple[Point | None, Point | None]:
        """Where their commits fork, and the bad one's commit."""
        revisions = self._bases.revisions
        start, tip = (revisions and revisions.commit_of(state) for state in (good, bad))
        if not (
            revisions and start and tip and (fork := revisions.site.git.merge_base(start, tip))
        ):
            return None, None
        return Point(commit=fork), Point(commit=tip)

    def by_git(self, goods: Sequence[Point], bad: Point) -> list[Point]:
        assert self._bases.revisions and bad.commit
        passing = [each.commit for each in goods if each.commit]
        return [*map(Point, self._bases.revisions.site.git.between(passing, bad.commit))]

    def described(self, point: Point) -> Suspect:
        state, revisions = point.state or self._states.get(point), self._bases.revisions
        if not state:
            assert revisions and point.commit
            title = storable(revisions.site.git.subject(point.commit))
            return Suspect(state=None, commit=point.commit, title=title)
        intents = self._store.load_many(self._store.state(state).intents, Intent)
        return Suspect(
            state=state, commit=point.commit, title=intents[0].title if intents else None
        )

    def _point(self, state: StateId) -> Point:
        commit = self._commits.get(state)
        self._states[point := Point(commit=commit) if commit else Point(state=state)] = state
        return point

    def state(self, point: Point) -> StateId:
        if point not in self._states:
            assert self._bases.revisions and point.commit
            self._states[point] = self._bases.revisions.state(point.commit)
        return self._states[point]


def _backwards() -> AipError:
    message = "the bad state comes before the good one"
    return AipError("invalid-argument", message, "the good one is the earlier, which still passes")
