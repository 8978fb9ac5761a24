"""`evaluate`: runs one command in a copy of a state, and saves the evidence."""

from msgspec.structs import replace

from aip.core.errors import AipError
from aip.core.judge import doubts, reasons
from aip.core.judge.verdicts import Verdict
from aip.core.model.ids import EvidenceId, StateId
from aip.core.run.command import Command, Evaluation
from aip.shell.places.place import Subject
from aip.shell.run.examination import doubted, place_for
from aip.shell.run.runner import RunContext, open_runner, open_stage, publish
from aip.shell.store import verdicts
from aip.shell.store.faults import translated_errors
from aip.shell.store.transaction import Transaction


def evaluate(context: RunContext, state: StateId, command: Command, *, remove: bool) -> Evaluation:
    parent = context.store.parent_of(state)
    subject = Subject(state=state, bases=[parent] if parent else [])
    with (
        open_stage(context, "evaluate", [command.argv]) as stage,
        open_runner(context, stage, subject, place_for(stage)) as runner,
    ):
        place = runner.place
        run = runner.run(replace(command, directory=stage.cwd), runner.environment)
        if changed := place.disturbed_by():
            run = doubted(run, doubts.disturbed(changed))
        evidence = run.evidence

        def set_verdict(txn: Transaction, identity: EvidenceId) -> None:
            if run.reason not in reasons.NEVER_ENDED:
                new = Verdict(evidence.result, "evaluated", identity)
                verdicts.put(context.store, txn, state, [command.argv], stage.cwd, new)

        try:
            with translated_errors():
                identity = publish(context.store, run, set_verdict)
        except AipError as error:
            raise place.kept(error, "the command ran, but no evidence was saved") from error
        if remove:
            place.discard()
    return Evaluation(
        id=identity,
        state=state,
        result=evidence.result,
        termination=evidence.termination,
        exit_code=evidence.exit_code,
        workspace=evidence.workspace,
        directory=place.directory,
        cause=evidence.cause or None,
        duration_ms=evidence.duration_ms,
        truncated=evidence.stdout.truncated or evidence.stderr.truncated,
        changed_paths=evidence.changed_paths,
        redirected=evidence.redirected,
        with_paths=evidence.with_paths,
        reused=evidence.reused,
        place=place.name,
        unread=evidence.unread,
        lacked=evidence.lacked,
    )
