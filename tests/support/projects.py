"""Real repositories in temporary directories, driven through the API and the command line."""

import json
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import jsonschema
import pytest

import aip
from packs import index_of, opened

CHECKOUT = Path(__file__).parents[2]
SCHEMAS = json.loads((CHECKOUT / "docs/schemas.json").read_text())
AIP = [sys.executable, "-P", "-m", "aip"]
LINKS = '[snapshot]\nsymlinks = "record"\n'


class Project:
    def __init__(self, root, files=None, *, bare_rules=True):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()
        self.repo = aip.Repository.init(root, bare_rules=bare_rules)
        self.write(files or {})

    def write(self, files):
        write(self.root, files)

    def commit(self, files=None, title="Change", **options):
        self.write(files or {})
        return self.repo.snapshot(title, **options).state

    def sibling(self, base, files, title="Fix", **options):
        """Records `files` as a child of `base`, and leaves the workspace at `base`."""
        self.repo.restore(base)
        state = self.commit(files, title, **options)
        self.repo.restore(base)
        return state

    def changes(self):
        return {change.path: change.change for change in self.repo.status().changes}

    def paths(self, state="HEAD"):
        return [file.path for file in self.repo.files(state).files]

    def cli(self, *arguments, status=0, cwd=".", env=None, **options):
        done = subprocess.run(
            [*AIP, *map(os.fspath, arguments)],
            cwd=self.root / cwd,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=120,
            **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        """The envelope's `data`, or its `error`."""
        cut = arguments.index("--") if "--" in arguments else len(arguments)
        done = self.cli(*arguments[:cut], "--format", "json", *arguments[cut:], **options)
        document = json.loads(done.stdout)
        assert set(document) == {"ok", "data" if document["ok"] else "error"}
        assert document.get("error", {}).get("code") != "internal", document
        _validate(document, arguments[:cut])
        return document["data" if document["ok"] else "error"]

    def start(self, *arguments, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
        return subprocess.Popen([*AIP, *map(os.fspath, arguments)], cwd=self.root, **options)

    def measure(self, *arguments):
        """The output and the peak megabytes. A child starts with its parent's peak, so a small
        process goes between."""
        command = [sys.executable, "-c", _MEASURING, *AIP, *arguments]
        done = subprocess.run(command, cwd=self.root, capture_output=True, check=True)
        return done.stdout, int(done.stderr) / (1e6 if sys.platform == "darwin" else 1e3)

    def stored_bytes(self):
        """Every stored object, unpacked."""
        with opened(self) as store, index_of(self) as index:
            return b"\n".join(store.read_many(list(index.every_place())))


def write(root, files):
    """Text or bytes for a file, None to delete it. Text that starts with #! is executable."""
    for name, content in files.items():
        path = root / name
        if content is None:
            path.unlink()
            continue
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)


def _validate(document, arguments):
    """Every JSON answer in every test must fit the published schema."""
    words = [str(word) for word in (arguments[2:] if arguments[0] == "-C" else arguments)]
    names = ["apply-verify"] * ("--verify" in words) + ["-".join(words[:2]), words[0]]
    name = next(name for name in names if name in SCHEMAS["$defs"]) if document["ok"] else "failure"
    validator = jsonschema.Draft202012Validator(SCHEMAS | {"$ref": f"#/$defs/{name}"})
    validator.validate(document.get("data", document))


def contents(root):
    """Everything under `root` but the store: path to (kind, bytes). Links are not followed."""
    found = {}
    for directory, subdirectories, names in os.walk(root):
        store = {str(root): ".aip", f"{root}/.git": "aip"}.get(directory)
        if store in subdirectories:
            subdirectories.remove(store)
        for name in names + subdirectories:
            path = Path(directory, name)
            mode, key = path.lstat().st_mode, str(path.relative_to(root))
            if stat.S_ISLNK(mode):
                found[key] = ("link", os.fsencode(os.readlink(path)))
            elif stat.S_ISREG(mode):
                found[key] = ("exec" if mode & 0o111 else "file", path.read_bytes())
    return found


@contextmanager
def refused(code, match=None):
    with pytest.raises(aip.AipError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


@contextmanager
def meanwhile(directory, action):
    """Gives a program that, the first time that it runs, waits for `action` to be done."""
    reached, done, pause = (directory / name for name in ("reached", "done", "pause"))
    write(
        directory, {"pause": f"#!/bin/sh\n: > {reached}\nuntil [ -e {done} ]; do sleep 0.01; done"}
    )

    def act():
        try:
            eventually(reached.exists)
            action()
        finally:
            done.touch()

    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(act)
        yield str(pause)
        acting.result()


def written_pid(path):
    """The process ID that a child writes to `path` once it is running."""
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_alive(pid):
    """A killed process gets a moment to die. A zombie is dead, though nobody may reap it."""
    for _ in range(300):
        try:
            os.kill(pid, 0)
            if sys.platform == "linux" and ") Z " in Path(f"/proc/{pid}/stat").read_text():
                return False
        except ProcessLookupError, FileNotFoundError:
            return False
        time.sleep(0.01)
    return True


_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""
