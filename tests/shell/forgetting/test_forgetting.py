"""`drop`, `gc` and `purge`."""

import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import aip
from aip.shell.store.presence import Presence
from checkouts import branch, git
from packs import index_of, layout_of, opened, spoil, writing
from projects import Project, contents, meanwhile, refused, write
from terminals import on_terminal

SECRET = random.Random(1).randbytes(300).hex().encode()
BIG = random.Random(2).randbytes(2_000_000)


def on_disk(*directories):
    files = (path for each in directories for path in Path(each).rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files)


def states(project):
    return {entry.id for entry in project.repo.history()}


def survives_repair(project):
    """The packs alone must say the same."""
    repo = project.repo
    before = repo.history(), repo.evidence(), repo.decisions(), repo.verify_objects().objects
    os.unlink(layout_of(project).index)
    report = repo.repair()
    assert (report.lost_objects, report.lost_names, report.unreadable_bytes) == ([], [], 0)
    assert (
        repo.history(),
        repo.evidence(),
        repo.decisions(),
        repo.verify_objects().objects,
    ) == before


@pytest.fixture
def rivals(project):
    base = project.commit({"a": "base"}, label="base")
    project.sibling(base, {"a": "won"}, label="won")
    project.sibling(base, {"a": "lost", "big": BIG}, label="lost")
    project.repo.attempt(["touch", "more"], "More", base="lost", label="child")
    project.repo.compare(["cat", "a"], states=["won", "lost"])
    return project


def test_drop_takes_descendants_and_evidence_and_gc_their_space(rivals):
    repo, before = rivals.repo, states(rivals)
    doomed = sorted(map(repo.resolve, ["lost", "child"]))
    repo.restore("won")
    repo.choose("won", "Better")
    planned = rivals.json("drop", "lost", "--dry-run")
    assert (planned["dropped"], planned["freed_bytes"] > len(BIG), states(rivals)) == (
        doomed,
        True,
        before,
    )
    assert rivals.json("drop", "lost") == planned | {"dry_run": False}
    assert (states(rivals), set(repo.labels())) == (before - {*doomed}, {"base", "won"})
    assert not {each.state for each in repo.evidence()} & {*doomed}
    survives_repair(rivals)
    size = layout_of(rivals).packed_bytes()
    assert rivals.json("gc", "--dry-run")["freed_bytes"] > len(BIG)
    assert layout_of(rivals).packed_bytes() == size
    assert rivals.json("gc")["freed_bytes"] > len(BIG) > 100 * layout_of(rivals).packed_bytes()
    assert (repo.state("won").verdict, repo.state("won").chosen, repo.gc().freed_bytes) == (
        "pass",
        True,
        0,
    )
    survives_repair(rivals)
    assert repo.push(rivals.root.parent / "remote").objects


def test_what_was_dropped_can_be_recorded_again(rivals):
    lost = rivals.repo.resolve("lost")
    rivals.repo.drop([lost])
    assert rivals.commit({"a": "lost", "big": BIG}, "Fix") == lost
    survives_repair(rivals)
    rivals.repo.gc()
    assert rivals.repo.state().verdict is None
    survives_repair(rivals)


def test_drop_refuses_heads_line_and_a_chosen_state(rivals):
    rivals.repo.choose("child", "Best")
    before = states(rivals)
    for name, cause in [("base", "HEAD"), ("base~1", "HEAD"), ("lost", "chosen")]:
        with refused("in-use", cause):
            rivals.repo.drop(["won", name])
    assert states(rivals) == before


def test_an_apply_can_be_undone_after_its_state_was_dropped(rivals):
    rivals.write({"own": "unsaved"})
    before = contents(rivals.root)
    saved = rivals.repo.apply("lost").saved
    after = contents(rivals.root)
    rivals.repo.drop(["lost", saved])
    rivals.repo.gc(now=True)
    for expected in (before, after):
        assert (rivals.repo.undo().head, contents(rivals.root)) == (
            rivals.repo.resolve("base"),
            expected,
        )


