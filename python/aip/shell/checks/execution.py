"""Runs a comparison's trials on this machine, several at a time."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

from msgspec.structs import replace

from aip.core.errors import AipError
from aip.core.judge.case import Trial
from aip.core.run import placement
from aip.shell.checks.trials import CANCELLED, Executor, Job, run_job
from aip.shell.places.place import Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import RunContext, publish
from aip.shell.store.store import open_store
from aip.shell.system.progress import Cancel, phase

_CROWDED = Trial(reason="did_not_run", cause="it met a busy port")


def run_trial(
    context: RunContext, stage: Stage, subject: Subject, job: Job, *, alone: bool = True
) -> Trial:
    """Unless it ran `alone`, one that met a busy port is not saved."""
    outcome = run_job(context, stage, subject, job)
    if not alone and any(placement.met_busy_port(run.output) for run in outcome.runs):
        return _CROWDED
    return outcome.trial([publish(context.store, run) for run in outcome.runs])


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

    def one(subject: Subject, alone: bool) -> Trial:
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

    def in_parallel(subjects: Sequence[Subject], width: int) -> list[Trial]:
        with ThreadPoolExecutor(width) as pool, phase("evaluating", len(subjects)) as tick:
            futures = [pool.submit(one, subject, width == 1) for subject in subjects]
            try:
                while unfinished := wait(futures, 0.05).not_done:
                    tick(len(futures) - len(unfinished))
            except BaseException:
                stop.own.set()
                raise
            return [future.result() for future in futures]

    def execute(subjects: Sequence[Subject]) -> list[Trial]:
        first = in_parallel(subjects, jobs)
        crowded = [
            subject for subject, trial in zip(subjects, first, strict=True) if trial is _CROWDED
        ]
        repeated = iter(in_parallel(crowded, 1) if crowded else ())
        return [next(repeated) if trial is _CROWDED else trial for trial in first]

    return execute
