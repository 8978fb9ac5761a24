"""Questions about what is stored, and the small records that are added to it."""

from functools import partial

import aip
from rig import Bench, Result, Rivals


def verify(bench: Bench) -> Result:
    rivals = bench.both("object verify --all", bench.api.verify_objects)
    rivals |= bench.commands(previous="object verify --all", git="fsck", restic="check --read-data")
    yield bench.heavy("`object verify --all`", rivals).aiming(restic=0.5)


def inspect(bench: Bench) -> Result:
    api = bench.api
    for snapshot in bench.each(bench.edited(10, lambda t: t.snapshot()), "aip", "git").values():
        snapshot()
    version = {"aip --version": partial(bench.aip.run, "--version")}
    rivals = bench.both("diff HEAD", partial(api.diff, "HEAD")) | bench.commands(git="show")
    yield bench.light("`diff` of 10 files", rivals | version)
    rivals = bench.both("state show", api.state) | bench.commands(git="show -s")
    yield bench.light("`state show`", rivals | version)
    path, intent = bench.files[len(bench.files) // 2], api.state().intents[0]
    artifact = next(file.artifact for file in api.files().files if file.path == path)
    for job, arguments, function, theirs in [
        ("history", "", api.history, "log --graph --oneline"),
        ("state files", "", api.files, "ls-tree -r HEAD"),
        ("object show", "HEAD", partial(api.show_object, "HEAD"), "cat-file -p HEAD"),
        ("object cat", artifact, partial(api.read, artifact), f"cat-file blob HEAD:{path}"),
        ("ignore check", "a", partial(api.check_ignored, ["a"]), "check-attr -a a"),
        ("intent list", "", api.intents, "branch -v"),
        ("intent show", intent, partial(api.intent, intent), "log --oneline --grep Edit"),
    ]:
        rivals = bench.both(f"{job} {arguments}", function) | bench.commands(git=theirs)
        yield bench.light(f"`{job}`", rivals)


def annotate(bench: Bench) -> Result:
    api = bench.api
    run = api.evaluate("HEAD", ["echo", "text"], copy=aip.CopyOptions(reuse=True)).id
    note = "notes append -m Note"
    for job, arguments, function, theirs in [
        ("intent create", "Aim", partial(api.create_intent, "Aim"), note),
        (
            "evidence add",
            "--command true --result pass",
            partial(api.add_evidence, "true", "pass"),
            note,
        ),
        ("choose", "HEAD --reason Best", partial(api.choose, "HEAD", "Best"), note),
        ("evidence list", "", api.evidence, "notes list"),
        ("evidence log", run, partial(api.log, run), "notes show"),
        ("decision list", "", api.decisions, "notes list"),
    ]:
        rivals = bench.both(f"{job} {arguments}", function) | bench.commands(git=theirs)
        yield bench.light(f"`{job}`", rivals)


def history(bench: Bench) -> Result:
    """Each state edits one file. A watcher only makes building the history quick."""
    api = bench.api
    start = api.history()[1].id
    for total in (1000, 10_000):
        try:
            api.start_watching()
            for _ in range(total - len(api.history())):
                bench.edit(bench.aip, 1)
                api.snapshot("Edit")
        finally:
            api.stop_watching()
        yield bench.heavy(f"`history` of {total:,} states", bench.both("history", api.history))
        rivals = bench.both("object verify --all", api.verify_objects)
        yield bench.heavy(f"`object verify --all`, {total:,} states", rivals)
    snapshot = bench.each(bench.edited(10, lambda tool: tool.snapshot()), "aip", "git")
    yield bench.light("snapshot of 10 edits, 10,000 states", snapshot, stores=True)
    copies: Rivals = {
        name: lambda state=state: bench.aip.run("materialize", state, "--to", bench.place())
        for name, state in {"aip": "HEAD", "first": start}.items()
    }
    yield bench.heavy("materialize the 10,000th state", copies).aiming(first=2)
    bench.tidy()
