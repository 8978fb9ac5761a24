import json
import os
import sys

import msgspec
import pytest

from probes import policy, request
from projects import LINKS, refused


def observe(project, rules, asked):
    return msgspec.to_builtins(project.repo.probe("HEAD", rules, asked).observation)


def sh(project, script, *, stdin=None, environment=None, **fields):
    return observe(
        project, policy(**fields), request("-c", script, stdin=stdin, environment=environment)
    )


def text(value):
    return {"kind": "text", "value": value}


def test_any_observation_exits_0_and_is_no_verdict(project, tmp_path):
    project.commit({"f": '{"a": 1}'})
    (tmp_path / "policy").write_text(json.dumps(policy()))
    asked = json.dumps(request("-c", "cat f; echo NaN >&2; exit 9"))
    data = project.json(
        "probe", "HEAD", "--policy", tmp_path / "policy", "--request", "-", input=asked
    )
    assert data["observation"] == {
        "kind": "cli",
        "probeId": "p-1",
        "interfaceId": "tool",
        "operationId": "op",
        "exitCode": 9,
        "stdout": {"kind": "json", "value": {"a": 1}},
        "stderr": text("NaN\n"),
        "artifacts": {},
    }
    assert (project.repo.get(data["id"]).profile, project.repo.state().verdict) == ("probe", None)
    assert sh(project, "kill -TERM $$")["exitCode"] == -15 and project.repo.clean().removed == []


@pytest.mark.parametrize(
    ("rules", "asked", "code", "status"),
    [
        (policy(), request() | {"extra": 1}, "schema-parse-failure", 1),
        (policy(), request(probeId="Not_An_Id"), "schema-parse-failure", 1),
        (policy(), request(probeId="a\n"), "schema-parse-failure", 1),
        (policy(), request("nul\0"), "schema-parse-failure", 1),
        (policy(), request("\ud800"), "schema-parse-failure", 1),
        (policy(maxOutputBytes=0), request(), "schema-parse-failure", 1),
        (policy(permittedSubcommandPaths=[]), request(), "schema-parse-failure", 1),
        ({"authorizations": []}, request(), "forbidden-target", 4),
        (policy(), {"kind": "api"}, "forbidden-target", 4),
        (policy(maxElapsedMs=100), request("-c", "sleep 600"), "budget-exhausted", 3),
        (policy(), request("-c", "yes >&2"), "budget-exhausted", 3),
        (policy(target="no-such-program"), request(), "port-failure", 3),
    ],
)
def test_faults_have_their_codes(project, tmp_path, rules, asked, code, status):
    (tmp_path / "policy").write_text(json.dumps(rules))
    error = project.json(
        "probe",
        "HEAD",
        "--policy",
        tmp_path / "policy",
        "--request",
        "-",
        input=json.dumps(asked),
        status=status,
    )
    assert error["code"] == code and error["details"]["artifactPath"]
    assert (
        len(project.repo.evidence()) == (status == 3) == os.path.exists(os.environ["AIP_RUN_DIR"])
    )


@pytest.mark.parametrize(
    ("rules", "asked", "reason"),
    [
        (policy(), request(interfaceId="other"), "interface-not-authorized"),
        (policy(), request(executable="other"), "executable-not-authorized"),
        (
            policy(permittedSubcommandPaths=[["a"]]),
            request(subcommandPath=["a", "b"]),
            "subcommand-not-authorized",
        ),
        *(
            (policy(), request(environment={name: "x"}), "environment-not-authorized")
            for name in (
                "PATH",
                "LD_PRELOAD",
                "DYLD_X",
                "PYTHONPATH",
                "NODE_OPTIONS",
                "BASH_ENV",
                "GIT_SSH_COMMAND",
            )
        ),
        (
            policy(permittedEnvironmentKeys=["A"]),
            request(environment={"B": "x"}),
            "environment-not-authorized",
        ),
        *((policy(cwd=cwd), request(), "cwd-not-authorized") for cwd in ("/", "..", "link")),
    ],
)
def test_denials_give_their_reason(project, rules, asked, reason):
    (project.root / "link").symlink_to("/")
    project.commit({"aip.toml": LINKS})
    with refused("forbidden-target", reason) as caught:
        observe(project, rules, asked)
    assert caught.value.details["reason"] == reason


