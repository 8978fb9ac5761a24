"""AIP passes the conformance suite, and for each outcome a broken subject fails it."""

import time
from unittest import mock

import pytest

from aip import AipError, testing
from aip.shell.run import process
from probes import PROGRAM, policy, request

INJECTION = "$(touch pwned); 'a b' | *"


def verb(name, *arguments):
    return request(*arguments, subcommandPath=[name])


def subject(build):
    return testing.Subject(
        name="subject",
        build=build,
        authorized=verb("echo"),
        unmapped_interface=verb("echo") | {"interfaceId": "other"},
        unmapped_executable=verb("echo") | {"executable": "other"},
        unauthorized_subcommand=verb("other"),
        nonzero_exit=verb("fail"),
        injection=verb("echo", INJECTION),
        injection_value=INJECTION,
        artifact=verb("write"),
        artifact_id="out",
        artifact_text="written",
        over_elapsed=verb("sleep"),
        over_output=verb("flood"),
    )


def test_aip_conforms_with_real_processes(project):
    broken = {
        "fails": "no shebang",
        "in-band-error": "#!/no/such/interpreter\n",
        "hangs": "#!/bin/sh\nsleep 600\n",
    }
    project.write({"resolves": PROGRAM, **broken})
    (project.root / "fails").chmod(0o755)
    project.commit()

    def build(scenario):
        verbs = [["echo"], ["fail"], ["write"], ["flood"]]
        rules = policy(
            target=f"./{scenario}", permittedSubcommandPaths=verbs, artifacts={"out": "out.txt"}
        )
        rules["authorizations"] += policy(
            target="./resolves", permittedSubcommandPaths=[["sleep"]], maxElapsedMs=200
        )["authorizations"]
        spy = mock.patch.object(process, "run", wraps=process.run)
        runs = spy.start()
        return testing.Built(
            lambda asked, cancel: (
                project.repo.probe("HEAD", rules, asked, cancel=cancel).observation
            ),
            lambda: runs.call_count,
            spy.stop,
        )

    report = testing.run_conformance(subject(build)._replace(abort_seconds=10))
    assert (len(report.outcomes), report.passed) == (15, True), str(report)


def model(flaw):
    """A probe with no processes, which is right but for one flaw."""

    def build(scenario):
        calls = []

        def fault(code):
            return AipError(code, "", details={"artifactPath": "ProbeRequest"})

        def probe(asked, cancel):
            [name], words = asked["subcommandPath"], list(asked["channels"]["argument"].values())
            denials = {
                "interface": asked["interfaceId"],
                "executable": asked["executable"],
                "subcommand": name,
            }
            if any(value == "other" and not flaw.endswith(part) for part, value in denials.items()):
                raise fault("forbidden-target")
            calls.extend(
                [1] * (1 + flaw.endswith("on-success" if scenario == "resolves" else "on-failure"))
            )
            if scenario == "hangs":
                time.sleep(2) if flaw.endswith("abort") else cancel.wait()
                raise fault("aborted")
            if scenario == "in-band-error" and flaw.endswith("in-band-error"):
                return {"error": "it failed"}
            if scenario != "resolves":
                raise OSError() if flaw.endswith("typed-fault") else fault("port-failure")
            caps = {"sleep": "cap-elapsed", "flood": "cap-output-bytes"}
            if name in caps and not flaw.endswith(caps[name]):
                raise fault("budget-exhausted")
            if name == "fail" and flaw.endswith("nonzero-exit"):
                raise fault("port-failure")
            words = " ".join(words).split() if flaw.endswith("literally") else words
            return {key: asked[key] for key in ("kind", "interfaceId", "operationId")} | {
                "probeId": "another" if flaw.endswith("invocation") else asked["probeId"],
                "exitCode": "0" if flaw.endswith("valid-result") else int(name == "fail"),
                "stdout": {"kind": "json", "value": {"argv": words}},
                "stderr": {"kind": "absent"},
                "artifacts": {}
                if flaw.endswith("artifact")
                else {"out": {"kind": "text", "value": "written"}},
            }

        return testing.Built(probe, lambda: len(calls))

    return subject(build)


SOUND = testing.run_conformance(model("none"))


def test_the_model_without_a_flaw_conforms():
    assert SOUND.passed, str(SOUND)


@pytest.mark.parametrize("outcome", [outcome.id for outcome in SOUND.outcomes])
def test_each_outcome_catches_its_flaw(outcome):
    report = testing.run_conformance(model(outcome))
    assert outcome in [each.id for each in report.outcomes if not each.passed and each.detail]
