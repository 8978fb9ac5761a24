"""The server, driven by the SDK's own client."""

import json
import os
import re

import anyio
from mcp import Client, StdioServerParameters

from probes import policy, request
from projects import AIP, eventually, is_alive, written_pid


def session(project, scenario, *flags):
    async def run():
        arguments = [*AIP[1:], "-C", str(project.root), "mcp", *map(str, flags)]
        async with Client(
            StdioServerParameters(command=AIP[0], args=arguments, env=dict(os.environ))
        ) as client:
            with anyio.fail_after(90):
                await scenario(client)

    anyio.run(run)


async def data(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def error(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


def test_by_default_it_reads_and_records_but_neither_runs_nor_writes(project, tmp_path):
    config = f"[verify]\ncommands = ['touch {tmp_path}/ran']"
    project.write({"aip.toml": config, "text": "\xe9" * 5} | {f"f{n}": "x" for n in range(3)})

    async def scenario(client):
        tools = (await client.list_tools()).tools
        assert all(tool.output_schema and tool.description for tool in tools)
        assert not {tool.name for tool in tools} & {
            "evaluate",
            "compare",
            "attempt",
            "probe",
            "restore",
            "apply",
            "undo",
            "materialize",
        }
        assert (await data(client, "status"))["total"] == 5
        assert (await data(client, "snapshot", title="Import"))["state"] == project.repo.resolve()
        first = await data(client, "state_files", limit=4)
        last = await data(client, "state_files", offset=first["next_offset"])
        assert ([file["path"] for file in first["items"] + last["items"]], last["next_offset"]) == (
            project.paths(),
            None,
        )
        part = await data(client, "object_cat", id=last["items"][0]["artifact"], limit=3)
        assert part == {"text": "\xe9\xe9", "total": 10, "next_offset": 4}
        assert (await data(client, "diff", a="HEAD"))["items"][0]["representations"][0][
            "type"
        ] == "patch"
        assert (await data(client, "verify", state="HEAD"))["reason"] == "policy_refused"
        assert "Object contains unknown field `run`" in await error(
            client, "verify", state="HEAD", run=["true"]
        )
        assert "no tool named evaluate" in await error(
            client, "evaluate", state="HEAD", argv=["true"]
        )
        assert "not-found: no state is named 'nope'" in await error(
            client, "state_show", state="nope"
        )
        head, repo = project.repo.resolve(), project.repo
        claim = await data(client, "evidence_add", command="make", result="fail")
        decision = await data(client, "choose", state="HEAD", reason="Only")
        states = (await data(client, "history"))["items"]
        assert [(each["title"], each["head"]) for each in states] == [
            (None, False),
            ("Import", True),
        ]
        [intent] = (await data(client, "intent_list"))["items"]
        assert (intent["title"], intent["states"]) == ("Import", [head])
        assert (await data(client, "evidence_list"))["items"] == [claim]
        assert (claim["state"], claim["command"], claim["result"]) == (head, "make", "fail")
        assert (await data(client, "decision_list"))["items"] == [decision]
        assert (decision["chosen"], decision["evidence"]) == (head, [claim["id"]])
        shown = await data(client, "state_show")
        assert (shown["id"], shown["evidence"], shown["decisions"]) == (head, [claim], [decision])
        assert await data(client, "object_verify") == {"objects": repo.verify_objects().objects}
        assert (await data(client, "object_show", id=intent["id"]))["object"]["title"] == "Import"
        checked = (await data(client, "ignore_check", paths=["text", ".aip"]))["items"]
        assert [each["ignored"] for each in checked] == [False, True]
        assert not re.search(r"\s--?[a-z]", await error(client, "snapshot"))

    session(project, scenario)
    assert not (tmp_path / "ran").exists()


def test_flags_allow_more_and_cancelling_stops_the_group(project, tmp_path):
    project.commit({"f": "0", "aip.toml": "[verify]\ncommands = ['true']"})
    (tmp_path / "policy").write_text(json.dumps(policy()))

    async def scenario(client):
        assert (await data(client, "probe", state="HEAD", request=request("-c", "cat f")))[
            "observation"
        ]["stdout"]["value"] == 0
        assert "forbidden-target" in await error(
            client, "probe", state="HEAD", request=request(executable="other")
        )
        assert (await data(client, "verify", state="HEAD"))["status"] == "pass"
        await data(
            client,
            "attempt",
            argv=["sh", "-c", "cat; echo noise; echo 1 > f"],
            title="Fix",
            label="a",
        )
        assert (await data(client, "compare", states=["a"], argv=["grep", "1", "f"]))[
            "result"
        ] == "pass"
        assert len((await data(client, "apply", state="a"))["changes"]) == 1
        script = f"sleep 600 & echo $! > {tmp_path}/pid; wait"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(
                client.call_tool, "evaluate", {"state": "HEAD", "argv": ["sh", "-c", script]}
            )
            pid = await anyio.to_thread.run_sync(written_pid, tmp_path / "pid")
            tasks.cancel_scope.cancel()
        await anyio.to_thread.run_sync(eventually, lambda: not is_alive(pid))
        assert (await data(client, "status"))["total"] == 1

    session(
        project,
        scenario,
        "--policy",
        tmp_path / "policy",
        "--allow-run",
        "--allow-write",
        "--trust-repo-config",
    )
    assert project.repo.get(project.repo.evidence()[-1].id).termination == "cancelled"
