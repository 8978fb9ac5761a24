"""Writing states out, and running commands in the copies."""

import itertools
import os
import shlex
import time
from collections.abc import Callable
from functools import partial

import aip
from measure import Sample, call
from rig import Bench, Result, Rivals, remove_contents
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
    yield from _compare(bench, states, commits)
    yield from _run_in_copies(bench, states)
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
    previous.run("evaluate", "base", "--reuse", "--", "true")
    label = itertools.cycle(labels)
    return lambda: previous.run("evaluate", next(label), "--reuse", "--", "true")


def _jj_run(bench: Bench, jj: Tool, command: list[str]) -> Callable[[], Sample]:
    """Runs a base and eight siblings in the working copy that `jj run` keeps, once that is warm."""

    def committed() -> str:
        jj.snapshot()
        return jj.output("log", "--no-graph", "-r", "@-", "-T", "commit_id")

    revisions = [base := committed()]
    for _ in range(8):
        bench.edit(jj, 10)
        revisions.append(committed())
        jj.run("new", base)
    run = partial(jj.run, "run", "--ignore-changes", "-r", "|".join(revisions), "--", *command)
    run()
    return run


def _compare(bench: Bench, states: list[str], commits: list[str]) -> Result:
    """Against the quickest thing that Git offers: one worktree, checked out and cleaned in turn."""
    api, cli, git = bench.api, bench.aip, bench.tools.get("git")
    # The command reads the edits, as one that gives a verdict must.
    edited = {change.path for state in states for change in api.diff(state).changes}
    command, loop = ["head", "-c1", *sorted(edited)], {}
    if git:
        git.run("worktree", "add", "-q", "--detach", worktree := bench.place())
        steps = [
            step
            for commit in [f"{commits[0]}~1", *commits]
            for step in (git.argv("checkout", "-q", commit), git.argv("clean", "-qfdx"), command)
        ]
        loop = {"git": partial(bench.watch.run, worktree, *steps)}
        time.sleep(1.1)
        loop["git"]()
    if (jj := bench.tools.get("jj")) and "--ignore-changes" in jj.output("run", "--help"):
        loop["jj"] = _jj_run(bench, jj, command)
    elif jj:
        yield "This jj is too old for `jj run`, and so is no rival to `compare`."
    arguments = cli.argv("compare", *states, "--", *command)
    by_api = partial(call, partial(api.compare, command, states=states))
    rivals: Rivals = {"aip": partial(bench.watch.run, cli.root, arguments), "api": by_api}
    yield bench.light("`compare` of 8", rivals | loop).aiming(git=0.25)
    page = bench.scratch / "report.html"
    with_report = cli.argv("compare", *states, "--report", page, "--", *command)
    reporting: Rivals = {
        "aip": partial(bench.watch.run, cli.root, with_report),
        "api": partial(call, partial(api.compare, command, states=states, report=page)),
        "no report": rivals["aip"],
    }
    yield bench.heavy("`compare` of 8, with `--report`", reporting)
    again = sum(bool(row.rerun) for row in api.compare(command, states=states).candidates)
    yield f"Candidates that edit a test, and so get a second run: {again} of 8."
    without_views = partial(bench.watch.run, cli.root, ["env", "AIP_NAMESPACES=0", *arguments])
    first = without_views().seconds
    yield bench.light("`compare` of 8, without views", {"aip": without_views} | loop).aiming(git=1)
    yield f"Without views, the first `compare` took {first:.1f} s."
    if jj:
        remove_contents(jj.root / jj.store / "run")


def build(bench: Bench) -> Result:
    """For Linux, before any job has edited it. Each run builds another one-file edit."""
    cli, make = bench.aip, ["make", "-s", f"-j{os.cpu_count()}"]
    bench.watch.run(cli.root, ["make", "-s", "tinyconfig"], make)
    base, source = bench.api.snapshot("Base").state, cli.root / "kernel/sys.c"
    edits = (f"{source.read_text()}\nint aip_edit = {number};\n" for number in itertools.count())

    def in_a_view() -> Sample:
        script = ["sh", "-c", 'cat > kernel/sys.c < "$0"', bench.scratch / "edit"]
        (bench.scratch / "edit").write_text(next(edits))
        state = bench.api.attempt(script, "Edit", base=base).state
        return cli.run("verify", state, "--no-baseline", "--run", shlex.join(make))

    def in_place() -> Sample:
        before = source.read_text()
        source.write_text(next(edits))
        sample = bench.watch.run(cli.root, make)
        source.write_text(before)
        bench.watch.run(cli.root, make)
        return sample

    rivals: Rivals = {"aip": in_a_view, "in place": in_place}
    yield bench.heavy("first build of a one-file candidate", rivals).aiming(**{"in place": 1.25})


def _run_in_copies(bench: Bench, states: list[str]) -> Result:
    api, cli = bench.api, bench.aip
    state = itertools.cycle(states)
    rivals = bench.both("evaluate HEAD -- true", partial(api.evaluate, "HEAD", ["true"]))
    worktree = bench.each(partial(_write_out, bench), "git")
    yield bench.heavy("`evaluate -- true`", rivals | worktree)
    rivals = bench.both("try -m Try -- touch new", partial(api.attempt, ["touch", "new"], "Try"))
    rivals["aip"]()
    yield bench.heavy("`try -- touch new`, after the first", rivals | worktree).aiming(git=0.15)
    cli.run("evaluate", "HEAD", "--reuse", "--", "true")
    rivals = {
        "aip": lambda: cli.run("evaluate", next(state), "--reuse", "--", "true"),
        "api": lambda: call(partial(api.evaluate, next(state), ["true"], copy=_REUSE)),
    }
    if previous := bench.previous:
        rivals["previous"] = _previous_siblings(bench, previous)
    yield bench.heavy("`evaluate --reuse -- true`", rivals)
    verify = partial(api.verify, "HEAD", aip.VerifyOptions(run=("true",)))
    yield bench.heavy("`verify`", bench.both("verify HEAD --run true --allow-unread", verify))
