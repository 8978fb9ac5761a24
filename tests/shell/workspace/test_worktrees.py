"""Linked worktrees share a store. Each has its own HEAD and undo."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import aip
from checkouts import commit_all, commit_id, git, new_checkout
from projects import Project, refused, write


def worktree(main, path):
    git(main, "worktree", "add", path)
    return aip.Repository.open(path)


def test_five_agents_snapshot_at_once_and_are_compared_from_anywhere(checkout, tmp_path):
    roots = [tmp_path / f"agent{n}" for n in range(4)] + [checkout.root / ".agents/inside"]
    agents = [worktree(checkout.root, root) for root in roots]
    for number, root in enumerate(roots):
        write(root, {"a": f"fix {number}"})
    commit_all(roots[0])
    with ThreadPoolExecutor(5) as pool:
        made = list(pool.map(lambda n: agents[n].snapshot("Fix", label=f"f{n}").state, range(5)))
    assert [agent.resolve() for agent in agents] == made
    assert checkout.repo.state().parents == ()
    for repo in (checkout.repo, agents[1]):
        found = repo.compare(["grep", "-q", "fix [03]", "a"], states=list(repo.labels()))
        assert [row.result for row in found.candidates] == ["pass", "fail", "fail", "pass", "fail"]
        assert found.base.commit == commit_id(checkout.root, "HEAD")
    assert [change.path for change in checkout.repo.apply("f0").changes] == ["a"]
    assert checkout.repo.verify_objects().objects


def test_head_and_undo_are_each_worktrees_own(checkout, tmp_path):
    first = checkout.commit()
    second = checkout.commit({"a": "second"})
    agent = worktree(checkout.root, tmp_path / "agent")
    assert agent.status().changes == []
    began = agent.resolve()
    checkout.repo.restore(first)
    with refused("not-found", "nothing to undo"):
        agent.undo()
    agent.restore(second)
    assert (checkout.repo.resolve(), (checkout.root / "a").read_text()) == (first, "first")
    agent.repair()
    assert (agent.undo().head, (tmp_path / "agent/a").read_text()) == (began, "first")
    assert checkout.repo.undo().head == second


def test_states_outlive_their_worktree_and_its_namesake_starts_afresh(checkout, tmp_path):
    agent = worktree(checkout.root, tmp_path / "agent")
    write(tmp_path / "agent", {"a": "fix"})
    state = agent.snapshot("Fix").state
    git(checkout.root, "worktree", "move", tmp_path / "agent", tmp_path / "moved")
    assert aip.Repository.open(tmp_path / "moved").resolve() == state
    git(checkout.root, "worktree", "remove", "--force", tmp_path / "moved")
    assert worktree(checkout.root, tmp_path / "agent").resolve() != state
    assert checkout.paths(state) == [".gitignore", "a"]


def test_init_in_a_worktree_makes_or_joins_the_shared_store(tmp_path):
    main = new_checkout(tmp_path / "main", {"a": ""})
    for name in ("one", "two"):
        git(main, "worktree", "add", tmp_path / name)
        assert aip.Repository.init(tmp_path / name).store_directory == str(main / ".git/aip")
    with refused("already-initialized"):
        aip.Repository.init(tmp_path / "two")
    assert aip.Repository.open(main).snapshot("First").counts.added == 1


def test_a_store_that_has_not_moved_into_git_yet_is_not_hidden(tmp_path):
    project = Project(tmp_path / "main", {"a": ""}, bare_rules=False)
    state = project.commit(label="first")
    new_checkout(project.root, {})
    git(project.root, "worktree", "add", tmp_path / "agent")
    agent = aip.Repository.init(tmp_path / "agent")
    made = agent.snapshot("Fix").state
    project.commit()
    assert (project.repo.resolve("first"), agent.resolve()) == (state, made)


def test_a_worktree_with_a_store_of_its_own_keeps_it(checkout, tmp_path):
    git(checkout.root, "worktree", "add", tmp_path / "agent")
    older = Project(tmp_path / "older", {"a": ""}, bare_rules=False)
    state = older.commit(label="own")
    shutil.move(older.root / ".aip", tmp_path / "agent")
    agent = aip.Repository.open(tmp_path / "agent")
    agent.snapshot("Next")
    assert (agent.labels(), checkout.repo.labels()) == ({"own": state}, {})


@pytest.mark.parametrize("size", [100, 9 << 20])
def test_others_write_while_a_snapshot_reads_and_stores(checkout, tmp_path, monkeypatch, size):
    monkeypatch.setenv("AIP_LOCK_TIMEOUT", "1s")
    agent, made = worktree(checkout.root, tmp_path / "agent"), []
    content = os.urandom(size)
    write(tmp_path / "agent", {"new": content})
    checkout.write({"new": content, "own": os.urandom(size)})

    def meanwhile(name, **_):
        if name == "building trees" and not made:
            made.append(None)
            made.append(agent.snapshot("Quick").state)

    aip.repository.log_phases(meanwhile)
    try:
        state = checkout.commit()
    finally:
        aip.repository.log_phases(None)
    assert checkout.repo.verify_objects().objects == checkout.repo.repair().objects
    assert (checkout.repo.resolve(), agent.resolve()) == (state, made[1])


def test_from_elsewhere_all_of_a_worktrees_snapshots_are_one_candidate(
    checkout, tmp_path, identity
):
    agent = worktree(checkout.root, tmp_path / "agent")
    for name in ("a", "b"):
        write(tmp_path / "agent", {name: "work"})
        state = agent.snapshot(f"Step {name}").state
    assert checkout.repo.compare(["true"], states=[state]).base.state == checkout.repo.resolve(
        "git:main"
    )
    assert checkout.repo.commit(state, "won").changed == ["a", "b"]
    assert [change.path for change in checkout.repo.apply(state).changes] == ["a", "b"]


def test_a_worktree_that_merged_the_trunk_is_held_to_that(checkout, tmp_path):
    agent = worktree(checkout.root, tmp_path / "agent")
    agent.status()
    checkout.write({"tests/check": "false"})
    commit_all(checkout.root)
    git(tmp_path / "agent", "merge", "main")
    write(tmp_path / "agent", {"tests/check": None})
    state = agent.snapshot("Fix").state
    for repo in (agent, checkout.repo):
        [row] = repo.compare(
            ["sh", "-c", "! test -e tests/check || sh tests/check"], states=[state]
        ).candidates
        assert row.reason == "needs_own_tests"


def test_a_commit_that_cannot_be_recorded_does_not_block_a_worktree(checkout, tmp_path):
    checkout.write({"\udcff": ""})
    commit_all(checkout.root)
    agent = worktree(checkout.root, tmp_path / "agent")
    write(tmp_path / "agent", {"\udcff": None})
    assert agent.snapshot("Fix").counts.added == 2
