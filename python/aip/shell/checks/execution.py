"""Runs a comparison's trials on this machine, several at a time."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from queue import SimpleQueue

from msgspec.structs import replace

from aip.core.errors import AipError
from aip.core.judge.case import Trial
from aip.core.run import placement
from aip.shell.checks.trials import CANCELLED, Executor, Job, Outcome, run_job
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import RunContext, publish
from aip.shell.store.store import Store, open_store
from aip.shell.system.progress import Cancel, phase

_CROWDED = Trial(reason="did_not_run", cause="it met a busy port")


def saved(store: Store, outcome: Outcome) -> Trial:
    return outcome.trial([publish(store, run) for run in outcome.runs])


class _SharedCancel:
    """Set by the caller, or by any run that fails."""

    def __init__(self, outer: Cancel | None) -> None:
        self.own, self._outer = threading.Event(), outer

    def is_set(self) -> bool:
        return self.own.is_set() or bool(self._outer and self._outer.is_set())


class _Turn:
    """A run's hold on one of the `numbers`, which it gets only `after` the run before it."""

    def __init__(self, numbers: SimpleQueue[int], after: _Turn | None) -> None:
        self._numbers, self._after, self._number = numbers, after, 0
        self._is_taken = threading.Event()

    def take(self) -> int:
        if not self._is_taken.is_set():
            if self._after:
                self._after._is_taken.wait()
            self._number = self._numbers.get()
            self._is_taken.set()
        return self._number

    def end(self) -> None:
        self._numbers.put(self.take())


def local_executor(context: RunContext, stage: Stage, job: Job, jobs: int) -> Executor:
    def one(subject: Subject, turn: _Turn, stop: _SharedCancel, alone: bool) -> Trial:
        """Unless it ran `alone`, one that met a busy port is not saved."""

        def take_turn() -> int:
            number = turn.take()
            if stop.is_set():
                raise AipError("interrupted", "cancelled while waiting")
            return number

        with ExitStack() as running:
            running.callback(turn.end)
            try:
                with open_store(context.store.layout) as own:
                    if stop.is_set():
                        return CANCELLED
                    own.forest.share(context.store.forest)
                    private = replace(context, store=own, cancel=stop, turn=take_turn)
                    outcome = run_job(private, stage, subject, job)
                    running.close()
                    outputs = (run.output for run in outcome.runs)
                    is_crowded = not alone and any(map(placement.met_busy_port, outputs))
                    return _CROWDED if is_crowded else saved(own, outcome)
            except AipError as error:
                if error.code == "interrupted":
                    return CANCELLED
                stop.own.set()
                raise

    def in_parallel(subjects: Sequence[Subject], width: int) -> list[Trial]:
        numbers, stop = SimpleQueue[int](), _SharedCancel(context.cancel)
        for number in range(width):
            numbers.put(number + 1)
        turns: list[_Turn] = []
        for _ in subjects:
            turns.append(_Turn(numbers, turns[-1] if turns else None))
        # With one thread more, the last run's evidence is synced and the next prepared meanwhile.
        with (
            context.store.presence.away(),
            ThreadPoolExecutor(width + 1) as pool,
            phase("evaluating", len(subjects)) as tick,
        ):
            futures = [
                pool.submit(one, subject, turn, stop, width == 1)
                for subject, turn in zip(subjects, turns, strict=True)
            ]
            try:
                while unfinished := wait(futures, 0.05).not_done:
                    tick(len(futures) - len(unfinished))
            except BaseException:
                stop.own.set()
                raise
            return [future.result() for future in futures]

    def execute(subjects: Sequence[Subject]) -> list[Trial]:
        first = in_parallel(subjects, min(jobs, len(subjects)))
        crowded = [
            subject for subject, trial in zip(subjects, first, strict=True) if trial is _CROWDED
        ]
        repeated = iter(in_parallel(crowded, 1) if crowded else ())
        return [next(repeated) if trial is _CROWDED else trial for trial in first]

    return execute
