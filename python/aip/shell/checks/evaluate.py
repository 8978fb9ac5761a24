"""`evaluate`: runs one command in a copy of a state, and saves the evidence."""

import os

from aip.core.errors import AipError
from aip.core.model.ids import StateId
from aip.core.run.command import Command, Evaluation
from aip.shell.run.runner import RunContext, open_runner, publish
from aip.shell.store.faults import translated_errors


def evaluate(context: RunContext, state: StateId, command: Command, *, remove: bool) -> Evaluation:
    with open_runner(context, state) as runner:
        run = runner.run(command, os.environ)
        evidence = run.evidence
        try:
            with translated_errors():
                identity = publish(context.store, run, as_verdict=True)
        except AipError as error:
            raise runner.copy.kept(error, "the command ran, but no evidence was saved") from error
        if remove:
            runner.copy.discard()
    return Evaluation(
        id=identity,
        state=state,
        result=evidence.result,
        termination=evidence.termination,
        exit_code=evidence.exit_code,
        workspace=evidence.workspace,
        directory=runner.copy.directory,
        cause=evidence.cause or None,
        duration_ms=evidence.duration_ms,
        truncated=evidence.stdout.truncated or evidence.stderr.truncated,
        changed_paths=evidence.changed_paths,
        redirected=evidence.redirected,
        with_paths=evidence.with_paths,
        reused=evidence.reused,
    )
