"""`compare`: evaluates rival candidates and their base side by side."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from queue import SimpleQueue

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
from aip.core.run import placement
from aip.core.run.command import Command
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.run.examination import examine
from aip.shell.run.process import Standby
from aip.shell.run.reports import ReportPolicy, run_with_report
from aip.shell.run.runner import RunContext, open_stage, publish, publish_verdicts
from aip.shell.store import diffing, queries, references, steps
from aip.shell.store.store import Store, open_store
from aip.shell.system.progress import Cancel, phase

CANCELLED = "it was cancelled before it ran"
_CROWDED = "it met a busy port"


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


Executor = Callable[[Sequence[Subject]], list[Trial | str]]
"""Runs the job once on each. For a run that did not happen it gives the reason."""


def choose_candidates(store: Store, intent: str | None, states: Sequence[str]) -> list[StateId]:
    if (intent is None) == (not states):
        raise AipError("usage", "give either an intent or some states to compare")
    if intent is None:
        return list(dict.fromkeys(references.state(store, state) for state in states))
    return queries.candidates(store, references.intent(store, intent))


def run_trial(
    context: RunContext, stage: Stage, subject: Subject, job: Job, *, alone: bool = True
) -> Trial | str:
    """Unless it ran `alone`, one that met a busy port is not saved."""
    wanted: ReportPolicy = "also indirectly" if job.junit else "never"
    command = replace(job.command, directory=stage.cwd)
    examined = examine(
        context, stage, subject, lambda runner: run_with_report(runner, command, wanted, job.report)
    )
    [run], (_, tests) = examined.runs, examined.value
    if not alone and placement.met_busy_port(run.output):
        return _CROWDED
    evidence = run.evidence
    return Trial(
        evidence=publish(context.store, run),
        result=evidence.result,
        cause=evidence.cause,
        duration_ms=evidence.duration_ms,
        tests=tests,
        reason=run.reason or (None if evidence.result == "pass" else "not_inspected"),
        place=evidence.place or "fresh",
        unread=evidence.unread,
        lacked=evidence.lacked,
    )


class _SharedCancel:
    """Set by the caller, or by any run that fails."""

    def __init__(self, outer: Cancel | None) -> None:
        self.own, self._outer = threading.Event(), outer

    def is_set(self) -> bool:
        return self.own.is_set() or bool(self._outer and self._outer.is_set())


def local_executor(context: RunContext, stage: Stage, job: Job, jobs: int) -> Executor:
    stop, numbers = _SharedCancel(context.cancel), SimpleQueue[int]()
    for number in range(jobs):
        numbers.put(number + 1)

    def one(subject: Subject, alone: bool) -> Trial | str:
        number = numbers.get()
        try:
            with open_store(context.store.layout) as own:
                if stop.is_set():
                    return CANCELLED
                own.forest.share(context.store.forest)
                private = replace(context, store=own, cancel=stop, job=number)
                return run_trial(private, stage, subject, job, alone=alone)
        except AipError as error:
            if error.code == "interrupted":
                return CANCELLED
            stop.own.set()
            raise
        finally:
            numbers.put(number)

    def in_parallel(subjects: Sequence[Subject], width: int) -> list[Trial | str]:
        with ThreadPoolExecutor(width) as pool, phase("evaluating", len(subjects)) as tick:
            futures = [pool.submit(one, subject, width == 1) for subject in subjects]
            try:
                while unfinished := wait(futures, 0.05).not_done:
                    tick(len(futures) - len(unfinished))
            except BaseException:
                stop.own.set()
                raise
            return [future.result() for future in futures]

    def execute(subjects: Sequence[Subject]) -> list[Trial | str]:
        first = in_parallel(subjects, jobs)
        crowded = [
            subject for subject, trial in zip(subjects, first, strict=True) if trial == _CROWDED
        ]
        repeated = iter(in_parallel(crowded, 1) if crowded else ())
        return [next(repeated) if trial == _CROWDED else trial for trial in first]

    return execute


def compare_here(context: RunContext, request: CompareRequest, job: Job, jobs: int) -> Comparison:
    with ExitStack() as stack:
        # The stage mostly waits on the kernel, and these diffs load the trees that the runs need.
        sizes = stack.enter_context(ThreadPoolExecutor(1)).submit(
            _sizes_aside, context.store, request.candidates
        )
        try:
            stage = stack.enter_context(open_stage(context, "check", [job.command.argv]))
        except AipError as error:
            if error.code != "interrupted":
                raise
            return compare(context, request, lambda subjects: [CANCELLED] * len(subjects), None)
        context = replace(context, standby=stack.enter_context(closing(Standby())))
        execute = local_executor(context, stage, job, jobs)
        return compare(context, request, execute, stage, sizes.result())


def _sizes_aside(store: Store, candidates: Sequence[StateId]) -> dict[StateId, Size]:
    with open_store(store.layout) as own:
        own.forest.share(store.forest)
        base = _base(own, candidates)
        return {state: _size(own, base, state) for state in candidates}


def compare(
    context: RunContext,
    request: CompareRequest,
    execute: Executor,
    stage: Stage | None,
    sizes: Mapping[StateId, Size] = {},
) -> Comparison:
    """There is no `stage` if the runs happen elsewhere."""
    store, candidates = context.store, request.candidates
    base = _base(store, candidates)
    # The empty root state has nothing to run.
    states = list(
        dict.fromkeys([base, *candidates] if base and store.parent_of(base) else candidates)
    )
    evaluated = {state: state for state in states}
    if request.tests_from:
        evaluated = _with_tests(store, states, request.tests_from, request.protect)
    subjects = _subjects(
        store, [evaluated[state] for state in states], base and evaluated.get(base), stage
    )
    finished = execute(subjects * request.repeat)
    if stage:
        stage.release()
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
            reason=judged.reason,
            cause=judged.cause,
            flaky=judged.flaky,
            evidence=decisive.evidence if decisive else None,
            runs=[trial.evidence for trial in trials[state] if isinstance(trial, Trial)],
            duration_ms=decisive.duration_ms if decisive else None,
            size=None if state == base else sizes.get(state) or _size(store, base, state),
            tests=judged.tests,
            place=decisive.place if decisive else None,
            skipped=[*((decisive and decisive.tests) or {}).values()].count("skipped"),
            unread=decisive.unread if decisive else (),
            lacked=decisive.lacked if decisive else (),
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
        cwd=(stage.cwd if stage else context.options.cwd) or ".",
        no_view=stage.no_view if stage else None,
    )


def _subjects(
    store: Store, states: Sequence[StateId], base: StateId | None, stage: Stage | None
) -> list[Subject]:
    """With no workspace to differ from, a base must read what its rivals change."""
    if base is None:
        return [Subject(state=state) for state in states]
    rivals = [state for state in states if state != base]
    trees = map(store.tree_of, rivals)
    contested = {
        path for tree in trees for path, _, _ in store.forest.diff(store.tree_of(base), tree)
    }
    bases = {state: [base] for state in rivals} | {base: [base] if stage else [base, *rivals]}
    return [
        Subject(state=state, bases=bases[state], contested=sorted(contested)) for state in states
    ]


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
