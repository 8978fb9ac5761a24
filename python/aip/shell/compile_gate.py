"""Compiles a state's changed Python files with the `python3` that its commands would find."""

import os
from collections.abc import Sequence

import msgspec

from aip.core import limits
from aip.core.runs import Command
from aip.core.trees import EMPTY_ID
from aip.shell import process
from aip.shell.runner import Run, Runner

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
print(json.dumps(found))
sys.exit(bool(found))
"""
_SECONDS = 600


def check(runner: Runner, baseline: str | None) -> tuple[Run | None, dict[str, str]]:
    """The gate's run, if there was one, and the files that the state broke, with their errors."""
    store = runner.store
    deltas = store.forest.diff(
        store.tree_of(baseline) if baseline else EMPTY_ID, runner.record.tree
    )
    changed = [
        (path, before.id if before and before.kind != "link" else None)
        for path, before, after in deltas
        if path.endswith(".py")
        and after
        and after.kind != "link"
        and not (before and before.id == after.id)
    ]
    if not changed or not process.find_program("python3", os.environ.get("PATH"), runner.home.work):
        return None, {}
    with runner.scratch() as scratch:
        for artifact in {artifact for _, artifact in changed if artifact}:
            with open(f"{scratch}/{artifact}", "wb") as file:
                store.stream(artifact, file.write)
        run = runner.run(
            _command([(path, old and f"{scratch}/{old}") for path, old in changed]), os.environ
        )
    try:
        printed = run.artifacts[0].strip().rpartition(b"\n")[2]
        return run, msgspec.json.decode(printed, type=dict[str, str])
    except msgspec.DecodeError:
        return run, {}


def _command(files: Sequence[tuple[str, str | None]]) -> Command:
    return Command(
        ("python3", "-I", "-S", "-X", "utf8", "-W", "ignore", "-c", _PROGRAM),
        timeout=_SECONDS,
        output_limit=limits.OUTPUT_BYTES,
        profile="verify",
        source="compile_gate",
        kind="compile",
        stdin=msgspec.json.encode(files),
    )
