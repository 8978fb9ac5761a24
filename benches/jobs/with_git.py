"""Candidates from Git, and the way back. AIP's tree must be a Git checkout."""

import itertools
import time
from functools import partial

from measure import Sample, call
from rig import Bench, Result, Rivals

_IMPORT_SECONDS = 0.5


def _git(bench: Bench, *arguments: str) -> Sample:
    return bench.watch.run(bench.aip.root, ["git", *arguments])


def _new_branch(bench: Bench, name: str) -> str:
    _git(bench, "switch", "-qc", name)
    bench.edit(bench.aip, 10)
    _git(bench, "commit", "-qam", name)
    _git(bench, "switch", "-q", "-")
    return f"git:{name}"


def _settle(bench: Bench) -> None:
    time.sleep(1.1)
    _git(bench, "status")
    time.sleep(2.1)
    bench.aip.run("status")


def branches(bench: Bench) -> Result:
    cli, names = bench.aip, (f"bench-{number}" for number in itertools.count())
    if not (cli.root / ".git").exists():
        yield "The job `branches` needs a TREE, which it makes a Git checkout."
        return
    for key, value in {
        "user.name": "bench",
        "user.email": "bench@example.com",
        "gc.auto": "0",
    }.items():
        _git(bench, "config", key, value)
    _git(bench, "add", "-A")
    _git(bench, "commit", "-qm", "Edits", "--allow-empty")

    def imported(by_api: bool, is_first: bool) -> Sample:
        name = _new_branch(bench, next(names))
        if is_first:
            cli.reset()
            cli.snapshot()
        _settle(bench)
        return (
            call(partial(bench.reopen().resolve, name))
            if by_api
            else cli.run("state", "show", name)
        )

    def allowed() -> Sample:
        return Sample(cli.run("status").seconds + _IMPORT_SECONDS)

    for job, is_first in (("after one snapshot", True), ("after another", False)):
        rivals: Rivals = {own: partial(imported, own == "api", is_first) for own in ("aip", "api")}
        rivals["status + 0.5 s"] = allowed
        yield bench.heavy(f"import of a 10-file branch, {job}", rivals).aiming(
            **{"status + 0.5 s": 1}
        )

    def committed(tool: str) -> Sample:
        """Each run begins from another commit, of which AIP knows nothing."""
        cli.snapshot()
        bench.edit(cli, 10)
        cli.run("snapshot", "-m", "Fix")
        _settle(bench)
        if tool == "git":
            return _git(bench, "commit", "-qam", "Fix")
        by_api = partial(bench.api.commit, "HEAD", name := next(names))
        sample = call(by_api) if tool == "api" else cli.run("commit", "HEAD", "--branch", name)
        _git(bench, "commit", "-qam", "Fix")
        return sample

    rivals = {tool: partial(committed, tool) for tool in ("aip", "api", "git")}
    yield bench.heavy("`commit` of 10 files", rivals, runs=3 * bench.runs).aiming(git=2)
