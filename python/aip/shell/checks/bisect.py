"""`bisect`: finds the state or the Git commit that broke a command."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from aip.core.errors import AipError
from aip.core.judge import bisection
from aip.core.judge.bisection import SKIP_CODE, Bisection, Problem, Step
from aip.core.judge.case import Trial
from aip.core.judge.reasons import result_of
from aip.core.model.ids import StateId
from aip.core.model.objects import ExecutedEvidence, Result
from aip.core.run.command import Command
from aip.shell.checks.bisect_points import Point, Points, Route
from aip.shell.checks.execution import local_executor
from aip.shell.checks.judging import Asked, Judge
from aip.shell.checks.trials import Executor
from aip.shell.interop.resolver import Resolver
from aip.shell.places.place import Subject
from aip.shell.run.runner import RunContext, open_check

_UNBUILDABLE = (
    *("not-found", "git-failed", "invalid-path", "unsupported-entry"),
    *("invalid-ignore", "invalid-config", "purged"),
)


class BisectRequest(Struct, frozen=True, kw_only=True):
    """`test` is a pattern for the tests to follow, in place of the exit code."""

    command: Command
    good: str
    bad: str
    test: str | None
    asked: Asked


_Ranking = Callable[[Sequence[Point], Point], list[Point]]
"""Given the good points and the bad one: those that may be the first bad, best to try first."""


def bisect(context: RunContext, resolver: Resolver, request: BisectRequest) -> Bisection:
    good, bad = resolver.states([request.good, request.bad])
    if good == bad:
        raise AipError("invalid-argument", "the good state and the bad one are the same")
    judge = Judge(context, resolver.bases, good, [request.command], request.asked)
    # The two ends must differ first, which shows that the command sees what matters.
    job = replace(judge.job, allow_unread=True)
    points = Points(context.store, resolver.bases)
    route = points.route(good, bad)
    with open_check(context, [request.command.argv]) as (context, stage):
        execute, known = local_executor(context, stage, job, 1), judge.policy.known_failures
        search = _Search(context, points, route, execute, test=request.test, known_failures=known)
        problem, left = search.run()
    found = search.steps[left[0]] if not problem else None
    return Bisection(
        first_bad=found.state if found else None,
        commit=found.commit if found else None,
        title=found.title if found else None,
        problem=problem,
        suspects=[] if context.cancelled else [points.described(point) for point in left],
        steps=list(search.steps.values()),
        tests=search.tests,
        cancelled=context.cancelled,
        cwd=stage.cwd or ".",
        no_view=stage.no_view,
    )


class _Search:
    """Making one runs both ends of the route."""

    def __init__(
        self,
        context: RunContext,
        points: Points,
        route: Route,
        execute: Executor,
        *,
        test: str | None,
        known_failures: tuple[str, ...],
    ) -> None:
        self._context, self._store, self._points = context, context.store, points
        self._route, self._execute = route, execute
        self._pattern, self._known_failures = test, known_failures
        self._ends = ends = [points.state(route.bad), points.state(route.good)]
        self._bad, self._good = execute([Subject(state=state, bases=ends) for state in ends])
        self.tests = () if test is None else bisection.followed(test, self._bad, self._good)
        self.steps: dict[Point, Step] = {}

    def run(self) -> tuple[Problem | None, list[Point]]:
        route = self._route
        results = self._note(route.bad, self._bad), self._note(route.good, self._good)
        if results[0] != "fail":
            return "bad_does_not_fail", []
        if results[1] != "pass":
            return "good_does_not_pass", []
        if self._result(route.fork) != "pass":
            return "fork_does_not_pass", []
        tip = route.tip and self._result(route.tip)
        left = [] if tip == "fail" else self._along(route.line)
        if route.tip and (tip == "fail" or (tip == "unknown" and route.line[0] in left)):
            commits = self._narrowed([route.fork], route.tip, self._points.by_git)
            has_bad = any(self.steps[p].result == "fail" for p in commits if p in self.steps)
            left = commits if has_bad else [*commits, *left]
        elif len(left) == 1:
            left = self._pulled_in(self._points.state(left[0])) or left
        return None if len(left) == 1 else "no_verdict", left

    def _pulled_in(self, state: StateId) -> list[Point]:
        """A snapshot after a pull has other people's commits too, and one of those may be bad."""
        start, tip = self._points.git_span(self._store.parent_of(state), state)
        if (
            start
            and tip
            and start != tip
            and self._result(tip) == "fail"
            and self._result(start) == "pass"
        ):
            return self._narrowed([start], tip, self._points.by_git)
        return []

    def _along(self, line: Sequence[Point]) -> list[Point]:
        position = {point: at for at, point in enumerate(line)}

        def ranking(goods: Sequence[Point], bad: Point) -> list[Point]:
            first = position[goods[-1]] + 1 if goods else 0
            return bisection.middle_first(line[first : position[bad] + 1])

        return sorted(self._narrowed([], line[-1], ranking), key=position.__getitem__)

    def _narrowed(self, goods: list[Point], bad: Point, ranking: _Ranking) -> list[Point]:
        misses, left = 0, ranking(goods, bad)
        while not self._context.cancelled:
            if not (point := bisection.next_to_try(left, self.steps, misses)):
                break
            if (result := self._result(point)) == "unknown":
                misses += 1
                continue
            goods, bad = ([*goods, point], bad) if result == "pass" else (goods, point)
            misses, left = 0, ranking(goods, bad)
        return left

    def _result(self, point: Point) -> Result:
        if point in self.steps:
            return self.steps[point].result
        try:
            [trial] = self._execute([Subject(state=self._points.state(point), bases=self._ends)])
        except AipError as error:
            if error.code not in _UNBUILDABLE:
                raise
            trial = Trial(reason="did_not_run", cause=error.message)
        return self._note(point, trial)

    def _note(self, point: Point, trial: Trial) -> Result:
        runs = self._store.load_many(trial.evidence, ExecutedEvidence)
        if any(run.exit_code == SKIP_CODE for run in runs):
            trial = replace(trial, reason="did_not_run", cause=f"it exits with {SKIP_CODE}")
        doubt = (
            bisection.doubt_of_command(trial, self._good, self._known_failures)
            if self._pattern is None
            else bisection.doubt_of_tests(trial, self.tests)
        )
        step = self.steps[point] = Step(
            **asdict(self._points.described(point)),
            result=result_of(doubt and doubt.reason),
            reason=doubt and doubt.reason,
            cause=(doubt and doubt.cause) or None,
            evidence=next(iter(trial.evidence), None),
            place=trial.place,
            duration_ms=trial.duration_ms,
            unread=trial.unread,
        )
        return step.result
