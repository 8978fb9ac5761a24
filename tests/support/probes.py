"""Policies and requests for probes."""

PROGRAM = """\
#!/usr/bin/env python3
import json, os, sys, time
verb, *argv = sys.argv[1:]
if verb == "echo": print(json.dumps({"argv": argv}))
if verb == "fail": sys.exit(3)
if verb == "write": open("out.txt", "w").write("written")
if verb == "sleep": time.sleep(600)
if verb == "flood": print("x" * 100_000)
"""


def policy(**fields):
    allowed = {
        "interfaceId": "tool",
        "executable": "main",
        "target": "sh",
        "permittedSubcommandPaths": [[]],
        "cwd": ".",
        "artifacts": {},
        "maxElapsedMs": 60_000,
        "maxOutputBytes": 10_000,
    }
    return {"authorizations": [allowed | fields]}


def request(*arguments, option=None, environment=None, stdin=None, **fields):
    channels = {
        "argument": {f"n{number}": value for number, value in enumerate(arguments)},
        "option": option or {},
        "environment": environment or {},
        "stdin": stdin or {"kind": "absent"},
    }
    names = {"probeId": "p-1", "interfaceId": "tool", "operationId": "op", "executable": "main"}
    return {"kind": "cli", **names, "subcommandPath": [], "channels": channels} | fields
