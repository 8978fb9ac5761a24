"""The jobs that are measured. They run in this order, after the first snapshot."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import aip
import shapes
from measure import Row, Sample, alternate, call
from rig import Bench, Rivals
from tools import Aip, Tool

Result = Iterator[Row | str]


def _snapshot(tool: Tool) -> Sample:
    return tool.snapshot()


def _status(tool: Tool) -> Sample:
    return tool.run("status")


def _write_out(bench: Bench, tool: Tool) -> Sample:
    return tool.run(
        *{
            "aip": ["materialize", "HEAD", "--to"],
            "git": ["worktree", "add", "-q", "--detach"],
            "jj": ["workspace", "add"],
            "restic": ["restore", "latest", "--target"],
        }[tool.name],
        bench.place(),
    )


def first(bench: Bench) -> Result:
    def run(tool: Tool) -> Sample:
        tool.reset()
        return tool.first_snapshot()

    yield bench.heavy("first snapshot", bench.each(run), tree=True, git=0.2, restic=0.4)
    for name, tool in bench.tools.items():
        assert sorted(tool.recorded()) == bench.files, (
            f"{name} recorded other files than the tree has"
        )
    sizes = (f"{name} {tool.store_bytes() / 1e6:,.0f} MB" for name, tool in bench.tools.items())
    yield f"Store after the first snapshot: {', '.join(sizes)}."
    bench.settle()


def materialize(bench: Bench) -> Result:
    yield bench.heavy("materialize", bench.each(partial(_write_out, bench)), git=0.7)
    bench.tidy()


def verify(bench: Bench) -> Result:
    rivals = bench.commands(
        aip=["object", "verify", "--all"], git=["fsck"], restic=["check", "--read-data"]
    )
    yield bench.heavy("`object verify --all`", rivals, restic=0.5)


def status(bench: Bench) -> Result:
    rivals = bench.each(_status, "aip", "git", "jj")
    yield bench.light("clean status", rivals, git=1.25)
    yield bench.light(
        "clean status, API", rivals | {"aip": partial(call, bench.open().status)}, git=0.85
    )


def edits(bench: Bench) -> Result:
    rivals = bench.each(bench.edited(10, _snapshot), "aip", "git", "jj")
    yield bench.light("snapshot of 10 edits", rivals, git=0.45)
    repository = bench.open()
    by_api = bench.edited(10, lambda _: call(lambda: repository.snapshot("Edit")))
    yield bench.light("snapshot of 10 edits, API", rivals | bench.each(by_api, "aip"))
    before = bench.aip.store_bytes()
    bench.edited(1, _snapshot)(bench.aip)
    yield f"A one-line edit added {(bench.aip.store_bytes() - before) / 1000:.0f} kB to the store."
    for tool in bench.peers.values():
        bench.edit(tool, 1)
    bench.settle()


def watched(bench: Bench) -> Result:
    git = bench.tools.get("git")
    monitor = git and "fsmonitor--daemon" in git.output("version", "--build-options")
    names = ["aip", "git"] if monitor else ["aip"]
    try:
        bench.aip.run("watch", "start")
        if git and monitor:
            git.run("config", "core.fsmonitor", "true")
        yield bench.light(
            "snapshot of 10 edits, watched",
            bench.each(bench.edited(10, _snapshot), *names),
            git=0.5,
        )
        bench.settle()
        rivals = bench.each(_status, *names)
        yield bench.light("clean status, watched", rivals)
        by_api = {"aip": partial(call, bench.open().status)}
        yield bench.light("clean status, watched, API", rivals | by_api, git=0.25)
    finally:
        bench.aip.run("watch", "stop")
        if git and monitor:
            git.run("fsmonitor--daemon", "stop")
            git.run("config", "core.fsmonitor", "false")


def inspect(bench: Bench) -> Result:
    bench.each(bench.edited(10, _snapshot), "aip")["aip"]()
    if "git" in bench.tools:
        bench.edited(10, _snapshot)(bench.tools["git"])
    version = {"aip --version": partial(bench.aip.run, "--version")}
    for job, own, theirs in [
        ("`diff` of 10 files", ["diff", "HEAD"], ["show"]),
        ("`state show`", ["state", "show", "HEAD"], ["show", "-s"]),
        ("`history`", ["history"], ["log", "--graph", "--oneline"]),
        ("`ignore check`", ["ignore", "check", "a"], ["check-attr", "-a", "a"]),
    ]:
        yield bench.light(job, bench.commands(aip=own, git=theirs) | version)
    yield bench.light(
        "`diff` of 10 files, API",
        bench.commands(git=["show"]) | {"aip": partial(call, partial(bench.open().diff, "HEAD"))},
    )
    yield bench.heavy(
        "`state files`", bench.commands(aip=["state", "files"], git=["ls-tree", "-r", "HEAD"])
    )


def loop(bench: Bench) -> Result:
    """Eight siblings, each ten files from their base."""
    repository, git = bench.open(), bench.tools.get("git")
    base, siblings, commits = repository.snapshot("Base").state, [], []
    for _ in range(8):
        bench.edit(bench.aip, 10)
        siblings.append(repository.snapshot("Rival", base=base).state)
        repository.restore(base)
        if git:
            bench.edited(10, _snapshot)(git)
            commits.append(git.output("rev-parse", "HEAD").strip())
            git.run("reset", "-q", "--hard", "HEAD~1")
    turn, other_turn = itertools.cycle(siblings), itertools.cycle(commits)
    rivals: Rivals = {"aip": lambda: bench.aip.run("restore", next(turn))}
    if git:
        rivals["git"] = lambda: git.run("checkout", "-q", "--detach", next(other_turn))
    yield bench.light("`restore` of a sibling", rivals)
    worktree = bench.each(partial(_write_out, bench), "git")
    yield bench.heavy(
        "`evaluate -- true`", bench.commands(aip=["evaluate", "HEAD", "--", "true"]) | worktree
    )
    compare = ["compare", *siblings, "--reuse", "-j", "2", "--", "true"]
    bench.aip.run(*compare)
    reuse = {"aip": lambda: bench.aip.run("evaluate", next(turn), "--reuse", "--", "true")}
    yield bench.heavy("`evaluate --reuse -- true`", reuse | worktree, git=0.15)
    rivals = bench.commands(aip=compare)
    if git:
        rivals["git"] = lambda: bench.watch.run(
            git.root,
            *(
                git.argv("worktree", "add", "-q", "--detach", bench.place(), each)
                for each in commits
            ),
        )
    yield bench.heavy("`compare --reuse -j 2` of 8", rivals, runs=1, git=0.3)
    bench.tidy()


def transfer(bench: Bench) -> Result:
    remotes, git = [], bench.tools.get("git")
    allowed = _suspects(bench)

    def push() -> Sample:
        remotes.append(bench.place())
        return bench.aip.run("push", remotes[-1], *allowed)

    def pull() -> Sample:
        (place := bench.place()).mkdir()
        return bench.watch.run(
            place, bench.aip.argv("init", "--bare-rules"), bench.aip.argv("pull", remotes[0])
        )

    def git_push() -> Sample:
        assert git
        git.run("init", "-q", "--bare", place := bench.place())
        return git.run("push", "-q", place, "HEAD:refs/heads/main")

    yield Row(
        "`push` to a directory",
        alternate({"aip": push} | ({"git": git_push} if git else {}), 1, heavy=True),
    )
    clone = bench.each(
        lambda git: git.run("clone", "-q", "--bare", "--no-local", ".", bench.place()), "git"
    )
    yield Row("`pull` from a directory", alternate({"aip": pull} | clone, 1, heavy=True))
    bench.tidy()


def _suspects(bench: Bench) -> list[str]:
    try:
        bench.open().push(str(bench.place()))
    except aip.AipError as error:
        return [f"--allow={path}" for path in error.details["paths"]]
    return []


def churn(bench: Bench) -> Result:
    names = ("aip", "git", "jj")
    yield bench.heavy(
        "snapshot of 5,000 edits", bench.each(bench.edited(5000, _snapshot), *names), tree=True
    )

    def touched(tool: Tool) -> Sample:
        for path in bench.files:
            os.utime(tool.root / path, follow_symlinks=False)
        time.sleep(1.1)
        return tool.snapshot()

    def copied(tool: Tool) -> Sample:
        subprocess.run(["cp", "-a", tool.root, place := bench.place()], check=True)
        os.sync()
        return bench.watch.run(place, tool.argv("status"))

    yield bench.heavy("snapshot, every mtime touched", bench.each(touched, *names), tree=True)
    yield bench.heavy("status of a fresh copy", bench.each(copied, "aip", "git"))
    bench.tidy()
    bench.settle()


def rules(bench: Bench) -> Result:
    forms = [
        "*.ext{}",
        "generated_{}_*",
        "/out{}/",
        "**/cache{}/*.tmp",
        "*draft{}*",
        "[Bb]uild{}",
        "notes{}.txt",
    ]
    many = "".join(forms[number % len(forms)].format(number) + "\n" for number in range(2000))

    def scan(text: str) -> Sample:
        (bench.aip.root / ".aipignore").write_text(text)
        return bench.aip.run("status", "--rehash")

    yield bench.heavy(
        "full scan with 2,000 rules",
        {"aip": partial(scan, many), "no rules": partial(scan, "")},
        tree=True,
    )
    (bench.aip.root / ".aipignore").unlink()
    bench.settle()


def cold(bench: Bench) -> Result:
    def run(tool: Tool) -> Sample:
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("3")
        return tool.run("status")

    if os.access("/proc/sys/vm/drop_caches", os.W_OK):
        yield Row(
            "clean status, cold page cache",
            alternate(bench.each(run, "aip", "git", "jj"), bench.runs, heavy=True),
        )


def startup(bench: Bench) -> Result:
    (source := bench.scratch / "hundred").mkdir()
    shapes.realistic(source, 100)
    small = Aip(bench.scratch, source, bench.watch, "small")
    small.init()
    small.snapshot()
    click = {"click": partial(bench.watch.run, source, [sys.executable, "-c", "import click"])}
    version = partial(small.run, "--version")
    yield bench.light("`--version`", {"aip": version} | click, click=1.15)
    yield bench.light(
        "status of 100 files", {"aip": partial(small.run, "status")} | click, click=1.6
    )
    names = {"interfaceId": "shell", "executable": "true"}
    limits = {"artifacts": {}, "maxElapsedMs": 9000, "maxOutputBytes": 9000}
    allowed = {**names, **limits, "target": "true", "permittedSubcommandPaths": [[]], "cwd": "."}
    channels = {"argument": {}, "option": {}, "environment": {}, "stdin": {"kind": "absent"}}
    asked = {
        **names,
        "kind": "cli",
        "probeId": "p",
        "operationId": "o",
        "subcommandPath": [],
        "channels": channels,
    }
    (policy := bench.scratch / "policy.json").write_text(json.dumps({"authorizations": [allowed]}))
    (request := bench.scratch / "request.json").write_text(json.dumps(asked))
    for job, argv in {
        "`probe`": ["probe", "HEAD", "--policy", policy, "--request", request],
        "`verify`": ["verify", "HEAD", "--run", "true"],
        "`try`": ["try", "-m", "Try", "--", "touch", "new"],
        "`evidence add`": ["evidence", "add", "--command", "true", "--result", "pass"],
        "`choose`": ["choose", "HEAD", "--reason", "Best"],
    }.items():
        yield bench.light(
            f"{job}, 100 files", {"aip": partial(small.run, *argv), "aip --version": version}
        )


def history(bench: Bench) -> Result:
    """Each state edits one file. A watcher only makes building the history quick."""
    repository = bench.open()
    start = repository.history()[1].id
    for total in (1000, 10_000):
        try:
            repository.start_watching()
            for _ in range(total - len(repository.history())):
                bench.edit(bench.aip, 1)
                repository.snapshot("Edit")
        finally:
            repository.stop_watching()
        yield bench.heavy(f"`history` of {total:,} states", bench.commands(aip=["history"]))
        yield bench.heavy(
            f"`object verify --all`, {total:,} states",
            bench.commands(aip=["object", "verify", "--all"]),
        )
    rivals = {
        name: lambda state=state: bench.aip.run("materialize", state, "--to", bench.place())
        for name, state in {"aip": "HEAD", "first": start}.items()
    }
    yield bench.heavy("materialize the 10,000th state", rivals, first=2)
    bench.tidy()


DEFAULT = [status, edits, watched, inspect, verify, materialize, loop, churn, rules, startup]
JOBS = {job.__name__: job for job in [*DEFAULT, transfer, cold, history]}
