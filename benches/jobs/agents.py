"""What an agent's hooks cost, and the commands for going back."""

import json
from functools import partial

from measure import Sample, call
from rig import Bench, Result, Rivals

_HOOK_SECONDS = 0.015


def _hook(bench: Bench, event: str) -> Sample:
    payload = {"hook_event_name": event, "session_id": "bench", "prompt": "Edit"}
    (path := bench.scratch / "event.json").write_text(json.dumps(payload))
    return bench.watch.run(bench.aip.root, bench.aip.argv("hook", "run", "claude"), stdin=path)


def turns(bench: Bench) -> Result:
    cli, api = bench.aip, bench.api

    def allowed() -> Sample:
        return Sample(cli.snapshot().seconds + _HOOK_SECONDS)

    hooks = {
        "start": ("UserPromptSubmit", partial(api.start_turn, "bench", "Edit")),
        "end": ("Stop", partial(api.end_turn, "bench")),
    }
    for name, (event, method) in hooks.items():
        actions = {
            "aip": partial(_hook, bench, event),
            "api": partial(call, method),
            "snapshot + 15 ms": allowed,
        }
        rivals: Rivals = {
            rival: partial(bench.edited(10, lambda _, action=action: action()), cli)
            for rival, action in actions.items()
        }
        row = bench.light(f"hook at a turn's {name}, 10 edits", rivals, stores=True)
        yield row.aiming(**{"snapshot + 15 ms": 1})
    for tool in bench.tools.values():
        bench.edit(tool, 10)
    rivals = bench.both("diff --patch", partial(api.diff, style="patch"))
    yield bench.light("`diff` of 10 unsaved edits", rivals | bench.commands(git="diff", jj="diff"))
    for tool in bench.tools.values():
        tool.snapshot()
    bench.settle()
    rivals = bench.both("hook install claude", partial(api.install_hooks, "claude"))
    yield bench.light("`hook install`", rivals)
    api.remove_hooks("claude")


def bisect(bench: Bench) -> Result:
    """Sixteen steps of ten edits each. The eleventh adds the file that the command objects to."""
    cli, git, command = bench.aip, bench.tools.get("git"), ["test", "!", "-e", "culprit"]
    tools = [cli, *filter(None, [git])]
    for step in range(17):
        for tool in tools:
            bench.edit(tool, 10)
            if step == 11:
                (tool.root / "culprit").touch()
            tool.snapshot()
    bench.settle()
    rivals = bench.both(
        f"bisect --good HEAD~16 --bad HEAD -- {' '.join(command)}",
        partial(bench.api.bisect, command, good="HEAD~16", bad="HEAD"),
    )
    if git:
        steps = [["start", "HEAD", "HEAD~16"], ["run", *command], ["reset"]]
        rivals["git"] = partial(bench.watch.run, git.root, *(git.argv("bisect", *s) for s in steps))
    yield bench.heavy("`bisect` of 16", rivals)
    for tool in tools:
        (tool.root / "culprit").unlink()
        tool.snapshot()
