"""`compare`: evaluates rival candidates and their base side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from aip.core import limits, names
from aip.core.diff.representations import Stat
from aip.core.errors import AipError, printable
from aip.core.judge import comparison, junit
from aip.core.judge.comparison import Comparison, Row, Size, Trial
from aip.core.model import effects, history
from aip.core.model.objects import Intent, State
from aip.core.model.trees import EMPTY_ID, edits_from
from aip.core.rules.path_patterns import Patterns
from aip.core.run.command import Command, CopyOptions
from aip.shell.run import process
from aip.shell.run.reports import Wanted, run_with_report
from aip.shell.run.runner import open_runner, publish
from aip.shell.store import diffing, queries
from aip.shell.store.store import Store, open_store
from aip.shell.store.transaction import transaction
from aip.shell.system.progress import Cancel, phase
from aip.shell.workspace import recording
from aip.shell.workspace.workspace import Workspace

CANCELLED = "it was cancelled before it ran"


class Job(NamedTuple):
    """What every run of a comparison does. `report` is where the command writes its JUnit XML;
    `junit` is whether to ask pytest for one."""

    command: Command
    options: CopyOptions
    report: str | None
    junit: bool


Executor = Callable[[Sequence[str]], list[Trial | str]]
"""Runs the job once on each state. For a run that did not happen it gives the reason."""


def choose_candidates(store: Store, intent: str | None, states: Sequence[str]) -> list[str]:
    if (intent is None) == (not states):
        raise AipError("usage", "give either an intent or some states to compare")
    if intent is None:
        return list(dict.fromkeys(map(store.resolve, states)))
    return queries.candidates(store, store.resolve(intent, "intent"))


def run_trial(
    store: Store,
    workspace: Workspace,
    state: str,
    job: Job,
    cancel: Cancel | None,
    *,
    keep_failed: bool = True,
) -> Trial:
    with open_runner(store, workspace, state, job.options, cancel) as runner:
        wanted: Wanted = "also indirectly" if job.junit else "never"
        run, tests = run_with_report(runner, job.command, wanted, job.report)
        [identity] = publish(store, [run], {})
        if (run.evidence.result == "pass" or not keep_failed) and not runner.home.pooled:
            runner.discard()
    evidence = run.evidence
    kept = None if runner.home.pooled else runner.directory
    return Trial(identity, evidence.result, evidence.cause, evidence.duration_ms, tests, kept)


class _Either:
    def __init__(self, outer: Cancel | None) -> None:
        self.own, self._outer = threading.Event(), outer

    def is_set(self) -> bool:
        return self.own.is_set() or bool(self._outer and self._outer.is_set())


def local_executor(
    store: Store, workspace: Workspace, job: Job, jobs: int, cancel: Cancel | None
) -> Executor:
    stop = _Either(cancel)

    def one(state: str) -> Trial | str:
        try:
            with open_store(store.layout) as own:
                return CANCELLED if stop.is_set() else run_trial(own, workspace, state, job, stop)
        except AipError as error:
            if error.code == "interrupted":
                return CANCELLED
            stop.own.set()
            raise

    def execute(states: Sequence[str]) -> list[Trial | str]:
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


def compare(
    store: Store,
    candidates: Sequence[str],
    execute: Executor,
    repeat: int,
    tests_from: str | None,
    protect: Sequence[str],
    cancel: Cancel | None,
) -> Comparison:
    base = _base(store, candidates)
    # The empty root state has nothing to run.
    states = list(
        dict.fromkeys([base, *candidates] if base and store.parent_of(base) else candidates)
    )
    evaluated = {state: state for state in states}
    if tests_from:
        evaluated = _with_tests(store, states, tests_from, protect)
    finished = execute([evaluated[state] for _ in range(repeat) for state in states])
    trials = {state: finished[number :: len(states)] for number, state in enumerate(states)}
    labels = queries.labels(store)
    rows = {}
    for state in states:
        judged = comparison.judge(trials[state])
        if base in trials and state != base:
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
    publish(
        store,
        [],
        {
            each: row.result
            for row in rows.values()
            if row.runs
            for each in (row.state, row.evaluated)
        },
    )
    ranked = [rows[state] for state in candidates]
    result = comparison.overall([row.result for row in ranked])
    return Comparison(result, rows.get(base or ""), ranked, bool(cancel and cancel.is_set()))


def _base(store: Store, candidates: Sequence[str]) -> str | None:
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


def _edited_tests(store: Store, base: str, state: str) -> list[tuple[bytes, bytes]]:
    """The two versions of each Python test file that differs."""
    trees = store.tree_of(base), store.tree_of(state)
    limit = limits.TEXT_DIFF_BYTES
    return [
        (store.read_file(trees[0], path, limit), store.read_file(trees[1], path, limit))
        for path, old, new in store.forest.diff(*trees)
        if junit.is_test_file(path) and all(side.size <= limit for side in (old, new) if side)
    ]


def _size(store: Store, base: str | None, state: str) -> Size:
    changes = diffing.diff(store, base, state, "stat", ()).changes
    stats = [
        each for change in changes for each in change.representations if isinstance(each, Stat)
    ]
    return Size(len(changes), sum(s.insertions for s in stats), sum(s.deletions for s in stats))


def _with_tests(
    store: Store, states: Sequence[str], source: str, protect: Sequence[str]
) -> dict[str, str]:
    """For each state, a derived child whose protected paths are exactly those of `source`."""
    rules = Patterns()
    for pattern in protect:
        try:
            rules.add(pattern, 0)
        except ValueError as cause:
            raise AipError(
                "invalid-argument", f"--protect: {cause}: {printable(pattern)}"
            ) from None
    tests, derived = store.tree_of(source), {}
    if not any(rules.covers(path) for path, _, _ in store.forest.diff(EMPTY_ID, tests)):
        shown = ", ".join(map(printable, protect))
        raise AipError("invalid-argument", f"no path of {names.short(source)} matches {shown}")
    with transaction(store) as txn:
        for state in states:
            tree = store.tree_of(state)
            taken = [
                (path, after)
                for path, _, after in store.forest.diff(tree, tests)
                if rules.covers(path)
            ]
            patched = store.forest.patch(tree, edits_from(taken))
            derived[state] = (
                recording.record(txn, state, patched, effects.DERIVED).state if taken else state
            )
    return derived
