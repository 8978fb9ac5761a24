"""States, operations, evidence and decisions, sentence by sentence of the protocol."""

import os

import pytest
from blake3 import blake3

import aip
from projects import Project, contents, refused


def test_init_makes_a_private_store_and_an_empty_root(project):
    assert os.listdir(project.root) == [".aip"]
    assert (project.root / ".aip").stat().st_mode & 0o777 == 0o700
    assert (project.root / ".aip/.gitignore").read_text() == "*\n"
    root = project.repo.state()
    assert (root.parents, root.operations, root.intents, project.paths()) == ((), (), (), [])
    assert project.json("init", status=1)["code"] == "already-initialized"


def test_siblings_stay_discoverable_and_a_base_restores_nothing(project):
    base = project.commit({"f": "0"})
    one = project.commit({"f": "1", "only-one": ""}, base=base)
    two = project.commit({"f": "2"}, base=base)
    assert project.paths(two) == ["f", "only-one"]
    parents = {state.id: state.parents for state in project.repo.history()}
    assert (parents[one], parents[two], project.repo.resolve()) == ((base,), (base,), two)


def test_a_snapshot_needs_an_existing_intent_and_base(project):
    for arguments, code in [
        ([], "usage"),
        (["--intent", "abcd"], "not-found"),
        (["-m", " "], "invalid-argument"),
        (["-m", "x", "--base", "nope"], "not-found"),
        (["--intent", project.repo.resolve()], "wrong-type"),
    ]:
        assert project.json("snapshot", *arguments, status=1)["code"] == code
    assert (len(project.repo.history()), project.repo.intents()) == (1, [])


def test_an_operation_holds_exact_effects_and_the_before_images(project):
    base = project.commit({"edited": "old", "deleted": "gone", "mode": "m", "same": "s"})
    project.write({"edited": "new", "deleted": None, "added": "a"})
    os.chmod(project.root / "mode", 0o755)
    intent = project.repo.create_intent("Why", rationale="Because", constraints=["Small"])
    made = project.repo.snapshot(intent=intent.id)
    assert made.counts == aip.Counts(added=1, deleted=1, modified=1, mode=1)
    state, operation = project.repo.get(made.state), project.repo.get(made.operation)
    assert (state.parents, state.operations, state.intents) == (
        (base,),
        (made.operation,),
        (intent.id,),
    )
    assert operation.base == base

    def image(text, kind="file"):
        return [kind, blake3(text).hexdigest()]

    assert project.repo.show_object(operation.effects[0]).object["effects"] == [
        ["added", None, image(b"a")],
        ["deleted", image(b"gone"), None],
        ["edited", image(b"old"), image(b"new")],
        ["mode", image(b"m"), image(b"m", "exec")],
    ]
    inputs = project.repo.get(operation.inputs[0]).artifacts
    assert list(inputs) == sorted(image(text)[1] for text in (b"gone", b"old", b"m"))
    shown = project.json("intent", "show", intent.id[:6])
    assert (shown["rationale"], shown["constraints"], shown["states"]) == (
        "Because",
        ["Small"],
        [made.state],
    )


def test_ids_depend_on_content_base_and_intent_alone(project, tmp_path):
    root = project.repo.resolve()
    project.write({"f": "x"})
    first, again = project.repo.snapshot("T", base=root), project.repo.snapshot("T", base=root)
    assert first == again == Project(tmp_path / "elsewhere", {"f": "x"}).repo.snapshot("T")
    child = project.repo.snapshot("T")
    assert (child.base, child.counts) == (first.state, aip.Counts()) and child.state != first.state
    assert project.repo.get(child.operation).effects == ()


def test_ways_to_name_a_state(project):
    first = project.commit({"f": "1"}, label="one")
    second = project.commit({"f": "2"}, label="fix/two")
    resolve = project.repo.resolve
    assert {
        resolve(name) for name in ("HEAD~1", "HEAD~", "fix/two~1", "one", first[:4], first.upper())
    } == {first}
    assert resolve("HEAD~0") == second
    for name, code in {
        first[:3]: "not-found",
        "HEAD~3": "not-found",
        "HEAD~x": "invalid-argument",
        "\udcff": "not-found",
    }.items():
        with refused(code):
            resolve(name)
    project.commit(label=first[:6])
    with refused("ambiguous-id"):
        resolve(first[:6])
    assert project.commit(label="one") == resolve("one")


