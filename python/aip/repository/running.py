"""The calls that run commands in copies of states. None of them is a sandbox.

`cancel` is any object with an `is_set()` method, such as a `threading.Event`. Setting it stops the
command's process group; the library installs no signal handlers of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aip.core import names
from aip.core.errors import AipError
from aip.repository.base import Path, strings
from aip.repository.recording import Recording

if TYPE_CHECKING:
    from aip.core.judge.comparison import Comparison
    from aip.core.judge.verdicts import Verification, VerifyOptions
    from aip.core.results.types import Cleaning, Snapshot
    from aip.core.run.command import CopyOptions, Evaluation
    from aip.core.run.probe import Probe
    from aip.core.workspace.restore_plan import VerifiedApplication
    from aip.shell.system.progress import Cancel


class Running(Recording):
    def evaluate(
        self,
        state: str,
        argv: Sequence[Path],
        *,
        kind: str = "test",
        timeout: float | str = "5m",
        output_limit: int = 1 << 20,
        remove: bool = False,
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Evaluation:
        """Runs a program in a fresh copy of a state, and saves the evidence. A failing program
        is a result, not an error. The copy is kept unless `remove`."""
        from aip.core.run.command import typed_command
        from aip.shell.checks.evaluate import evaluate

        command, options = (
            typed_command(strings(argv, "argv"), timeout, output_limit, kind),
            self._options(copy),
        )
        with self._store() as store:
            return evaluate(
                store, self._workspace, store.resolve(state), command, options, remove, cancel
            )

    def attempt(
        self,
        argv: Sequence[Path],
        title: str | None = None,
        *,
        base: str = "HEAD",
        intent: str | None = None,
        label: str | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Snapshot:
        """`aip try`: runs a program in a copy of `base`, and records what it leaves as a child.

        The workspace and HEAD are untouched. The program inherits the standard streams, unless
        `stdin` or `stdout` names a descriptor. If it fails, the error names the copy, now kept.
        """
        from aip.core.run.command import checked_argv
        from aip.shell.checks.evaluate import attempt
        from aip.shell.workspace import recording

        words, options = checked_argv(strings(argv, "argv")), self._options(copy)
        if label is not None:
            names.check_label(label)
        if options.reuse:
            raise AipError("invalid-argument", "an attempt needs a copy of its own")
        with self._store() as store:
            purpose, parent = recording.choose_intent(store, intent, title), store.resolve(base)
            return attempt(
                store,
                self._workspace,
                parent,
                words,
                purpose,
                label,
                options,
                (stdin, stdout),
                cancel,
            )

    def compare(
        self,
        argv: Sequence[Path],
        *,
        intent: str | None = None,
        states: Sequence[str] = (),
        jobs: int = 1,
        repeat: int = 1,
        tests_from: str | None = None,
        protect: Sequence[str] = (),
        junit: str | None = None,
        kind: str = "test",
        timeout: float | str = "5m",
        output_limit: int = 1 << 20,
        cluster: str | None = None,
        via: str | None = None,
        allow: Sequence[str] = (),
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Comparison:
        """Evaluates an intent's candidates, or the given `states`, and their common base.

        Paths that match `protect` are taken from the state `tests_from`. `junit` is where a runner
        other than pytest writes its report. With `cluster`, the address of a Dask scheduler, the
        runs happen there; states travel `via` a remote, with `allow` as in `push`.
        """
        from aip.core.run.command import typed_command
        from aip.shell.checks import compare
        from aip.shell.workspace.workspace import read_settings

        states, protect = strings(states, "states"), strings(protect, "protect")
        if (tests_from is None) != (not protect):
            raise AipError("usage", "--tests-from and --protect go together")
        if (cluster is None) != (via is None):
            raise AipError("usage", "--cluster and --via go together")
        if jobs < 1 or repeat < 1:
            raise AipError("invalid-argument", "the numbers of jobs and repeats must be positive")
        command, options = (
            typed_command(strings(argv, "argv"), timeout, output_limit, kind),
            self._options(copy),
        )
        with self._store() as store:
            reports = read_settings(self.root).config.verify.junit
            job = compare.Job(command, options, junit, reports)
            candidates = compare.choose_candidates(store, intent, states)
            if cluster and via:
                from aip.shell.checks.cluster import cluster_executor

                execute = cluster_executor(
                    store, job, cluster, via, strings(allow, "allow"), cancel
                )
            else:
                execute = compare.local_executor(store, self._workspace, job, jobs, cancel)
            tests = None if tests_from is None else store.resolve(tests_from)
            return compare.compare(store, candidates, execute, repeat, tests, protect, cancel)

    def verify(
        self,
        state: str,
        options: VerifyOptions | None = None,
        *,
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Verification:
        """Runs the repository's own checks on a state's baseline, and then on the state."""
        from aip.core.judge.verdicts import VerifyOptions
        from aip.shell.checks.verify import verify

        asked = options or VerifyOptions()
        strings(asked.run, "run")
        with self._store() as store:
            return verify(
                store, self._workspace, store.resolve(state), asked, self._options(copy), cancel
            )

    def apply_verified(
        self,
        state: str,
        options: VerifyOptions | None = None,
        *,
        dry_run: bool = False,
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> VerifiedApplication:
        """Verifies the workspace plus a state's change, and applies the change only on a pass."""
        from aip.shell.workspace.restore import apply_verified

        def verify(derived: str) -> Verification:
            return self.verify(derived, options, copy=copy, cancel=cancel)

        with self._store() as store:
            return apply_verified(store, self._workspace, store.resolve(state), dry_run, verify)

    def probe(
        self,
        state: str,
        policy: object,
        request: object,
        *,
        copy: CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Probe:
        """Runs a request that a policy admits. Both are JSON, as bytes or as decoded values."""
        from aip.core.run import probe
        from aip.shell.checks.probe import run_probe

        rules, asked = probe.parse_policy(policy), probe.parse_request(request)
        with self._store() as store:
            identity = store.resolve(state)
            return run_probe(
                store, self._workspace, identity, rules, asked, self._options(copy), cancel
            )

    def clean(
        self, *, older_than: float | str = 0, dry_run: bool = False, unsaved: bool = False
    ) -> Cleaning:
        """Removes this repository's finished copies. One that may hold someone's only edits is
        skipped, unless `unsaved`."""
        from aip.core import durations
        from aip.shell.places.homes import clean

        with self._listening():
            return clean(self.root, durations.seconds(older_than), dry_run, unsaved)

    def _options(self, copy: CopyOptions | None) -> CopyOptions:
        from msgspec.structs import replace

        from aip.core.run.command import CopyOptions

        options = copy or CopyOptions()
        return replace(
            options,
            with_paths=tuple(map(self._relative, strings(options.with_paths, "with_paths"))),
        )
