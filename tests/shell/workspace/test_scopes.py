"""What a rule hid is not recorded or deleted because the rule went away unasked."""

import pytest

from checkouts import git
from projects import refused

PRIVATE = "a private value"


@pytest.mark.parametrize("was_recorded", [True, False])
def test_a_missing_rules_file_stops_a_snapshot(checkout, was_recorded):
    old = checkout.commit()
    checkout.write({".aipignore": "local/\n"})
    checkout.commit() if was_recorded else checkout.repo.status()
    git(checkout.root, "stash", "-u")
    checkout.write({"local/key": PRIVATE})
    error = checkout.json("snapshot", "-m", "New", status=1)
    assert (error["code"], error["details"]["paths"]) == ("unignored", ["local/"])
    assert "--record-unignored" in error["hint"]
    assert checkout.json("status")["unignored"] == ["local/"]
    assert checkout.repo.restore(old).kept == ["local/"]
    assert PRIVATE.encode() not in checkout.stored_bytes()
    checkout.cli("snapshot", "-m", "New", "--record-unignored")
    assert "local/key" in checkout.paths(checkout.commit())


@pytest.mark.parametrize("rules", [".aipignore", ".gitignore", "local/.gitignore"])
@pytest.mark.parametrize("way_back", ["restore", "undo"])
def test_rules_that_aip_rolled_back_still_hide(checkout, rules, way_back):
    old = checkout.commit({"local/other": "", rules: ".env\n"})
    new = checkout.sibling(old, {rules: ".env\nkey\n"})
    checkout.repo.restore(new)
    checkout.write({"local/key": PRIVATE})
    checkout.repo.restore(old) if way_back == "restore" else checkout.repo.undo()
    with refused("unignored", "local/key"):
        checkout.commit({"a": "edited"})
    checkout.repo.restore(old)
    assert (checkout.root / "local/key").read_text() == PRIVATE
    checkout.repo.restore(new)
    assert "local/key" not in checkout.paths(checkout.commit())
    assert PRIVATE.encode() not in checkout.stored_bytes()


@pytest.mark.parametrize("rules", [".aipignore", ".gitignore"])
def test_editing_the_rules_works_at_once(checkout, rules):
    checkout.commit({rules: "key\n", "key": ""})
    assert "key" in checkout.paths(checkout.commit({rules: ""}))
    assert checkout.repo.snapshot("Same").ignored == []
    checkout.write({rules: "key\n"})
    assert checkout.repo.snapshot("Hide").ignored == ["key"]


def test_a_new_rule_keeps_its_files_out_of_the_store_and_on_disk(checkout):
    old = checkout.commit()
    checkout.write({".gitignore": ".env\nkey\n", "key": PRIVATE})
    checkout.repo.restore(old)
    assert (checkout.root / "key").read_text() == PRIVATE
    assert PRIVATE.encode() not in checkout.stored_bytes()


def test_a_restore_does_not_delete_what_its_target_ignores(checkout):
    strict = checkout.commit({".gitignore": ".env\n*.local\n"})
    checkout.commit({".gitignore": ".env\n", "a.local": "mine"})
    assert checkout.repo.restore(strict).kept == ["a.local"]


def test_bare_rules_depend_on_the_workspace_alone(project):
    project.commit({".aipignore": "key\n", "key": ""})
    assert project.paths(project.commit({".aipignore": None})) == ["key"]


@pytest.mark.parametrize("command", ["snapshot", "restore"])
def test_a_recorded_path_that_a_lost_rule_hid_is_not_recorded_again(checkout, command):
    old = checkout.commit()
    checkout.write({".aipignore": "/a\n", "a": PRIVATE})
    checkout.repo.status()
    git(checkout.root, "clean", "-fd")
    assert checkout.repo.status().unignored == ["a"]
    with refused("unignored", "a"):
        checkout.commit() if command == "snapshot" else checkout.repo.restore(old)
    assert PRIVATE.encode() not in checkout.stored_bytes()
