"""Runs a check's commands on one state, again if need be, until the result is the state's own."""

import time
from collections.abc import Callable, Sequence
from itertools import count, tee

from msgspec import Struct
from msgspec.structs import replace

from aip.core.judge import doubts
from aip.core.judge.reasons import Doubt
from aip.core.run import placement
from aip.shell.places.place import Place, Subject
from aip.shell.places.stage import Stage
from aip.shell.run.runner import Run, RunContext, Runner, open_runner

_MOST_TRIES = 4
_QUIET_SECONDS, _PATIENCE_SECONDS = 0.2, 10


class Examined[T](Struct, frozen=True, kw_only=True):
    """`value` is what the script gave. `runs` are its runs, not yet published, with any doubt
    written into their evidence."""

    value: T
    runs: Sequence[Run]


class _Outcome[T](Struct, frozen=True, kw_only=True):
    """`seen` is None if the commands did not all run to their end. They read the `unbuilt` source,
    but built nothing, although old binaries were in sight. They used the `stale` files, and did
    not make those hidden ones that are `missed`."""

    value: T
    runs: Sequence[Run]
    seen: doubts.Observed | None = None
    doubt: Doubt | None = None
    may_be_stale: bool = False
    unbuilt: Sequence[str] = ()
    stale: Sequence[str] = ()
    missed: Sequence[str] = ()


class Script[T](Struct, frozen=True, kw_only=True):
    """`run` starts the commands. If its value is `excusable`, a failure may yet count as a pass,
    and is doubted like one."""

    run: Callable[[Runner[Place]], T]
    excusable: Callable[[T], bool]
    allow_unread: bool


def examine[T](
    context: RunContext, stage: Stage, subject: Subject, script: Script[T]
) -> Examined[T]:
    outcome = _undisturbed(context, stage, subject, script, place_for(stage))
    if stage.uses_views and outcome.seen and placement.met_overlay_limit(outcome.seen.output):
        outcome = _undisturbed(context, stage, subject, script, place_for(stage, may_view=False))
    if outcome.stale:
        outcome = _without_stale(context, stage, subject, script, outcome)
    if (warm := outcome.seen) and (outcome.may_be_stale or outcome.unbuilt):
        without = replace(subject, without_output=True)
        cold = _undisturbed(context, stage, without, script, place_for(stage))
        is_lost_cold = warm.passed and cold.seen and not (cold.seen.passed or outcome.may_be_stale)
        if outcome.unbuilt and (cold.doubt or is_lost_cold):
            outcome = replace(outcome, doubt=doubts.unbuilt(outcome.unbuilt))
        elif not cold.doubt:
            outcome = cold
        elif not outcome.doubt:
            outcome = replace(outcome, doubt=doubts.unconfirmed(warm))
    doubt = outcome.doubt
    runs = [doubted(run, doubt) for run in outcome.runs] if doubt else outcome.runs
    return Examined(value=outcome.value, runs=runs)


def _without_stale[T](
    context: RunContext, stage: Stage, subject: Subject, script: Script[T], first: _Outcome[T]
) -> _Outcome[T]:
    """Runs again with those files hidden. That counts if it makes them, or passes without them. A
    build that goes by its own records, as `tsc` does, makes them only if all output is hidden."""
    outcome = first
    for _ in range(_MOST_TRIES):
        subject = replace(subject, stale=[*subject.stale, *outcome.stale])
        outcome = _undisturbed(context, stage, subject, script, place_for(stage))
        has_passed = outcome.seen and outcome.seen.passed and not outcome.doubt
        if outcome.missed and not (has_passed or context.cancelled):
            without = replace(subject, without_output=True)
            cold = _undisturbed(context, stage, without, script, place_for(stage))
            if not cold.missed:
                return cold
            break
        if not outcome.stale:
            return outcome
    doubt = doubts.not_rebuilt(outcome.missed or outcome.stale)
    return _Outcome(value=first.value, runs=first.runs, doubt=doubt)


def _undisturbed[T](
    context: RunContext,
    stage: Stage,
    subject: Subject,
    script: Script[T],
    kind: type[Place],
) -> _Outcome[T]:
    """Each new view is cut off from the paths that disturbed the last."""
    for tries in count(1):
        with open_runner(context, stage, subject, kind) as runner:
            began = time.time_ns()
            value, place, runs = script.run(runner), runner.place, runner.runs
            if not runs or any(run.reason not in (None, "command_failed") for run in runs):
                return _Outcome(value=value, runs=runs, missed=_missed(place, began))
            if not (changed := place.disturbed_by()):
                return _assessed(script, value, runs, place, began)
        if tries == _MOST_TRIES:
            break
        if tries > 1:
            stage.freeze_around(changed)
        _wait_for_quiet(context, stage)
    return _Outcome(value=value, runs=runs, doubt=doubts.disturbed(changed))


def _assessed[T](
    script: Script[T], value: T, runs: Sequence[Run], place: Place, began: int
) -> _Outcome[T]:
    seen = _observed(place, [] if script.excusable(value) else [run for run in runs if run.reason])
    suspects = doubts.stale_suspects(seen, build_tracks_inputs=place.build_tracks_inputs)
    doubt = doubts.doubt_about(seen, allow_unread=script.allow_unread)
    source = doubts.to_be_built(seen)
    # Source that does not compile leaves no binary either.
    untested = (run for run in runs if run.reason and not run.evidence.attachments)
    is_settled = bool(doubt or script.allow_unread) or any(
        doubts.blames_any(source, run.output) for run in untested
    )
    written, written_again = tee(place.old.written_since(began))
    is_unbuilt = source and not is_settled and place.old.has_the_only_binaries(written)
    return _Outcome(
        value=value,
        runs=runs,
        seen=seen,
        doubt=doubt,
        unbuilt=source if is_unbuilt else (),
        stale=() if is_settled else place.old.stale_files(written_again),
        missed=_missed(place, began),
        may_be_stale=place.old.has(suspects),
    )


def _missed(place: Place, began: int) -> list[str]:
    return [file for file in place.subject.stale if not place.old.is_rebuilt(file, began)]


def place_for(stage: Stage, *, may_view: bool = True) -> type[Place]:
    if stage.uses_views and may_view:
        from aip.shell.places.view import View

        return View
    from aip.shell.places.state_copy import StateCopy

    return StateCopy


def _observed(place: Place, failed: Sequence[Run]) -> doubts.Observed:
    return doubts.Observed(
        passed=not failed,
        watched=place.watched,
        own=place.own,
        unread=place.reads.unread,
        passed_over=sorted(place.reads.passed_over),
        shows_output=place.shows_output,
        lacking=place.lacked if failed else (),
        deleted=place.deleted_source,
        changed=sorted({path for path, _, _ in place.deltas}),
        defaults=place.changed_defaults,
        output="\n".join(run.output for run in failed),
    )


def doubted(run: Run, doubt: Doubt) -> Run:
    evidence = replace(run.evidence, result="unknown", cause=doubt.cause)
    return replace(run, doubt=doubt.reason, evidence=evidence)


def _wait_for_quiet(context: RunContext, stage: Stage) -> None:
    """Until no further path changes. Those that have so far will be cut off."""
    deadline, seen = time.monotonic() + _PATIENCE_SECONDS, set(stage.disturbances.since(0))
    while time.monotonic() < deadline and not context.cancelled:
        mark = stage.disturbances.mark()
        time.sleep(_QUIET_SECONDS)
        if seen.issuperset(changed := stage.disturbances.since(mark)):
            return
        seen.update(changed)
