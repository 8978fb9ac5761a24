"""Compiles a state's changed Python files with the Pythons that its commands may use."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from aip.core import limits
from aip.core.judge.reasons import STOPPED, Reason
from aip.core.judge.test_paths import may_be_sample
from aip.core.model.ids import EvidenceId, StateId
from aip.core.run.command import Command
from aip.core.run.redirect import is_interpreter, named_programs
from aip.shell.places.place import Place
from aip.shell.places.redirection.search_paths import read_text
from aip.shell.places.stage import Stage
from aip.shell.run.runner import Run, Runner, publish
from aip.shell.run.warden import find_program
from aip.shell.system import files

# Runs on whichever Python the project uses, isolated so that no file of the copy is imported.
_PROGRAM = """\
import json, sys
def error(path):
    try:
        compile(open(path, "rb").read(), path, "exec", dont_inherit=True)
    except Exception as cause:
        return "%s: %s" % (type(cause).__name__, cause)
found = dict((path, error(path)) for path, old in json.load(sys.stdin) if not (old and error(old)))
found = dict(sorted(item for item in found.items() if item[1])[:1000])
with open(sys.argv[1], "w") as answer:
    json.dump(found, answer)
for item in found.items():
    print(ascii("%s: %s" % item)[1:-1])
sys.exit(bool(found))
"""
_SECONDS = 600
_NOT_FOUND = 127
"""How a shim, such as pyenv's, says that there is no Python behind it."""


class GateFailure(NamedTuple):
    """Why the gate stopped a phase. `errors` are by path."""

    reason: Reason
    errors: dict[str, str]
    evidence: EvidenceId


def check(runner: Runner[Place], baseline: StateId | None) -> GateFailure | None:
    """One Python that accepts the files is enough: another may be too old for them."""
    copy, store = runner.place, runner.place.store
    deltas = store.forest.deltas(store.tree_of(baseline), copy.record.tree)
    changed = [
        (path, before.id if before and before.kind != "link" else None)
        for path, before, after in deltas
        if path.endswith(".py")
        and not may_be_sample(path)
        and after
        and after.kind != "link"
        and not (before and before.id == after.id)
    ]
    if not changed or not find_program("python3", os.environ.get("PATH"), copy.root):
        return None
    with copy.scratch() as scratch:
        for artifact in {artifact for _, artifact in changed if artifact}:
            with open(f"{scratch}/{artifact}", "wb") as file:
                store.stream(artifact, file.write)
        listed = [(path, old and f"{scratch}/{old}") for path, old in changed]

        def compiled(python: str) -> tuple[Run, bytes | None]:
            run = runner.run(_command(python, listed, f"{scratch}/answer"), os.environ)
            return run, files.read_regular(f"{scratch}/answer", limits.REPORT_BYTES, "io")

        run, answer = compiled("python3")
        evidence = run.evidence
        if answer == b"{}" or (not answer and evidence.exit_code == _NOT_FOUND):
            return None
        if any(compiled(python)[1] == b"{}" for python in _other_pythons(copy.stage)):
            return None
    errors: dict[str, str] = {}
    with suppress(msgspec.DecodeError):
        errors = msgspec.json.decode(answer or b"", type=dict[str, str])
    stopped = STOPPED.get(evidence.termination, "command_not_executable")
    reason = "changed_file_does_not_compile" if errors else stopped
    return GateFailure(reason=reason, errors=errors, evidence=publish(store, run))


def _other_pythons(stage: Stage) -> list[str]:
    """Those that the commands name, or that their programs are scripts of, and the project's."""
    start, search = os.path.join(stage.source.root, stage.cwd), os.environ.get("PATH")
    programs = [path for word in stage.words if (path := find_program(word, search, start))]
    found = [*programs, *(p for each in programs for p in named_programs(read_text(each, 512)))]
    found += [f"{virtualenv}/bin/python" for virtualenv in stage.belongings.virtualenvs]
    return [path for path in dict.fromkeys(found) if is_interpreter(os.path.basename(path))]


def _command(python: str, listed: Sequence[tuple[str, str | None]], answer: str) -> Command:
    return Command(
        argv=(python, "-I", "-S", "-X", "utf8", "-W", "ignore", "-c", _PROGRAM, answer),
        timeout=_SECONDS,
        profile="verify",
        source="compile_gate",
        kind="compile",
        stdin=msgspec.json.encode(listed),
    )
