"""`compare`: judges rival candidates against their base, side by side."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from msgspec import Struct
from msgspec.structs import replace

from aip.core import names
from aip.core.diff.representations import Stat
from aip.core.errors import AipError, printable, storable
from aip.core.judge import alterations, candidates, comparison, cross, table
from aip.core.judge.case import Case, Trial, alone, failing_everywhere, unchecked
from aip.core.judge.comparison import Comparison, Row, Size
from aip.core.model.ids import JudgementId, StateId
from aip.core.model.objects import Intent
from aip.core.model.trees import EMPTY_ID
from aip.core.rules.path_patterns import MalformedPattern, Patterns
from aip.core.run.command import Command
from aip.core.secrets.redaction import Redactor
from aip.shell.checks.execution import local_executor
from aip.shell.checks.judging import Asked, Judge, Ruling, derive
from aip.shell.checks.trials import CANCELLED, Executor, Job
from aip.shell.interop.resolver import Resolver
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage, dotenv_of
from aip.shell.places.survey import take_survey
from aip.shell.run.runner import RunContext, open_check
from aip.shell.store import diffing, queries, references
from aip.shell.store.circumstances import commit_of
from aip.shell.store.store import Store, open_store
from aip.shell.workspace.dotenv import redactor_with


class CompareRequest(Struct, frozen=True, kw_only=True):
    """States and the intent are as the caller named them. Paths that match `protect` are taken from
    the state `tests_from`. `report` is a file to write."""

    command: Command
    intent: str | None
    states: Sequence[str]
    base: str | None
    asked: Asked
    cross: bool
    jobs: int
    repeat: int
    tests_from: str | None
    protect: Sequence[str]
    report: str | None


def compare(
    context: RunContext,
    resolver: Resolver,
    request: CompareRequest,
    elsewhere: Callable[[Job, Redactor], Executor] | None = None,
) -> Comparison:
    """The trials run here, unless `elsewhere` gives an executor."""
    if request.report is not None:
        from aip.shell.pages import writing

        writing.check_destination(request.report)
    contest = _Contest(context, resolver, request)
    found = _decided(context, contest, request, elsewhere)
    if request.report is not None:
        writing.write(
            context.store, found, request.command.argv, contest.judge.redactor, request.report
        )
    return found


def _decided(
    context: RunContext,
    contest: _Contest,
    request: CompareRequest,
    elsewhere: Callable[[Job, Redactor], Executor] | None,
) -> Comparison:
    job = contest.judge.job
    with ExitStack() as stack:
        # The stage mostly waits on the kernel, and these diffs load the trees that the runs need.
        sizes = stack.enter_context(ThreadPoolExecutor(1)).submit(contest.sizes)
        if elsewhere:
            survey = take_survey(context.store, context.source)
            secrets = dotenv_of(context.source.root, survey)
            contest.judge.redactor = redactor_with(secrets, enabled=context.options.redact)
            return contest.hold(elsewhere(job, contest.judge.redactor), None, sizes.result())
        try:
            context, stage = stack.enter_context(open_check(context, [request.command.argv]))
        except AipError as error:
            if error.code != "interrupted":
                raise
            return contest.hold(lambda subjects: [CANCELLED] * len(subjects), None, sizes.result())
        return contest.hold(
            local_executor(context, stage, job, request.jobs), stage, sizes.result()
        )


class _Contest:
    def __init__(self, context: RunContext, resolver: Resolver, request: CompareRequest) -> None:
        self._context, self._request, store = context, request, context.store
        if (request.intent is None) == (not request.states):
            raise AipError("usage", "give either an intent or some states to compare")
        base = resolver.optional(request.base)
        given = dict(zip(request.states, resolver.states(request.states, base), strict=True))
        named = list(dict.fromkeys(given.values()))
        given |= {request.base: base} if request.base and base else {}
        self._typed = {name: state for name, state in given.items() if resolver.is_outside(name)}
        self._earlier: list[StateId] = []
        if request.intent is not None:
            named, self._earlier = queries.tips(store, references.intent(store, request.intent))
        self._base = candidates.unless_root(base or resolver.bases.of(named), store.state)
        self._git_moved = bool(self._base and resolver.bases.is_behind(self._base))
        self._tips = [state for state in named if state != self._base]
        self._base_of = dict.fromkeys(self._tips, self._base)
        if self._base and not base:
            self._base_of = {tip: resolver.bases.nearer(self._base, tip) for tip in self._tips}
        bases = filter(None, [self._base, *self._base_of.values()])
        self._states = list(dict.fromkeys([*bases, *self._tips])) if self._tips else []
        source = self._base or (named[0] if len(named) == 1 else None)
        self.judge = Judge(context, resolver.bases, source, [request.command], request.asked)
        self._evaluated = {state: state for state in self._states}
        if request.tests_from is not None:
            trusted = resolver.state(request.tests_from)
            self._evaluated = _with_tests(store, self._states, trusted, request.protect)

    def sizes(self) -> dict[StateId, Size]:
        """For a thread of its own."""
        with open_store(self._context.store.layout) as own:
            own.forest.share(self._context.store.forest)
            return {state: _size(own, base, state) for state, base in self._base_of.items()}

    def hold(
        self, execute: Executor, stage: Stage | None, sizes: Mapping[StateId, Size]
    ) -> Comparison:
        """There is no `stage` if the trials run elsewhere."""
        judge, request, evaluated = self.judge, self._request, self._evaluated
        if stage:
            judge.sit_at(stage)
        base = self._base and evaluated.get(self._base)
        cases = self._cases(execute, base, stage)
        cells = None
        if request.cross or judge.config.judge.cross:
            cells = self._cross(execute, base, cases)
        if stage:
            stage.release()
        rulings = {
            state: Ruling(
                evaluated[state],
                self._base_of.get(state),
                case,
                table.judge(case),
            )
            for state, case in cases.items()
        }
        kept = judge.keep(list(rulings.values()), ["tests_from"] if request.tests_from else [])
        labels = queries.labels_by_state(self._context.store)
        rows = {
            state: self._row(
                state, ruling, kept.get(ruling.state), labels.get(state, []), sizes.get(state)
            )
            for state, ruling in rulings.items()
        }
        base_row = rows.pop(self._base, None) if self._base else None
        listed = [rows[state] for state in self._tips]
        ranked = comparison.ranked(listed, self._base, cells or ())
        return Comparison(
            result=comparison.overall([row.result for row in listed]),
            base=base_row,
            candidates=listed if request.states else ranked,
            ranking=[row.state for row in ranked],
            cross=cells,
            failing_everywhere=failing_everywhere([cases[state] for state in self._tips]),
            earlier=self._earlier,
            cancelled=self._context.cancelled,
            cwd=judge.directory or ".",
            no_view=stage.no_view if stage else None,
            git_moved=self._git_moved,
        )

    def _cases(
        self, execute: Executor, base: StateId | None, stage: Stage | None
    ) -> dict[StateId, Case]:
        states, evaluated = self._states, self._evaluated
        subjects = _subjects(self._context.store, [evaluated[s] for s in states], base, bool(stage))
        for number, state in enumerate(states):
            if (own := self._base_of.get(state)) and own != self._base:
                subjects[number] = replace(subjects[number], bases=[evaluated[own]])
        finished = execute(subjects * self._request.repeat)
        if stage:
            stage.end_contest()
        trials = {state: finished[number :: len(states)] for number, state in enumerate(states)}
        cases = {state: alone(trials[state], self.judge.policy) for state in states}
        for own in dict.fromkeys(self._base_of.values()):
            held_to, before = own and evaluated[own], trials[own] if own else []
            tips = {tip: evaluated[tip] for tip, each in self._base_of.items() if each == own}
            first = {
                run: self.judge.case(run, trials[tip], held_to, before) for tip, run in tips.items()
            }
            held = self.judge.with_reruns(first, held_to, execute)
            cases |= {tip: held[run] for tip, run in tips.items()}
        return cases

    def _cross(
        self, execute: Executor, base: StateId | None, cases: Mapping[StateId, Case]
    ) -> list[cross.Cell]:
        if not (base and self._base):
            return []
        store, evaluated = self._context.store, self._evaluated
        passing = [state for state in self._tips if table.judge(cases[state]).result == "pass"]
        authors = [s for s in self._tips if cross.has_new_tests(cases[s], passes=s in passing)]
        pairs = [
            (author, on) for author in authors for on in [self._base, *passing] if on != author
        ]
        sight, subjects = self.judge.sight(cases[self._base].trials), []
        for author, on in pairs:
            deltas = store.forest.diff(*(store.tree_of(evaluated[state]) for state in (author, on)))
            edits = dict(alterations.test_edits(list(deltas), sight))
            subjects.append(Subject(state=derive(store, evaluated[on], edits), bases=[base]))
        trials: Sequence[Trial] = execute(subjects) if subjects else []
        return [
            cross.cell(
                author, cases[author], on, trial, is_base=on == self._base, passes=author in passing
            )
            for (author, on), trial in zip(pairs, trials, strict=True)
        ]

    def _row(
        self,
        state: StateId,
        ruling: Ruling,
        judgement: JudgementId | None,
        labels: Sequence[str],
        size: Size | None,
    ) -> Row:
        store, case, finding = self._context.store, ruling.case, ruling.finding
        intents, own = store.state(state).intents, finding.own
        return Row(
            state=state,
            evaluated=ruling.state,
            base=ruling.base,
            names=[storable(name) for name, each in self._typed.items() if each == state],
            commit=commit_of(store, state),
            labels=labels,
            title=store.load(intents[0], Intent).title if intents else None,
            result=finding.result,
            reason=finding.reason,
            cause=finding.cause,
            flaky=finding.reason == "flaky",
            judgement=judgement,
            evidence=next(iter(own.evidence), None),
            rerun=next(iter(case.rerun.evidence), None) if case.rerun else None,
            runs=list(dict.fromkeys(key for trial in case.runs for key in trial.evidence)),
            duration_ms=own.duration_ms,
            size=size,
            test_paths=case.alterations.tests,
            build_files=list(case.alterations.build_files),
            only_data=case.alterations.only_data,
            tests=finding.tests if ruling.base else None,
            unchecked=unchecked(case) if ruling.base else None,
            failing=finding.failing,
            excused=finding.excused,
            retried=finding.retried,
            skipped=len(own.report.having(["skipped"])) if own.report else 0,
            place=own.place,
            unread=own.unread,
            lacked=own.lacked,
        )


def _subjects(
    store: Store, states: Sequence[StateId], base: StateId | None, has_workspace: bool
) -> list[Subject]:
    """With no workspace to differ from, a base must read what its rivals change."""
    if base is None:
        return [Subject(state=state) for state in states]
    rivals = [state for state in states if state != base]
    trees = map(store.tree_of, rivals)
    contested = {
        path for tree in trees for path, _, _ in store.forest.deltas(store.tree_of(base), tree)
    }
    bases = {state: [base] for state in rivals} | {
        base: [base] if has_workspace else [base, *rivals]
    }
    return [
        Subject(state=state, bases=bases[state], contested=sorted(contested)) for state in states
    ]


def _size(store: Store, base: StateId | None, state: StateId) -> Size:
    extent = diffing.Extent(store.tree_of(base), store.tree_of(state))
    changes = list(diffing.diff(store, extent, "stat"))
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
    for state in states:
        deltas = store.forest.diff(store.tree_of(state), tests)
        derived[state] = derive(store, state, {p: new for p, _, new in deltas if rules.covers(p)})
    return derived
