"""Writing states out, and running commands in the copies."""

import itertools
from collections.abc import Callable
from functools import partial

import aip
from measure import Sample, call
from rig import Bench, Result, Rivals
from tools import Tool

_REUSE = aip.CopyOptions(reuse=True)


def _write_out(bench: Bench, tool: Tool) -> Sample:
    arguments = {
        "aip": ["materialize", "HEAD", "--to"],
        "git": ["worktree", "add", "-q", "--detach"],
        "jj": ["workspace", "add"],
        "restic": ["restore", "latest", "--target"],
    }
    return tool.run(*arguments.get(tool.name, arguments["aip"]), bench.place())


def materialize(bench: Bench) -> Result:
    by_api = {"api": lambda: call(partial(bench.api.materialize, "HEAD", bench.place()))}
    rivals = bench.each(partial(_write_out, bench)) | by_api
    yield bench.heavy("materialize", rivals).aiming(git=0.7)
    bench.tidy()


def _siblings(bench: Bench) -> tuple[list[str], list[str]]:
    """Eight states and eight commits, each ten files from their base."""
    api, git = bench.api, bench.tools.get("git")
    base, states, commits = api.snapshot("Base").state, [], []
    for _ in range(8):
        bench.edit(bench.aip, 10)
        states.append(api.snapshot("Rival", base=base).state)
        api.restore(base)
        if git:
            bench.edit(git, 10)
            git.snapshot()
            commits.append(git.output("rev-parse", "HEAD").strip())
            git.run("reset", "-q", "--hard", "HEAD~1")
    return states, commits


def loop(bench: Bench) -> Result:
    states, commits = _siblings(bench)
    yield from _bring_back(bench, states, commits)
    yield from _run_in_copies(bench, states, commits)
    bench.tidy()


def _bring_back(bench: Bench, states: list[str], commits: list[str]) -> Result:
    api, cli, git = bench.api, bench.aip, bench.tools.get("git")
    state, commit = itertools.cycle(states), itertools.cycle(commits)

    def apply_and_undo(by_api: bool) -> Sample:
        if by_api:
            return call(lambda: (api.apply(next(state)), api.undo()))
        return bench.watch.run(cli.root, cli.argv("apply", next(state)), cli.argv("undo"))

    rivals: Rivals = {"aip": partial(apply_and_undo, False), "api": partial(apply_and_undo, True)}
    if git:
        rivals["git"] = lambda: bench.watch.run(
            git.root, git.argv("cherry-pick", "-n", next(commit)), git.argv("reset", "--hard")
        )
    yield bench.light("`apply` and `undo`", rivals)
    rivals = {
        "aip": lambda: cli.run("restore", next(state)),
        "api": lambda: call(partial(api.restore, next(state))),
    }
    if git:
        rivals["git"] = lambda: git.run("checkout", "-q", "--detach", next(commit))
    yield bench.light("`restore` of a sibling", rivals)


def _previous_siblings(bench: Bench, previous: Tool) -> Callable[[], Sample]:
    """Evaluates, in turn, eight siblings in the other build's own repository."""
    previous.run("snapshot", "-m", "Base", "--label", "base")
    labels = [f"rival-{number}" for number in range(8)]
    for label in labels:
        bench.edit(previous, 10)
        previous.run("snapshot", "-m", "Rival", "--label", label)
        previous.run("restore", "base")
    previous.run("compare", *labels, "--reuse", "-j", "2", "--", "true")
    label = itertools.cycle(labels)
    return lambda: previous.run("evaluate", next(label), "--reuse", "--", "true")


def _run_in_copies(bench: Bench, states: list[str], commits: list[str]) -> Result:
    api, cli, git = bench.api, bench.aip, bench.tools.get("git")
    state = itertools.cycle(states)
    rivals = bench.both("evaluate HEAD -- true", partial(api.evaluate, "HEAD", ["true"]))
    worktree = bench.each(partial(_write_out, bench), "git")
    yield bench.heavy("`evaluate -- true`", rivals | worktree)
    rivals = bench.both("try -m Try -- touch new", partial(api.attempt, ["touch", "new"], "Try"))
    yield bench.heavy("`try -- touch new`", rivals | worktree, runs=1)
    compare = f"compare {' '.join(states)} --reuse -j 2 -- true"
    cli.run(*compare.split())
    rivals = {
        "aip": lambda: cli.run("evaluate", next(state), "--reuse", "--", "true"),
        "api": lambda: call(partial(api.evaluate, next(state), ["true"], copy=_REUSE)),
    }
    if previous := bench.previous:
        rivals["previous"] = _previous_siblings(bench, previous)
    yield bench.heavy("`evaluate --reuse -- true`", rivals | worktree).aiming(git=0.15)
    verify = partial(api.verify, "HEAD", aip.VerifyOptions(run=("true",)), copy=_REUSE)
    yield bench.heavy("`verify --reuse`", bench.both("verify HEAD --reuse --run true", verify))
    rivals = bench.both(compare, partial(api.compare, ["true"], states=states, jobs=2, copy=_REUSE))
    if git:
        add = [git.argv("worktree", "add", "-q", "--detach", bench.place(), c) for c in commits]
        rivals["git"] = partial(bench.watch.run, git.root, *add)
    yield bench.heavy("`compare --reuse -j 2` of 8", rivals, runs=1).aiming(git=0.3)