def test_a_worktree_protects_its_line_until_it_is_removed(checkout, tmp_path):
    branch(checkout.root, "loser", {"a": "lost"})
    checkout.repo.resolve("git:loser")
    git(checkout.root, "commit", "--allow-empty", "-m", "Later")
    git(checkout.root, "worktree", "add", tmp_path / "agent")
    write(tmp_path / "agent", {"a": "fix"})
    state = aip.Repository.open(tmp_path / "agent").snapshot("Fix").state
    assert len(checkout.repo.drop(["git:loser"]).dropped) == 1
    with refused("in-use", "HEAD"):
        checkout.repo.drop([state])
    git(checkout.root, "worktree", "remove", "--force", tmp_path / "agent")
    assert checkout.repo.drop([state]).dropped == [state]
    survives_repair(checkout)


def saved_states(project, count):
    head, saved = project.commit({"a": "base"}), []
    for number in range(count):
        project.write({"a": f"unsaved {number}"})
        saved.append(project.repo.restore(head).saved)
    return saved


def test_gc_waits_30_days_and_never_takes_what_is_needed(project):
    old, recent, undated, parent, chosen, undoable = saved_states(project, 6)
    project.repo.attempt(["true"], "On it", base=parent)
    project.repo.choose(chosen, "It was right")
    with writing(project) as txn:
        txn.set_name(f"made/{undated}", "")
        for state in (old, parent, chosen, undoable):
            txn.set_name(f"made/{state}", "2020-01-01T00:00:00.000000Z")
    assert (project.repo.gc(dry_run=True).waiting, project.repo.gc().states) == (2, [old])
    with opened(project) as store:
        assert store.name(f"made/{undated}")
    assert project.repo.gc(now=True).states == sorted([recent, undated])
    project.repo.undo()
    assert (project.root / "a").read_text() == "unsaved 5"
    survives_repair(project)


def test_a_standing_verdict_keeps_the_derived_state_of_its_second_run(project):
    base = project.commit({"tests/check": "false"})
    cheat = project.sibling(base, {"tests/check": "true", "code": "new"})
    project.repo.compare(["sh", "tests/check"], states=[cheat])
    assert project.repo.gc(now=True).states == []
    project.repo.compare(["sh", "tests/check"], states=[cheat], accept_test_changes=True)
    assert len(project.repo.gc(now=True).states) == 1
    assert project.repo.state(cheat).verdict == "pass"
    survives_repair(project)


def test_a_large_pack_is_compacted_once_and_order_is_kept(project):
    made = [project.commit({"big": random.Random(3).randbytes(17 << 20)}, "One")]
    large = set()
    for title in ("Two", "Three"):
        project.repo.drop([project.repo.attempt(["touch", "x"], title).state])
        project.repo.gc()
        made.append(project.commit({"a": title}, title))
        large |= {
            path
            for path in Path(layout_of(project).packs).iterdir()
            if path.stat().st_size > 1 << 20
        }
    assert len(large) == 1
    survives_repair(project)
    with opened(project) as store:
        assert store.states()[1:] == made


@pytest.mark.parametrize("hidden", ["tree", "label", "evidence"])
def test_gc_deletes_nothing_on_the_word_of_a_damaged_index(rivals, hidden):
    rivals.repo.drop(["child"])
    tree, run = rivals.repo.state("lost").tree, rivals.repo.add_evidence("make", "pass").id
    with index_of(rivals) as index, index.writing():
        if hidden == "label":
            index.set_names([("label/lost", "")])
        else:
            index.remove([tree if hidden == "tree" else run])
    with refused("damaged", "index"):
        rivals.repo.gc(now=True)
    rivals.repo.repair()
    rivals.repo.gc(now=True)
    assert rivals.paths("lost") == ["a", "big"] and rivals.repo.verify_objects(run)


