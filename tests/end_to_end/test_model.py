"""The API against dictionaries: a workspace, the states, their parents, the labels and HEAD."""

import itertools
import shutil
import tempfile
from functools import partial
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import aip
from aip.core.model.encoding import artifact_id
from projects import Project, contents, refused

PATHS = st.lists(st.sampled_from(["a", "a.b", "é\n"]), min_size=1, max_size=3).map("/".join)
TEXTS = st.sampled_from([b"", b"1", b"2", b"#!1", b"\xff\0"])
PICKS = st.integers(0, 99)
LABELS = st.none() | st.sampled_from(["one", "two"])


def entry(content):
    return "exec" if content.startswith(b"#!") else "file", content


def differences(old, new):
    return {path for path in {*old, *new} if old.get(path) != new.get(path)}


def clash(one, other):
    return one.startswith(other + "/") or other.startswith(one + "/")


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.project = Project(self.directory / "project")
        self.repo, self.head = self.project.repo, self.project.repo.resolve()
        self.files, self.labels, self.evidence = {}, {}, {}
        self.states, self.parents = {self.head: {}}, {self.head: None}
        self.checkpoint = None
        self.saved, self.secrets = set(), itertools.count()

    def teardown(self):
        try:
            assert self.repo.verify_objects().objects
        finally:
            shutil.rmtree(self.directory)

    def pick(self, number):
        return list(self.states)[number % len(self.states)]

    def add(self, state, parent, files, label=None):
        assert self.states.setdefault(state, dict(files)) == files
        assert self.parents.setdefault(state, parent) == parent
        self.labels |= {label: state} if label else {}

    def rewritten(self, result, files, head, saves=True):
        changed = differences(self.files, files)
        assert {change.path for change in result.changes} == changed
        writes = (files, head) != (self.files, self.head)
        assert bool(result.saved) == (saves and writes and self.files != self.states[self.head])
        if result.saved:
            self.add(result.saved, self.head, self.files)
            self.saved.add(result.saved)
        if writes:
            self.checkpoint = (files, self.files, changed), {head: self.head}
        self.files, self.head = dict(files), head

    def patched(self, old, new, changed):
        """The workspace with `changed` taken from `new`, or None if that is a conflict."""
        files = {path: each for path, each in self.files.items() if path not in changed}
        files |= {path: new[path] for path in changed if path in new}
        fits = all(self.files.get(path) in (old.get(path), new.get(path)) for path in changed)
        return files if fits and not any(clash(a, b) for a in files for b in files) else None

    @rule(path=PATHS, content=TEXTS)
    def write(self, path, content):
        for other in [each for each in self.files if each == path or clash(each, path)]:
            self.project.write({other: None})
            del self.files[other]
        shutil.rmtree(self.project.root / path, ignore_errors=True)
        self.project.write({path: content})
        self.files[path] = entry(content)

    @precondition(lambda self: self.files)
    @rule(number=PICKS)
    def delete(self, number):
        path = sorted(self.files)[number % len(self.files)]
        self.project.write({path: None})
        del self.files[path]

    @rule(base=st.none() | PICKS, label=LABELS, rehash=st.booleans())
    def snapshot(self, base, label, rehash):
        base = None if base is None else self.pick(base)
        made = self.repo.snapshot("Change", base=base, label=label, rehash=rehash)
        self.add(made.state, base or self.head, self.files, label)
        self.head = made.state

    @rule(number=PICKS, label=LABELS)
    def attempt(self, number, label):
        base = self.pick(number)
        made = self.repo.attempt(["sh", "-c", "printf 1 > made"], "Try", base=base, label=label)
        self.add(made.state, base, self.states[base] | {"made": entry(b"1")}, label)

    @rule(number=PICKS)
    def restore(self, number):
        state = self.pick(number)
        self.rewritten(self.repo.restore(state), self.states[state], state)

    @rule(number=PICKS)
    def apply(self, number):
        state = self.pick(number)
        old, new = self.states.get(self.parents[state], {}), self.states[state]
        one_step = partial(self.repo.apply, state, start=self.parents[state])
        for path in (new.keys() & self.files.keys()) - old.keys():
            # As in Git, a text that both sides add merges cleanly if one of them is empty.
            empty, text = sorted([self.files[path], new[path]])
            if empty == entry(b"") and text in (entry(b"1"), entry(b"2")):
                old, new = old | {path: self.files[path]}, new | {path: text}
        if (files := self.patched(old, new, differences(old, new))) is not None:
            self.rewritten(one_step(), files, self.head)
        else:
            with refused("conflict"):
                one_step()

    @rule()
    def undo(self):
        if not self.checkpoint:
            with refused("not-found", "nothing to undo"):
                self.repo.undo()
            return
        change, heads = self.checkpoint
        if (files := self.patched(*change)) is not None:
            self.rewritten(self.repo.undo(), files, heads.get(self.head, self.head), saves=False)
        else:
            with refused("conflict"):
                self.repo.undo()

    @rule(one=PICKS, other=PICKS)
    def read(self, one, other):
        one, other = self.pick(one), self.pick(other)
        changes = self.repo.diff(one, other).changes
        assert [c.path for c in changes] == sorted(
            differences(self.states[one], self.states[other])
        )
        self.repo.materialize(one, self.directory / "copy")
        assert contents(self.directory / "copy") == self.states[one]
        shutil.rmtree(self.directory / "copy")
        listed = {each.path: each.artifact for each in self.repo.files(other).files}
        assert listed == {path: artifact_id(each[1]) for path, each in self.states[other].items()}

    @rule(number=PICKS)
    def evaluate(self, number):
        state = self.pick(number)
        run = self.repo.evaluate(state, ["test", "-f", "a"])
        assert run.result == ("pass" if "a" in self.states[state] else "fail")
        assert self.repo.state(state).verdict == run.result
        assert run.directory in [copy.directory for copy in self.repo.clean().removed]
        claim = self.repo.add_evidence("make", "pass", state=state)
        self.evidence |= dict.fromkeys([run.id, claim.id], state)

    def line_of(self, state):
        return {state, *(self.line_of(self.parents[state]) if self.parents[state] else ())}

    def forget(self, gone):
        self.states = {key: files for key, files in self.states.items() if key not in gone}
        self.parents = {key: parent for key, parent in self.parents.items() if key not in gone}
        self.labels = {label: key for label, key in self.labels.items() if key not in gone}
        self.evidence = {key: about for key, about in self.evidence.items() if about not in gone}
        if self.checkpoint:
            change, heads = self.checkpoint
            stand_in = dict.fromkeys(gone, self.head)
            self.checkpoint = (
                change,
                {stand_in.get(a, a): stand_in.get(b, b) for a, b in heads.items()},
            )

    @rule(number=PICKS)
    def drop(self, number):
        if (state := self.pick(number)) in self.line_of(self.head):
            with refused("in-use"):
                self.repo.drop([state])
            return
        gone = {each for each in self.states if state in self.line_of(each)}
        assert self.repo.drop([state]).dropped == sorted(gone)
        self.forget(gone)

    @rule(now=st.booleans())
    def gc(self, now):
        wanted = {self.head, *self.labels.values(), *(self.states.keys() - self.saved)}
        needed = {state for each in wanted for state in self.line_of(each)}
        gone = set(self.repo.gc(now=now).states)
        assert gone <= (self.saved - needed if now else set())
        self.forget(gone)

    @rule(number=PICKS)
    def purge(self, number):
        """A state with a secret stands only until the secret has been purged."""
        base, secret = self.pick(number), f"secret {next(self.secrets)}."
        script = ["sh", "-c", 'printf "$0" > secret', secret]
        state = self.repo.attempt(script, "Leak", base=base).state
        assert self.repo.purge([self.project.root / "secret"]).states == [state]
        assert secret.encode() not in self.project.stored_bytes()
        with refused("purged"):
            self.repo.materialize(state, self.directory / "copy")
        self.repo.drop([state])

    @rule(lost=st.sampled_from(["nothing", "stamps", "index.sqlite"]), repair=st.booleans())
    def reopen(self, lost, repair):
        history = self.repo.history()
        (self.project.root / ".aip" / lost).unlink(missing_ok=True)
        self.repo = aip.Repository.open(self.project.root)
        if repair or lost == "index.sqlite":
            assert self.repo.repair().lost_objects == []
        assert self.repo.history() == history

    @invariant()
    def agrees(self):
        assert contents(self.project.root) == self.files
        status = self.repo.status()
        assert status.head == self.head
        assert {c.path for c in status.changes} == differences(self.states[self.head], self.files)
        assert self.repo.labels() == self.labels
        assert {e.id: next(iter(e.parents), None) for e in self.repo.history()} == self.parents
        assert {each.id for each in self.repo.evidence()} == self.evidence.keys()


TestModel = Model.TestCase
TestModel.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=30)
