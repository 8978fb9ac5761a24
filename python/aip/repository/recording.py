"""The calls that record states and change the workspace."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from aip.core import names
from aip.repository.base import Path, strings
from aip.repository.reading import Reading

if TYPE_CHECKING:
    from aip.core.model.objects import Decision, Intent, ReportedEvidence, Result
    from aip.core.results.types import (
        DecisionInfo,
        EvidenceInfo,
        IntentInfo,
        Materialization,
        Snapshot,
        Status,
        WatchStatus,
    )
    from aip.core.rules.gitignore import RulesImport
    from aip.core.workspace.restore_plan import Restoration


class Recording(Reading):
    def status(self, *, rehash: bool = False) -> Status:
        """How the workspace differs from HEAD. `rehash` reads every file, whatever its stamp."""
        from aip.shell.workspace import recording

        with self._store() as store:
            return recording.status(store, self._workspace, rehash)

    def snapshot(
        self,
        title: str | None = None,
        *,
        intent: str | None = None,
        base: str | None = None,
        label: str | None = None,
        rehash: bool = False,
    ) -> Snapshot:
        """Records the workspace as a child of `base` (by default HEAD), and moves HEAD to it.

        Give the `title` of a new intent, or an existing `intent`. `rehash` reads every file, and
        stores again any whose stored copy is damaged.
        """
        from aip.shell.workspace import recording

        if label is not None:
            names.check_label(label)
        with self._store() as store:
            purpose = recording.choose_intent(store, intent, title)
            parent = None if base is None else store.resolve(base)
            return recording.snapshot(store, self._workspace, purpose, parent, label, rehash=rehash)

    def materialize(self, state: str, destination: Path) -> Materialization:
        """Rebuilds a state in a new directory outside the repository. A relative `destination`
        counts from the process's working directory."""
        from aip.shell.workspace.materialize import materialize

        with self._store() as store:
            return materialize(store, store.resolve(state), os.fspath(destination))

    def create_intent(
        self, title: str, *, rationale: str = "", constraints: Sequence[str] = ()
    ) -> IntentInfo:
        """Equal text is the same intent."""
        from aip.shell.workspace import recording

        return self.intent(
            self.put(recording.new_intent(title, rationale, strings(constraints, "constraints")))
        )

    def put(self, value: Intent | ReportedEvidence | Decision) -> str:
        """Stores an object whose references are whole IDs of stored objects, and returns its ID."""
        from aip.shell.store import publishing

        with self._store() as store:
            return publishing.put(store, value)

    def add_evidence(
        self,
        command: str,
        result: Result,
        *,
        state: str = "HEAD",
        kind: str = "test",
        reporter: str = "unspecified",
        notes: str = "",
        redact: bool = True,
    ) -> EvidenceInfo:
        """Records a claim about a command. Nothing is run, and the state gains no verdict."""
        from aip.core.secrets.redaction import Redactor
        from aip.shell.store import publishing

        if redact:
            command, notes = map(Redactor(os.environ).text, (command, notes))
        with self._store() as store:
            identity, directory = store.resolve(state), self._relative(".")
            return publishing.report(
                store, identity, command, result, kind, reporter, notes, directory
            )

    def choose(
        self, state: str, reason: str, *, rivals: Sequence[str] | None = None
    ) -> DecisionInfo:
        """Records a decision for a state, over its rivals, with the evidence about them all."""
        from aip.shell.store import publishing

        with self._store() as store:
            others = (
                None
                if rivals is None
                else [store.resolve(rival) for rival in strings(rivals, "rivals")]
            )
            return publishing.choose(store, store.resolve(state), reason, others)

    def restore(self, state: str, *, dry_run: bool = False) -> Restoration:
        """Makes the observed paths equal a state and moves HEAD. Unsaved work is saved first."""
        from aip.shell.workspace.restore import change_workspace

        with self._store() as store:
            return change_workspace(
                store, self._workspace, "restore", store.resolve(state), dry_run
            )

    def apply(self, state: str, *, dry_run: bool = False) -> Restoration:
        """Writes a state's change from its parent and leaves HEAD. A conflict writes nothing."""
        from aip.shell.workspace.restore import change_workspace

        with self._store() as store:
            return change_workspace(store, self._workspace, "apply", store.resolve(state), dry_run)

    def undo(self, *, dry_run: bool = False) -> Restoration:
        """Returns the workspace and HEAD to before the last restore, apply or undo that wrote."""
        from aip.shell.workspace.restore import change_workspace

        with self._store() as store:
            return change_workspace(store, self._workspace, "undo", None, dry_run)

    def import_rules(self) -> RulesImport:
        """Translates Git's ignore rules again, keeping the user's own lines."""
        from aip.shell.git import git_rules

        with self._store():
            return git_rules.import_rules(self.root)

    def start_watching(self) -> WatchStatus:
        """Starts a process that tells scans where to look, and scans once to show it the tree."""
        from aip.shell.workspace.watch import control

        with self._store():
            control.start(self._layout)
        for _ in range(2):
            self.status()
        return self.watch_status()

    def stop_watching(self) -> WatchStatus:
        """Stops the watcher, if one runs."""
        from aip.shell.workspace.watch import control

        with self._listening():
            return control.stop(self._layout)

    def watch_status(self) -> WatchStatus:
        """Whether a watcher runs, and whether it is of use."""
        from aip.shell.workspace.watch import control

        return control.status(self._layout)
