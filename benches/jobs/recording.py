"""Snapshots and status."""

import os
import subprocess
import time
from functools import partial
from pathlib import Path

import shapes
import warmth
from measure import Row, Sample, alternate, call
from rig import Bench, Result, Rivals
from tools import Aip, Tool

_SCANNERS = ("aip", "git", "jj")


def _status(tool: Tool) -> Sample:
    return tool.run("status")


def _snapshots(bench: Bench, edits: int, *names: str) -> Rivals:
    by_api = bench.edited(edits, lambda _: call(partial(bench.api.snapshot, "Edit")))
    rivals = bench.each(bench.edited(edits, lambda tool: tool.snapshot()), *names)
    return rivals | {"api": partial(by_api, bench.aip)}


def _statuses(bench: Bench, *names: str) -> Rivals:
    return bench.each(_status, *names) | {"api": partial(call, bench.api.status)}


def first(bench: Bench) -> Result:
    def run(name: str) -> Sample:
        (tool := bench.tools.get(name, bench.aip)).reset()
        with warmth.held(tool.root):
            if name == "api":
                return call(partial(bench.reopen().snapshot, "Edit"))
            return tool.first_snapshot()

    rivals: Rivals = {name: partial(run, name) for name in [*bench.tools, "api"]}
    row = Row("first snapshot", alternate(rivals, bench.runs, heavy=True))
    yield row.aiming(git=0.2, restic=0.4)
    for name, tool in bench.tools.items():
        assert sorted(tool.recorded()) == bench.files, f"{name} recorded other files"
    sizes = (f"{name} {tool.store_bytes() / 1e6:,.0f} MB" for name, tool in bench.tools.items())
    yield f"Store after the first snapshot: {', '.join(sizes)}."
    bench.settle()


def scale(bench: Bench) -> Result:
    """For the shape `small`."""

    def run(tool: Tool) -> Sample:
        tool.reset()
        return tool.first_snapshot()

    (source := bench.scratch / "tenth-source").mkdir()
    shapes.small(source, len(bench.files) // 10)
    tenth = Aip(bench.scratch, source, bench.watch, "tenth")
    rivals = {"aip": partial(run, bench.aip), "a tenth": partial(run, tenth)}
    with warmth.held(bench.aip.root, tenth.root):
        samples = alternate(rivals, max(3, bench.runs), heavy=True)
    yield Row("first snapshot, beside a smaller tree", samples).aiming(**{"a tenth": 13})


def status(bench: Bench) -> Result:
    row = bench.light("clean status", _statuses(bench, *_SCANNERS))
    yield row.aiming(git=1.25).aiming("api", git=0.85)


def edits(bench: Bench) -> Result:
    row = bench.light("snapshot of 10 edits", _snapshots(bench, 10, *_SCANNERS), stores=True)
    yield row.aiming(git=0.45)
    before = bench.aip.store_bytes()
    _snapshots(bench, 1, "aip")["aip"]()
    yield f"A one-line edit added {(bench.aip.store_bytes() - before) / 1000:.0f} kB to the store."

    def add_file(tool: Tool) -> Sample:
        (tool.root / bench.new_name(tool)).write_text("/* new */\n")
        return tool.snapshot()

    yield bench.light("snapshot of a new file", bench.each(add_file, *_SCANNERS), stores=True)
    bench.settle()


def watched(bench: Bench) -> Result:
    git = bench.tools.get("git")
    monitor = git and "fsmonitor--daemon" in git.output("version", "--build-options")
    names = ["aip", "git"] if monitor else ["aip"]

    def start() -> Sample:
        bench.aip.run("watch", "stop")
        return bench.aip.run("watch", "start")

    def start_by_api() -> Sample:
        bench.api.stop_watching()
        return call(bench.api.start_watching)

    try:
        if bench.previous:
            bench.previous.run("watch", "start")
        yield bench.heavy("`watch start`", {"aip": start, "api": start_by_api})
        if git and monitor:
            git.run("config", "core.fsmonitor", "true")
        row = bench.light(
            "snapshot of 10 edits, watched", _snapshots(bench, 10, *names), stores=True
        )
        yield row.aiming(git=0.5)
        bench.settle()
        yield bench.light("clean status, watched", _statuses(bench, *names)).aiming("api", git=0.25)
    finally:
        for stop in bench.commands(aip="watch stop", previous="watch stop").values():
            stop()
        if git and monitor:
            git.run("fsmonitor--daemon", "stop")
            git.run("config", "core.fsmonitor", "false")


def churn(bench: Bench) -> Result:
    def touched(snapshot: Rivals, name: str) -> Sample:
        root = bench.tools.get(name, bench.aip).root
        for path in bench.files:
            os.utime(f"{root}/{path}", follow_symlinks=False)
        time.sleep(1.1)
        return snapshot[name]()

    def copied(tool: Tool) -> Sample:
        subprocess.run(["cp", "-a", tool.root, place := bench.place()], check=True)
        os.sync()
        return bench.watch.run(place, tool.argv("status"))

    yield bench.heavy("snapshot of 5,000 edits", _snapshots(bench, 5000, *_SCANNERS), tree=True)
    unedited = _snapshots(bench, 0, *_SCANNERS)
    rivals: Rivals = {name: partial(touched, unedited, name) for name in unedited}
    yield bench.heavy("snapshot, every mtime touched", rivals, tree=True)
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

    rivals: Rivals = {"aip": partial(scan, many), "no rules": partial(scan, "")}
    yield bench.heavy("full scan with 2,000 rules", rivals, tree=True)
    scan("")
    (bench.aip.root / ".aipignore").unlink()
    bench.settle()


def cold(bench: Bench) -> Result:
    drop = Path("/proc/sys/vm/drop_caches")

    def run(rivals: Rivals, name: str) -> Sample:
        os.sync()
        drop.write_text("3")
        return rivals[name]()

    if os.access(drop, os.W_OK):
        warm = _statuses(bench, *_SCANNERS)
        rivals: Rivals = {name: partial(run, warm, name) for name in warm}
        yield Row("clean status, cold page cache", alternate(rivals, bench.runs, heavy=True))
