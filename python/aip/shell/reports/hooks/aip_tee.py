"""Runs `go test` or `cargo test` so that it names every test, keeps what it prints, and passes on
what the caller asked to see. It is copied for an interpreter of its own."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

Filter = Callable[[int, bytes], None]
"""Gets a stream's number and one of its lines."""

_CARGO_CHATTER = {
    1: re.compile(rb"test .* \.\.\. (\x1b\S*?)?(ok|ignored)\b"),
    2: re.compile(rb"(\x1b\[[\d;]*m)* {3,}[A-Z][a-z]+(-tests)?[ \x1b]"),
}
_TAKING_VALUES = ("-C", "-Z", "--color", "--config")


def _show(stream: int, data: bytes) -> None:
    file = sys.stdout.buffer if stream == 1 else sys.stderr.buffer
    file.write(data)
    file.flush()


def _tee(argv: Sequence[str], spools: Sequence[str], show: Filter) -> int:
    """Stops when the program does, although a daemon that it started may keep its pipes open."""
    with ExitStack() as stack:
        files = [stack.enter_context(open(path, "ab", 0)) for path in spools]
        process = subprocess.Popen(
            argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, close_fds=False
        )
        pipes = {p.fileno(): n for n, p in enumerate([process.stdout, process.stderr], 1) if p}
        rests = {1: b"", 2: b""}
        while pipes:
            has_ended = process.poll() is not None
            ready, _, _ = select.select(pipes, [], [], 0 if has_ended else 0.1)
            if has_ended and not ready:
                break
            for pipe in ready:
                stream, data = pipes[pipe], os.read(pipe, 1 << 16)
                files[stream - 1].write(data)
                *lines, rests[stream] = (rests[stream] + data).split(b"\n")
                for line in lines:
                    show(stream, line + b"\n")
                if not data:
                    del pipes[pipe]
        for stream, rest in rests.items():
            show(stream, rest)
        return process.wait()


class _GoText:
    """Turns events back into text. Unless `verbose`, a test's output is shown only if it fails."""

    def __init__(self, *, verbose: bool) -> None:
        self._verbose, self._held = verbose, dict[tuple[str, str], list[bytes]]()

    def __call__(self, stream: int, line: bytes) -> None:
        try:
            event = json.loads(line)
            action, key = event["Action"], (event.get("Package"), event.get("Test"))
        except ValueError, LookupError, TypeError:
            return _show(stream, line)
        text = event.get("Output", "").encode(errors="replace")
        if self._verbose or not key[1]:
            self._release(lambda test: test[0] == key[0])
            _show(2 if action == "build-output" else 1, text)
        elif action in ("pass", "skip"):
            self._held.pop(key, None)
        elif action == "fail" and "/" not in key[1]:
            self._release(lambda test: (test[0], test[1].partition("/")[0]) == key)
        elif not text.startswith(b"=== "):
            lines = self._held.setdefault(key, [])
            lines.insert(0 if text.lstrip().startswith(b"--- FAIL") else len(lines), text)
        return None

    def _release(self, is_wanted: Callable[[tuple[str, str]], bool]) -> None:
        for test in sorted(filter(is_wanted, self._held)):
            _show(1, b"".join(self._held.pop(test)))


def _go(program: str, before: list[str], after: list[str], spool: str) -> int | None:
    own = after[: after.index("-args")] if "-args" in after else after
    words = [*os.environ.get("GOFLAGS", "").split(), *own]
    flags = {
        re.sub(r"^-+(test\.)?|=.*", "", word)
        for word in words
        if word.startswith("-") and not word.endswith("=false")
    }
    if flags & {"c", "n", "list", "bench", "fuzz", "h", "help"}:
        return None
    show = _show if "json" in flags else _GoText(verbose="v" in flags)
    at = 2 if after[:1] == ["-C"] else 0
    argv = [program, *before, *after[:at], "-json", *after[at:]]
    return _tee(argv, [f"{spool}.go", os.devnull], show)


def _cargo(program: str, before: list[str], after: list[str], spool: str) -> int | None:
    if os.path.exists(f"{os.path.dirname(__file__)}/keep-going") and "--no-fail-fast" not in after:
        before = [*before, "--no-fail-fast"]
    given = [*before, *after]
    if {"--no-run", "--list", "-h", "--help"}.intersection(given):
        return None
    words = [word for word in given if word not in ("-q", "--quiet")]

    def quietly(stream: int, line: bytes) -> None:
        if not _CARGO_CHATTER[stream].match(line):
            _show(stream, line)

    spools = [f"{spool}.cargo", f"{spool}.errors"]
    code = _tee([program, *words], spools, _show if words == given else quietly)
    with open(f"{spool}.ending", "w") as file:
        file.write("complete" if code == 0 or "--no-fail-fast" in given else "stopped")
    return code


def main(name: str, program: str, *words: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    at, code = 0, None
    while at < len(words) and words[at].startswith(("-", "+")):
        at += 2 if words[at] in _TAKING_VALUES else 1
    if words[at : at + 1] in (("test",), ("t",)):
        # The runners that tests start, which may be meant to fail, report nothing.
        spool = f"{os.environ.pop('AIP_REPORTS')}/{os.urandom(8).hex()}"
        run = _go if name == "go" else _cargo
        with suppress(FileNotFoundError):
            code = run(program, list(words[: at + 1]), list(words[at + 1 :]), spool)
    if code is None:
        os.execvp(program, [program, *words])
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
