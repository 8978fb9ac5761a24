"""`compare`: evaluates rival candidates and their base side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from msgspec import Struct
from msgspec.structs import replace

from aip.core import limits, names
from aip.core.diff.representations import Stat
from aip.core.errors import AipError, printable
from aip.core.judge import comparison, junit
from aip.core.judge.comparison import Comparison, Row, Size, Trial
from aip.core.model import effects, history
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent, State
from aip.core.model.trees import EMPTY_ID, edits_from
from aip.core.rules.path_patterns import MalformedPattern, Patterns
from aip.core.run.command import Command
from aip.shell.run import process
from aip.shell.run.reports import ReportPolicy, run_with_report
from aip.shell.run.runner import RunContext, open_runner, publish, publish_verdicts
from aip.shell.store import diffing, queries, references, steps
from aip.shell.store.store import Store, open_store
from aip.shell.system.progress import Cancel, phase

CANCELLED = "it was cancelled before it ran"


class Job(Struct, frozen=True, kw_only=True):
    """What every run of a comparison does. `report` is where the command writes its JUnit XML;
    `junit` is whether to ask pytest for one."""

    command: Command
    report: str | None
    junit: bool


class CompareRequest(Struct, frozen=True, kw_only=True):
    """Paths that match `protect` are taken from the state `tests_from`."""

    candidates: Sequence[StateId]
    repeat: int
    tests_from: StateId | None
    protect: Sequence[str]


Executor = Callable[[Sequence[StateId]], list[Trial | str]]
"""Runs the job once on each state. For a run that did not happen it gives the reason."""


def choose_candidates(store: Store, intent: str | None, states: Sequence[str]) -> list[StateId]:
    if (intent is None) == (not states):
        raise AipError("usage", "give either an intent or some states to compare")
    if intent is None:
        return list(dict.fromkeys(references.state(store, state) for state in states))
    return queries.candidates(store, references.intent(store, intent))


def run_trial(context: RunContext, state: StateId, job: Job, *, keep_failed: bool = True) -> Trial:
    with open_runner(context, state) as runner:
        wanted: ReportPolicy = "also indirectly" if job.junit else "never"
        run, tests = run_with_report(runner, job.command, wanted, job.report)
        identity, evidence, copy = publish(context.store, run), run.evidence, runner.copy
        if (evidence.result == "pass" or not keep_failed) and not copy.home.pooled:
            copy.discard()
    return Trial(
        evidence=identity,
        result=evidence.result,
        cause=evidence.cause,
        duration_ms=evidence.duration_ms,
        tests=tests,
        directory=None if copy.home.pooled else copy.directory,
    )


class _SharedCancel:
    """Set by the caller, or by any run that fails."""

    def __init__(self, outer: Cancel | None) -> None:
        self.own, self._outer = threading.Event(), outer

    def is_set(self) -> bool:
        return self.own.is_set() or bool(self._outer and self._outer.is_set())


def local_executor(context: RunContext, job: Job, jobs: int) -> Executor:
    stop = _SharedCancel(context.cancel)

    def one(state: StateId) -> Trial | str:
        try:
            with open_store(context.store.layout) as own:
                if stop.is_set():
                    return CANCELLED
                return run_trial(replace(context, store=own, cancel=stop), state, job)
        except AipError as error:
            if error.code == "interrupted":
                return CANCELLED
            stop.own.set()
            raise

    def execute(states: Sequence[StateId]) -> list[Trial | str]:
        with (
            process.reaping(),
            ThreadPoolExecutor(jobs) as pool,
            phase("evaluating", len(states)) as tick,
        ):
            futures = [pool.submit(one, state) for state in states]
            try:
                while unfinished := wait(futures, 0.05).not_done:
                    tick(len(futures) - len(unfinished))
            finally:
                stop.own.set()
            return [future.result() for future in futures]

    return execute


def compare(context: RunContext, request: CompareRequest, execute: Executor) -> Comparison:
    store, candidates = context.store, request.candidates
    base = _base(store, candidates)
    # The empty root state has nothing to run.
    states = list(
        dict.fromkeys([base, *candidates] if base and store.parent_of(base) else candidates)
    )
    evaluated = {state: state for state in states}
    if request.tests_from:
        evaluated = _with_tests(store, states, request.tests_from, request.protect)
    finished = execute([evaluated[state] for _ in range(request.repeat) for state in states])
    trials = {state: finished[number :: len(states)] for number, state in enumerate(states)}
    labels = queries.labels_by_state(store)
    rows = {}
    for state in states:
        judged = comparison.judge(trials[state])
        if base and base in trials and state != base:
            edited = _edited_tests(store, evaluated[base], evaluated[state])
            judged = comparison.judge(trials[state], trials[base], edited)
        decisive, intents = judged.decisive, store.load(state, State).intents
        rows[state] = Row(
            state=state,
            evaluated=evaluated[state],
            labels=labels.get(state, []),
            title=store.load(intents[0], Intent).title if intents else None,
            result=judged.result,
            cause=judged.cause,
            flaky=judged.flaky,
            evidence=decisive.evidence if decisive else None,
            runs=[trial.evidence for trial in trials[state] if isinstance(trial, Trial)],
            duration_ms=decisive.duration_ms if decisive else None,
            size=None if state == base else _size(store, base, state),
            tests=judged.tests,
            directory=decisive.directory if decisive else None,
        )
    ran = [row for row in rows.values() if row.runs]
    publish_verdicts(store, {key: row.result for row in ran for key in (row.state, row.evaluated)})
    ranked = [rows[state] for state in candidates]
    result = comparison.overall([row.result for row in ranked])
    return Comparison(
        result=result,
        base=rows.get(base) if base else None,
        candidates=ranked,
        cancelled=context.cancelled,
    )


def _base(store: Store, candidates: Sequence[StateId]) -> StateId | None:
    """The nearest common ancestor. For a lone candidate, the state that its intent started from."""
    if len(candidates) != 1:
        return history.common_ancestor(candidates, store.parent_of)
    base, intents = store.parent_of(candidates[0]), store.load(candidates[0], State).intents
    while (
        base
        and (state := store.load(base, State)).intents == intents
        and store.parent_of(state.parents[0])
    ):
        base = state.parents[0]
    return base


def _edited_tests(store: Store, base: StateId, state: StateId) -> list[tuple[bytes, bytes]]:
    """The two versions of each Python test file that differs."""
    before, after = store.tree_of(base), store.tree_of(state)
    limit = limits.TEXT_DIFF_BYTES
    return [
        (store.read_file(before, path, limit), store.read_file(after, path, limit))
        for path, old, new in store.forest.diff(before, after)
        if junit.is_test_file(path) and all(side.size <= limit for side in (old, new) if side)
    ]


def _size(store: Store, base: StateId | None, state: StateId) -> Size:
    changes = diffing.diff(store, base, state, "stat").changes
    stats = [
        each for change in changes for each in change.representations if isinstance(each, Stat)
    ]
    return Size(
        files=len(changes),
        insertions=sum(each.insertions for each in stats),
        deletions=sum(each.deletions for each in stats),
    )


def _with_tests(
    store: Store, states: Sequence[StateId], source: StateId, protect: Sequence[str]
) -> dict[StateId, StateId]:
    """For each state, a derived child whose protected paths are exactly those of `source`."""
    try:
        rules = Patterns(dict(enumerate(protect)))
    except MalformedPattern as cause:
        message = f"`protect`: {cause}: {printable(cause.pattern)}"
        raise AipError("invalid-argument", message, arguments=("protect",)) from None
    tests, derived = store.tree_of(source), {}
    if not any(rules.covers(path) for path, _, _ in store.forest.diff(EMPTY_ID, tests)):
        shown = ", ".join(map(printable, protect))
        raise AipError("invalid-argument", f"no path of {names.short(source)} matches {shown}")
    with store.transaction() as txn:
        for state in states:
            tree = store.tree_of(state)
            taken = [
                (path, after)
                for path, _, after in store.forest.diff(tree, tests)
                if rules.covers(path)
            ]
            derived[state] = state
            if taken:
                new = store.forest.edit(tree, edits_from(taken))
                txn.put_all(new.made)
                step = steps.record(store, txn, base=state, tree=new.root, intent=effects.DERIVED)
                derived[state] = step.state
    return derived
