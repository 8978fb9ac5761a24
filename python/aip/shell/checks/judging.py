"""Holds candidates to their base: gets the runs that the judge asks for, and keeps its findings."""

import os
import shlex
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aip.core import limits, names, paths
from aip.core.errors import AipError, printable
from aip.core.judge import alterations, further_runs, reasons, test_data
from aip.core.judge.alterations import Edit, Sight
from aip.core.judge.case import Case, Policy, Trial, alone
from aip.core.judge.table import Finding
from aip.core.judge.test_paths import TestPaths, is_runner_setting
from aip.core.judge.verdicts import Verdict
from aip.core.model import effects
from aip.core.model.ids import JudgementId, StateId
from aip.core.model.objects import Entry, ExecutedEvidence, Judgement
from aip.core.model.trees import edits_from
from aip.core.reports.report import worst_of
from aip.core.rules import config
from aip.core.rules.path_patterns import MalformedPattern
from aip.core.run import placement
from aip.core.run.command import Command
from aip.core.run.redirect import stem
from aip.core.secrets.redaction import Redactor
from aip.shell.checks.trials import Executor, Job
from aip.shell.interop.bases import Bases
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import RunContext
from aip.shell.store import circumstances, steps, verdicts
from aip.shell.store.store import Store
from aip.shell.system.host import now
from aip.shell.workspace.settings import read_settings


class Asked(Struct, frozen=True, kw_only=True):
    """What the caller adds to `[judge]`."""

    junit: Sequence[str]
    accept_test_changes: bool
    known_failures: Sequence[str]


class Ruling(NamedTuple):
    """`commands` are those for which it is a verdict, if not all."""

    state: StateId
    base: StateId | None
    case: Case
    finding: Finding
    commands: Sequence[Command] | None = None


def config_of(store: Store, state: StateId) -> config.Config:
    content = store.read_file(store.tree_of(state), paths.CONFIG_FILE, limits.CONFIG_BYTES)
    if not content and state in circumstances.revisions(store):
        # It may just not be committed. A candidate may have written it, too.
        return config.without_waivers(read_settings(store.layout.root).config)
    return config.parse(content, config.Config, f"{paths.CONFIG_FILE} of {names.short(state)}")


def derive(store: Store, state: StateId, edits: Mapping[str, Edit]) -> StateId:
    """A derived child of `state`, or the state itself if that would be no different."""
    if not edits:
        return state
    tree = store.tree_of(state)
    with store.transaction() as txn:

        def entry(path: str, edit: Edit) -> Entry | None:
            if not isinstance(edit, bytes):
                return edit
            old = store.forest.find(tree, path)
            assert old
            return replace(old, id=txn.put_artifact(edit), size=len(edit))

        new = store.forest.edit(tree, edits_from((p, entry(p, e)) for p, e in edits.items()))
        txn.put_all(new.made)
        return steps.record(store, txn, base=state, tree=new.root, intent=effects.DERIVED).state