def test_damage_stops_gc_until_what_it_affects_is_purged(project):
    project.commit({"old": SECRET, "a": "a"})
    spoil(project, project.repo.files().files[1].artifact)
    project.commit({"old": None})
    with refused("damaged", "old"):
        project.repo.gc()
    project.repo.purge([project.root / "old"])
    assert project.repo.verify_objects().objects


@pytest.fixture
def leaked(project):
    """A secret, in two versions, and a build directory were recorded, and are gone from `later`."""
    project.commit({"a": "a", "empty": ""}, label="good")
    project.commit(
        {".env": SECRET, "target/big": BIG, "target/lock": "", "target/a": "a"}, label="oops"
    )
    project.commit({".env": SECRET[::-1]})
    project.commit({".aipignore": ".env\ntarget/", "a": "later"}, label="later")
    return project


def test_purge_leaves_no_byte_and_every_id(leaked, tmp_path):
    repo, history = leaked.repo, leaked.repo.history()
    repo.evaluate("oops", ["cat", ".env"], copy=aip.CopyOptions(redact=False))
    with refused("program-failed") as failed:
        repo.attempt(["sh", "-c", "echo mine > edit; false"], "Try", base="oops")
    data = leaked.json("purge", ".env", "target", "--yes")
    assert (len(data["artifacts"]), len(data["states"]), data["kept"]) == (3, 2, {"target/a": "a"})
    assert data["remaining"] == [".env", "target"] and data["freed_bytes"] > len(BIG)
    for _ in range(2):
        left = on_disk(repo.store_directory, os.environ["AIP_RUN_DIR"]) + leaked.stored_bytes()
        assert not any(
            part in left for part in (SECRET, SECRET[::-1], BIG[:99], BIG[-99:], BIG[10**6 :][:99])
        )
        survives_repair(leaked)
    assert [(each.id, each.tree) for each in repo.history()] == [
        (each.id, each.tree) for each in history
    ]
    assert Path(failed.value.details["directory"], "edit").exists()
    for name in ("good", "later"):
        assert repo.materialize(name, tmp_path / name).files
        assert repo.evaluate(name, ["true"]).result == "pass"
    assert {
        each.path: type(each.representations[0]).__name__ for each in repo.diff("later").changes
    }[".env"] == "Purged"


@pytest.mark.parametrize(
    "command",
    [
        ["materialize", "oops", "--to", "../out"],
        ["evaluate", "oops", "--", "true"],
        ["restore", "oops"],
        ["compare", "oops", "--", "true"],
    ],
    ids=lambda command: command[0],
)
def test_a_state_that_needs_purged_content_says_so(leaked, command):
    leaked.write({".env": None})
    leaked.repo.purge([leaked.root / ".env"])
    error = leaked.json(*command, status=1)
    assert (error["code"], error["details"]["paths"]) == ("purged", [".env"])


def test_purge_asks_first(leaked):
    error = leaked.json("purge", ".env", status=1)
    assert "Would purge 2 versions" in error["message"] and "--yes" in error["hint"]
    for answer, is_there in ((b"n\n", True), (b"y\n", False)):
        _, shown = on_terminal(leaked, "purge", ".env", replies=[("[y/N]", answer)])
        assert "Would purge 2 versions" in shown and (SECRET in leaked.stored_bytes()) == is_there
    assert leaked.json("purge", "typo", "--yes", status=1)["code"] == "not-found"