def test_the_first_authorization_that_allows_wins_and_argv_is_built_in_order(project):
    rules = policy(target="false", permittedSubcommandPaths=[["other"]])
    rules["authorizations"] += policy(target="echo", permittedSubcommandPaths=[["sub"]])[
        "authorizations"
    ]
    options = {"z": True, "off": False, "n": 2.0, "zero": 0, "list": [1, None]}
    seen = observe(project, rules, request("a b", True, option=options, subcommandPath=["sub"]))
    assert seen["stdout"] == text("sub --z --n 2 --zero 0 --list [1,null] a b true\n")


def test_the_environment_is_path_and_what_is_declared(project):
    seen = observe(project, policy(target="env"), request(environment={"MODE": "x"}))
    assert seen["stdout"] == text(f"PATH={os.environ['PATH']}\nMODE=x\n")
    rules = policy(target="env", permittedEnvironmentKeys=["PATH"])
    assert observe(project, rules, request(environment={"PATH": "/nowhere"}))["stdout"] == text(
        "PATH=/nowhere\n"
    )


def test_stdin_is_as_declared_and_never_blocks(project):
    assert sh(project, "cat", stdin={"kind": "json", "value": [1]})["stdout"] == {
        "kind": "json",
        "value": [1],
    }
    assert sh(project, "cat")["stdout"] == text("")
    assert sh(project, "true", stdin=text("x" * 2_000_000))["exitCode"] == 0


def test_caps_count_raw_bytes_and_split_characters_are_intact(project):
    script = r"printf '\303'; sleep 0.1; printf '\251\303\251'"
    assert sh(project, script, maxOutputBytes=4)["stdout"] == text("\xe9\xe9")
    with refused("budget-exhausted"):
        sh(project, script, maxOutputBytes=3)
    assert (
        sh(project, "printf 1234 > a", maxOutputBytes=4, artifacts={"a": "a"})["artifacts"]["a"][
            "value"
        ]
        == 1234
    )
    with refused("budget-exhausted", "artifact"):
        sh(project, "printf 12345 > a", maxOutputBytes=4, artifacts={"a": "a"})


def test_paths_of_the_source_map_into_the_copy_unless_ignored(project):
    script = "#!/bin/sh\ncat here > out; echo {} >&2\n"
    project.commit(
        {
            ".aipignore": "venv/",
            "sub/here": "state",
            "tool": script.format("recorded"),
            "venv/tool": script.format("ignored"),
        }
    )
    project.write({"sub/here": "workspace", "tool": script.format("unsaved")})
    places = {"cwd": f"{project.root}/sub", "artifacts": {"out": f"{project.root}/sub/out"}}
    for target, said in {
        f"{project.root}/tool": "recorded",
        "../tool": "recorded",
        f"{project.root}/venv/tool": "ignored",
    }.items():
        seen = observe(project, policy(target=target, **places), request())
        assert (seen["stderr"], seen["artifacts"]) == (text(said + "\n"), {"out": text("state")})
    assert not (project.root / "sub/out").exists()
    with refused("forbidden-target"):
        observe(project, policy(cwd=f"{project.root}/venv"), request())


def test_an_artifact_counts_only_if_the_run_wrote_it(project, tmp_path):
    project.commit({"old": "same", "again": "same"})
    seen = sh(
        project,
        "printf same > again; chmod 600 old",
        artifacts={"old": "old", "again": "again", "none": "old/x"},
    )
    assert seen["artifacts"] == {
        "old": {"kind": "absent"},
        "again": text("same"),
        "none": {"kind": "absent"},
    }
    for script in (
        "mkdir d; ln -s ../old d/a",
        "mkdir d; mkfifo d/a",
        f"echo > {tmp_path}/a; ln -s {tmp_path} d",
    ):
        with refused("port-failure"):
            sh(project, script, artifacts={"a": "d/a"})


def test_the_caller_gets_secrets_and_the_store_does_not(project):
    seen = sh(
        project,
        "echo $MY_TOKEN | tee a",
        environment={"MY_TOKEN": "zyxwvuts"},
        artifacts={"a": "a"},
    )
    assert seen["stdout"] == seen["artifacts"]["a"] == text("zyxwvuts\n")
    assert b"zyxwvuts" not in project.stored_bytes()


def test_output_nested_past_the_limit_is_text(project):
    rules = policy(target=sys.executable, maxOutputBytes=300_000)
    assert (
        observe(project, rules, request("-c", "print('[' * 100000 + ']' * 100000)"))["stdout"][
            "kind"
        ]
        == "text"
    )