class Judge:
    """For one check. The settings are those of the state `source`, which is the base if there is
    one, so that no candidate can loosen its own check."""

    def __init__(
        self,
        context: RunContext,
        bases: Bases,
        source: StateId | None,
        commands: Sequence[Command],
        asked: Asked,
    ) -> None:
        self._context, self._store, self._bases = context, context.store, bases
        self.config = config_of(self._store, source) if source else config.Config()
        settings = self.config.judge
        self.policy = Policy(
            accept_test_changes=asked.accept_test_changes or settings.accept_test_changes,
            allow_unread=context.options.allow_unread or settings.allow_unread,
            known_failures=(*asked.known_failures, *settings.known_failures),
        )
        self.job = Job(
            commands=commands,
            reports=self.config.verify.junit,
            junit=asked.junit or settings.junit,
            allow_unread=self.policy.allow_unread,
            known_failures=self.policy.known_failures,
        )
        self.directory = context.options.cwd or ""
        self.redactor = Redactor(os.environ, enabled=context.options.redact)
        self._data = test_data.DataFinder(context.store.forest)
        try:
            self._is_test = TestPaths(settings.tests)
        except MalformedPattern as cause:
            message = f"{paths.CONFIG_FILE}: judge.tests: {cause}: {printable(cause.pattern)}"
            raise AipError("invalid-config", message) from None

    def sit_at(self, stage: Stage) -> None:
        """It knows where the commands run, and the secrets of the workspace's `.env` files."""
        self.directory, self.redactor = stage.cwd, stage.redactor()

    def case(
        self, state: StateId, trials: Sequence[Trial], base: StateId | None, before: Sequence[Trial]
    ) -> Case:
        """`before` are the base's trials."""
        if base is None:
            return alone(trials, self.policy)
        store = self._store
        deltas = store.forest.deltas(store.tree_of(base), store.tree_of(state))
        changed = set(trials[0].changed).difference(*(trial.changed for trial in before))
        rewritten = [
            path for path in sorted(changed) if store.forest.find(store.tree_of(state), path)
        ]
        sight = self.sight(before)
        if not trials[0].failed or trials[0].explained:
            data = self._data.among(deltas, store.tree_of(base), sight)
            sight = replace(sight, data=set(data))
        found = alterations.alterations_of(deltas, sight, rewritten)
        return Case(
            trials=trials,
            base=before,
            alterations=found,
            left_out=self._bases.left_out(base, state),
            policy=self.policy,
        )

    def sight(self, before: Sequence[Trial]) -> Sight:
        hosts = alterations.hosts_in(worst_of(trial.report for trial in before))
        if "doctest" in self._words:
            hosts.update(map(stem, self._named))
        return Sight(
            test_paths=self._is_test, read_all=self._read_all, named=self._named, hosts=hosts
        )

    def with_reruns(
        self, cases: Mapping[StateId, Case], base: StateId | None, execute: Executor
    ) -> dict[StateId, Case]:
        """Runs again, with parts of the base's check, those that the judge wants to see so."""
        if base is None:
            return dict(cases)
        held, has_test_paths = dict(cases), cache(lambda: self._has_tests(base))
        edits = {
            state: {**case.alterations.undoing, **case.alterations.build_files}
            for state, case in held.items()
            if further_runs.wants_control(case)
        }
        for state, trial in self._trials_with(edits, held, base, execute).items():
            held[state] = replace(held[state], control=trial)
        edits = {}
        for state, case in held.items():
            if not further_runs.wants_rerun(case, has_test_paths):
                continue
            if case.is_vindicated:
                held[state] = replace(case, rerun=case.control)
            else:
                edits[state] = dict(case.alterations.undoing)
        for state, trial in self._trials_with(edits, held, base, execute).items():
            held[state] = replace(held[state], rerun=trial)
        edits = {
            state: {p: edit for p, edit in undone.items() if p not in held[state].alterations.added}
            for state, undone in edits.items()
            if further_runs.missed_added_test(held[state], self._output(held[state]))
        }
        for state, trial in self._trials_with(edits, held, base, execute).items():
            held[state] = replace(held[state], rerun=trial)
        return held

    def keep(
        self, rulings: Sequence[Ruling], waived: Sequence[str] = ()
    ) -> dict[StateId, JudgementId]:
        """Stores a judgement for each whose runs came to an end, and with that its verdicts."""
        ended = [
            each
            for each in rulings
            if each.finding.decisive.evidence and each.finding.reason not in reasons.NEVER_ENDED
        ]
        if not ended:
            return {}
        kept, store = {}, self._store
        with store.transaction() as txn:
            for ruling in ended:
                identity = kept[ruling.state] = JudgementId(
                    txn.put(self._judgement(ruling, waived))
                )
                new = Verdict(
                    ruling.finding.result,
                    "alone" if ruling.base in (None, ruling.state) else "judged",
                    identity,
                )
                argvs = [command.argv for command in ruling.commands or self.job.commands]
                # The compile gate can fail a state that has no commands.
                argvs = argvs or [()]
                verdicts.put(store, txn, ruling.state, argvs, self.directory, new)
        return kept

    def _judgement(self, ruling: Ruling, waived: Sequence[str]) -> Judgement:
        case, finding = ruling.case, ruling.finding
        trials = [finding.decisive, *case.runs, *case.base]
        lifted = {
            "accept_test_changes": self.policy.accept_test_changes,
            "allow_unread": self.job.allow_unread,
            "known_failures": bool(finding.excused),
        }
        return Judgement(
            state=ruling.state,
            base=ruling.base,
            commands=self._texts,
            directory=self.directory or ".",
            result=finding.result,
            reason=finding.reason or "",
            cause=self.redactor.text(finding.cause or ""),
            evidence=tuple(dict.fromkeys(key for trial in trials for key in trial.evidence)),
            waived=(*waived, *(name for name, is_lifted in lifted.items() if is_lifted)),
            recorded_at=now(),
        )

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        return tuple(shlex.join(self.redactor.texts(command.argv)) for command in self.job.commands)

    @cached_property
    def _words(self) -> list[str]:
        return placement.words_of([command.argv for command in self.job.commands])

    @cached_property
    def _named(self) -> set[str]:
        root = self._store.layout.root
        return {
            os.path.relpath(os.path.join(root, self.directory, w), root) for w in self._words if w
        }

    def _read_all(self, entries: Sequence[Entry | None]) -> list[bytes]:
        wanted = [
            entry.id
            if entry and entry.kind != "link" and entry.size <= limits.TEXT_DIFF_BYTES
            else None
            for entry in entries
        ]
        contents = self._store.read_many(list(filter(None, wanted)))
        return [next(contents) if identity else b"" for identity in wanted]

    def _trials_with(
        self,
        edits: Mapping[StateId, Mapping[str, Edit]],
        cases: Mapping[StateId, Case],
        base: StateId,
        execute: Executor,
    ) -> dict[StateId, Trial]:
        """An edit may give back the base or the state itself, and those have run already."""
        store, known = self._store, {}
        for state in edits:
            known[store.tree_of(base)] = cases[state].base[0]
            known[store.tree_of(state)] = cases[state].trials[0]
        derived = {state: derive(store, state, own) for state, own in edits.items()}
        wanted = {tree: s for s in derived.values() if (tree := store.tree_of(s)) not in known}
        subjects = [Subject(state=state, bases=[base]) for state in wanted.values()]
        known |= zip(wanted, execute(subjects) if subjects else (), strict=True)
        return {state: known[store.tree_of(child)] for state, child in derived.items()}

    def _output(self, case: Case) -> str:
        if not (case.rerun and case.rerun.failed and case.rerun.evidence):
            return ""
        run = self._store.load(case.rerun.evidence[0], ExecutedEvidence)
        streams = self._store.read_many([run.stdout.artifact, run.stderr.artifact])
        return b"\n".join(streams).decode(errors="replace")

    def _has_tests(self, base: StateId) -> bool:
        directories = self._store.forest.directories(self._store.tree_of(base))
        every = (paths.join(at, entry.name) for at, inside in directories for entry in inside.files)
        return any(self._is_test(path) and not is_runner_setting(path) for path in every)