def test_push_works_after_a_purge_and_pull_brings_nothing_back(leaked, tmp_path):
    repo, other = leaked.repo, Project(tmp_path / "other")
    with refused("credentials") as caught:
        repo.push(tmp_path / "clean")
    assert "aip purge" in caught.value.hint
    repo.push(tmp_path / "dirty", allow=[".env"])
    assert repo.purge([leaked.root / ".env", leaked.root / "target"]).remotes == [
        str(tmp_path / "dirty")
    ]
    assert repo.pull(tmp_path / "dirty").objects == 0
    assert repo.push(tmp_path / "clean").bytes < 20_000
    for remote in ("clean", "dirty"):
        other.repo.pull(tmp_path / remote)
        assert SECRET not in other.stored_bytes() + leaked.stored_bytes()
    other.repo.restore("later")
    with refused("purged"):
        other.repo.restore("oops")
    survives_repair(other)


def test_a_snapshot_does_not_bring_purged_content_back_unasked(project):
    project.commit({"key": SECRET, "a": "a"})
    project.repo.purge([project.root / "key"])
    project.repo.status()
    with refused("purged", "key"):
        project.commit({"a": "b"})
    assert SECRET not in project.stored_bytes()
    project.commit({"key": "rotated"})
    project.commit({"key": SECRET}, rehash=True)
    survives_repair(project)
    assert project.repo.evaluate("HEAD", ["true"]).result == "pass"


def test_a_file_that_shares_chunks_with_a_purged_one_stays_whole(project):
    project.commit({"kept": BIG, "gone": BIG + SECRET, "end": BIG[-1:]})
    assert project.repo.purge([project.root / "gone", project.root / "end"]).overlapping == ["kept"]
    assert SECRET not in project.stored_bytes()
    assert project.repo.read(project.repo.files().files[2].artifact) == BIG


def test_gc_runs_beside_a_check_and_drop_waits_for_it(rivals, tmp_path, monkeypatch):
    monkeypatch.setenv("AIP_LOCK_TIMEOUT", "200ms")
    rivals.write({"a": "unsaved"})
    saved = rivals.repo.restore("won").saved
    rivals.repo.restore("base")
    rivals.repo.drop(["child"])

    def forget():
        assert rivals.repo.gc(now=True).states == []
        with refused("lock-timeout"):
            rivals.repo.drop(["lost"])

    with meanwhile(tmp_path, forget) as pause:
        rows = rivals.repo.compare([pause], states=[saved, "lost"]).candidates
    assert [row.result for row in rows] == ["pass", "pass"]
    survives_repair(rivals)


def test_readers_and_writers_go_on_beside_all_three(project, tmp_path):
    repo, done = project.repo, threading.Event()
    base = project.commit({"big": BIG, "a": "a"})

    def repeat(action):
        number = 0
        while not (number and done.is_set()):
            action(number := number + 1)
        return number

    def read(number):
        repo.verify_objects()
        assert repo.read(repo.files(base).files[1].artifact) == BIG

    def record(number):
        state = project.commit({"a": f"{number}", "big": BIG + b"%d" % number})
        assert repo.verify_objects(state).objects

    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(repeat, action) for action in (read, read, record)]
        try:
            for number in range(4):
                script = f"echo {number} > secret; echo {number} >> big"
                state = repo.attempt(["sh", "-c", script], "Try", base=base).state
                repo.purge([project.root / "secret"])
                repo.drop([state])
                repo.gc(now=True)
        finally:
            done.set()
        assert all(each.result() for each in others)
    survives_repair(project)


def test_drop_spares_a_state_that_was_recorded_while_it_waited(rivals, monkeypatch):
    be_alone = Presence.be_alone

    def after_another(presence, **options):
        rivals.repo.attempt(["touch", "late"], "Late", base="lost", label="late")
        return be_alone(presence, **options)

    monkeypatch.setattr(Presence, "be_alone", after_another)
    with refused("in-use", "newer than this command"):
        rivals.repo.drop(["lost"])
    assert {"late", "lost"} <= rivals.repo.labels().keys()


