"""Runs the command line under strace, to watch its system calls or to make them fail."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

from projects import AIP


def _can_trace():
    probe = ["strace", "-o", os.devnull, "true"]
    return shutil.which("strace") and not subprocess.run(probe, capture_output=True).returncode


needs_strace = pytest.mark.skipif(not _can_trace(), reason="strace is missing or not permitted")


class Call(NamedTuple):
    """`path` is that of the first descriptor, if the call starts with one."""

    thread: int
    name: str
    path: str
    line: str

    @property
    def injected(self):
        return "(INJECTED)" in self.line


def trace(root, arguments, calls, *, inject=None, only=None):
    """The finished process and the `calls` that it made, on the file `only` if that is given."""
    log = root.parent / "trace"
    command = ["strace", "-f", "-qq", "-y", "-s0", "-o", log]
    # A name that starts with ? may be unknown on this architecture.
    command += ["-e", "trace=" + ",".join(f"?{name}" for name in calls)]
    command += ["-e", f"inject={inject}"] if inject else []
    command += ["-P", only] if only else []
    # The filter makes tracing much cheaper, but no signal can be injected through it.
    command += [] if "signal=" in (inject or "") else ["--seccomp-bpf"]
    # strace counts calls per thread. One core means one worker, and so a repeatable numbering.
    cores = sorted(os.sched_getaffinity(0))
    core = cores[os.getpid() % len(cores)]
    done = subprocess.run(
        [*command, *AIP, arguments[0], "--format", "json", *arguments[1:]],
        cwd=root,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: os.sched_setaffinity(0, [core]),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done, _parse(log.read_text())


def _parse(log):
    calls, unfinished = [], {}
    for line in log.splitlines():
        if started := re.match(r"(\d+) +(\w+)\((?:\d+<([^>]*)>)?", line):
            unfinished[started[1]] = len(calls)
            calls.append(Call(int(started[1]), started[2], started[3] or "", line))
        elif resumed := re.match(r"(\d+) +<\.\.\. ", line):
            at = unfinished[resumed[1]]
            calls[at] = calls[at]._replace(line=calls[at].line + line)
    return calls
