"""A user edits, ignores and runs Git between AIP's commands, with default settings.

No byte that the user wrote is lost, and none that Git ignores is stored.
"""

import shutil
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import aip
import edits
from checkouts import git, new_checkout, shown
from projects import Project, contents

PATHS = st.sampled_from(["a", "key", "d", "d/a", "d/key", "d/e/a", "x.log"])
RULE_FILES = st.sampled_from([".gitignore", ".gitignore", "d/.gitignore", ".aipignore"])
RULES = st.lists(st.sampled_from(["key", "*.log", "d/", "/a", "e"]), max_size=2).map("\n".join)
PICKS = st.integers(0, 99)
GIT_COMMANDS = [
    "add -A",
    "add -f key",
    "commit -a --allow-empty -m Change",
    "stash -u",
    "stash --all",
    "stash pop",
    "clean -ffdx",
    "reset --hard",
    "switch -C other",
    "switch main",
    "rm -r --cached d",
]


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.root = new_checkout(self.directory / "project", {".gitignore": "key", "a": "first"})
        self.repo = Project(self.root, {"key": "hidden"}, bare_rules=False).repo
        self.serial = count()
        self.shown_once, self.stored, self.states = set(), set(), []
        self.snapshot(force=False)

    def teardown(self):
        try:
            assert self.repo.verify_objects().objects
        finally:
            shutil.rmtree(self.directory)

    def pick(self, number):
        return self.states[number % len(self.states)]

    @contextmanager
    def command(self, *refusals):
        before = contents(self.root)
        self.shown_once |= {
            before[path][1] for path in {*shown(self.root), ".aipignore"} & {*before}
        }
        try:
            yield
        except aip.AipError as error:
            assert error.code in refusals, error.message
            assert contents(self.root) == before
        for entry in self.repo.history():
            if entry.id not in self.states:
                self.states.append(entry.id)
                self.stored |= {self.repo.read(f.artifact) for f in self.repo.files(entry.id).files}
        after = contents(self.root)
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        assert not any(path.startswith(".git/") for path in changed)
        assert {before[path][1] for path in changed & before.keys()} <= self.stored
        assert self.stored <= self.shown_once

    @rule(paths=st.lists(PATHS, min_size=1, max_size=3))
    def write(self, paths):
        for path in paths:
            edits.make(self.root, "write", path, f"written once: {next(self.serial)}")

    @rule(path=PATHS | RULE_FILES)
    def delete(self, path):
        edits.make(self.root, "delete", path, None)

    @rule(path=RULE_FILES | st.just(".git/info/exclude"), rules=RULES)
    def ignore(self, path, rules):
        edits.make(self.root, "write", path, rules)

    @rule(command=st.sampled_from(GIT_COMMANDS))
    def run_git(self, command):
        git(self.root, *command.split(), check=False)

    @rule(force=st.booleans())
    def snapshot(self, force):
        with self.command(*[] if force else ["unignored"]):
            state = self.repo.snapshot("Change", record_unignored=force).state
            recorded = {each.path for each in self.repo.files(state).files}
            assert recorded - {".aipignore"} <= shown(self.root)

    @rule(number=PICKS)
    def restore(self, number):
        with self.command("conflict", "unignored"):
            self.repo.restore(self.pick(number))

    @rule(number=PICKS)
    def apply(self, number):
        with self.command("conflict", "unignored"):
            self.repo.apply(self.pick(number))

    @rule()
    def undo(self):
        with self.command("conflict", "not-found"):
            self.repo.undo()

    @rule(number=PICKS)
    def restore_and_undo(self, number):
        before = contents(self.root), self.repo.resolve()
        with self.command("conflict", "unignored"):
            if self.repo.restore(self.pick(number)).changes:
                self.repo.undo()
                assert (contents(self.root), self.repo.resolve()) == before

    @invariant()
    def keeps_every_state(self):
        assert {entry.id for entry in self.repo.history()} == set(self.states)


TestModel = Model.TestCase
TestModel.settings = settings(max_examples=settings().max_examples // 3, stateful_step_count=40)