@pytest.mark.parametrize("collected", [False, True])
def test_purge_after_a_drop_clears_what_is_left(project, collected):
    repo, base = project.repo, project.commit({"a": "a"})
    write(project.root.parent, {"key": SECRET})
    state = repo.attempt(["cp", f"{project.root.parent}/key", "."], "Leak", base=base).state
    repo.evaluate(state, ["true"])
    repo.drop([state])
    repo.gc() if collected else repo.repair()
    assert repo.purge([project.root / "key"]).unrecorded == ["key"]
    assert SECRET not in on_disk(os.environ["AIP_RUN_DIR"]) + project.stored_bytes()


def test_purge_finds_the_copies_of_any_worktree_and_run_directory(checkout, tmp_path, monkeypatch):
    state, first = checkout.commit({"key": SECRET}), os.environ["AIP_RUN_DIR"]
    with refused("program-failed"):
        checkout.repo.attempt(["sh", "-c", "echo more >> key; false"], "Edit", base=state)
    git(checkout.root, "worktree", "add", "-q", "--detach", tmp_path / "guest")
    aip.Repository.open(tmp_path / "guest").evaluate(state, ["true"])
    git(checkout.root, "worktree", "remove", "--force", tmp_path / "guest")
    monkeypatch.setenv("AIP_RUN_DIR", str(tmp_path / "elsewhere"))
    assert "HEAD" in checkout.repo.purge([checkout.root / "key"]).labels
    assert SECRET not in on_disk(first)


def test_purge_in_a_copied_repository_leaves_the_copies_of_the_original(project, tmp_path):
    kept = project.repo.evaluate(project.commit({"key": SECRET}), ["true"]).directory
    shutil.copytree(project.root, tmp_path / "twin")
    aip.Repository.open(tmp_path / "twin").purge(["key"])
    assert os.path.exists(f"{kept}/key")


def test_purge_takes_the_output_that_quotes_a_file(project):
    repo, state = project.repo, project.commit({"key": SECRET})
    repo.evaluate(state, ["sh", "-c", "echo Using; cat key; echo harmless >&2"])
    assert repo.purge([project.root / "key"]).outputs == 1
    assert SECRET not in project.stored_bytes() and b"harmless" in project.stored_bytes()
    assert project.json("evidence", "log", state, status=1)["code"] == "purged"
    survives_repair(project)


@pytest.mark.parametrize("named", ["config", "config/.env"])
@pytest.mark.parametrize("line", ["PASSWORD={}", "db_password: {} # Old", '{{"token": "{}"}}'])
def test_purge_takes_the_output_that_quotes_one_value(project, named, line):
    repo, state = (
        project.repo,
        project.commit({"config/.env": "MODE=production\n" + line.format("hunter222")}),
    )
    repo.evaluate(state, ["sh", "-c", "grep -o 'hunter[0-9]*' config/.env; echo In production >&2"])
    assert repo.purge([project.root / named]).outputs == 1
    assert b"hunter222" not in project.stored_bytes() and b"In production" in project.stored_bytes()


def test_undo_after_a_purge_takes_back_the_rest(project):
    base = project.commit({"a": "a"})
    project.write({"a": "precious", "key": SECRET})
    project.repo.restore(base)
    project.repo.purge([project.root / "key"])
    assert project.repo.undo().purged == ["key"]
    assert contents(project.root) == {"a": ("file", b"precious")}


def test_pull_takes_purged_content_that_is_another_file(project, tmp_path):
    zeros = {f"build/{size}": bytes(size << 10) for size in (16, 32, 64, 128)}
    project.commit({"build/LICENSE": "Free", "build/key": SECRET, **zeros})
    project.repo.push(tmp_path / "remote")
    project.repo.purge([project.root / "build"])
    other = Project(tmp_path / "other")
    theirs = other.commit({"LICENSE": "Free", "disk.img": bytes(6 << 20)})
    other.repo.push(tmp_path / "remote")
    project.repo.pull(tmp_path / "remote")
    assert project.repo.materialize(theirs, tmp_path / "out").files == 2
    assert SECRET not in project.stored_bytes()
    survives_repair(project)