def test_history_lists_every_state_parents_first_and_marks_them(project):
    base = project.commit({"f": "0"}, "Base")
    for number in range(3):
        project.commit({"f": str(number + 1)}, "Fix", base=base, label=f"try{number}")
    project.repo.evaluate("try1", ["false"])
    states = project.json("history")["states"]
    assert [state["id"] for state in states[2:]] == sorted(project.repo.labels().values())
    assert (states[0]["parents"], states[1]["id"]) == ([], base)
    drawn = project.cli("history").stdout
    assert "(try1) Fix [fail]" in drawn and "@ " in drawn and "(HEAD, try2)" in drawn
    assert len(project.json("history", "--intent", states[2]["intents"][0])["states"]) == 3


def test_reported_evidence_is_a_claim_and_nothing_runs(project):
    state = project.commit({"sub/f": "x"})
    before = project.repo.state()
    added = project.json(
        "evidence", "add", "--command", "touch ran", "--result", "pass", "--notes", "n", cwd="sub"
    )
    stored = project.json("object", "show", added["id"])["object"]
    assert stored.pop("platform") and stored.pop("recorded_at").endswith("Z")
    assert stored == {
        "type": "evidence",
        "version": 1,
        "provenance": "reported",
        "state": state,
        "kind": "test",
        "operations": list(before.operations),
        "command": "touch ran",
        "result": "pass",
        "directory": "sub",
        "reporter": "unspecified",
        "notes": "n",
    }
    assert list(contents(project.root)) == ["sub/f"]
    assert project.repo.state().verdict is None
    assert "reported, not run" in project.cli("state", "show", "HEAD").stdout
    with refused("wrong-type", "no output"):
        project.repo.log(added["id"])


def test_reported_commands_are_redacted_too(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "zyxwvuts")
    arguments = [
        "evidence",
        "add",
        "--command",
        "curl zyxwvuts",
        "--notes",
        "zyxwvuts",
        "--result",
        "pass",
    ]
    assert project.json(*arguments)["command"] == "curl [REDACTED:MY_TOKEN]"
    assert b"zyxwvuts" not in project.stored_bytes()
    assert project.json(*arguments, "--no-redact")["command"] == "curl zyxwvuts"


@pytest.mark.parametrize(
    "call",
    [
        lambda repo: repo.evaluate("HEAD", "true"),
        lambda repo: repo.create_intent("T", constraints="small"),
        lambda repo: repo.compare(["true"], states=["HEAD"], tests_from="HEAD", protect="t*"),
        lambda repo: repo.verify("HEAD", aip.VerifyOptions(run="true")),
        lambda repo: repo.diff("HEAD", paths="src"),
    ],
)
def test_a_string_is_never_taken_for_a_list(project, call):
    with refused("invalid-argument", "must be a list"):
        call(project.repo)


def test_both_kinds_of_evidence_are_found_and_change_no_id(project):
    state = project.commit({"f": "x"})
    project.commit()
    executed = project.repo.evaluate(state, ["false"]).id
    reported = project.repo.add_evidence("make", "pass", state=state).id
    shown = project.json("state", "show", state)
    assert [(each["id"], each["provenance"]) for each in shown["evidence"]] == [
        (executed, "executed"),
        (reported, "reported"),
    ]
    assert (shown["id"], shown["verdict"]) == (state, "fail")
    assert project.json("evidence", "list", "HEAD")["evidence"] == []
    assert len(project.json("evidence", "list")["evidence"]) == 2
    assert all(
        project.json("object", "verify", each)["objects"] > 4 for each in (executed, reported)
    )


def test_decisions_go_through_the_object_api_and_refer_to_what_exists(project):
    state = project.commit({"f": "x"})
    decision = aip.Decision(chosen=state, reason="Simplest")
    identity = project.repo.put(decision)
    assert project.repo.get(identity) == decision
    assert [each.id for each in project.repo.state(state).decisions] == [identity]
    with refused("not-found"):
        project.repo.put(aip.Decision(chosen="0" * 64, reason="Nothing"))
    with refused("wrong-type"):
        project.repo.put(project.repo.get(state))


def test_cat_writes_raw_bytes_whose_blake3_is_the_id(project):
    data = bytes(range(256)) * 100_000
    project.commit({"f": data})
    identity = blake3(data).hexdigest()
    assert project.start("object", "cat", identity[:8]).communicate()[0] == data
    assert project.json("object", "show", identity) == {
        "id": identity,
        "type": "artifact",
        "object": {"size": len(data)},
    }
