"""AIP and its peers, each in a copy of the tree of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measure import Argv, Sample, Stopwatch

_GIT_AT_ONCE, _GIT_PART = 250_000, 25_000


class Tool:
    name: str
    store: str
    """Where it keeps its data, from the tree."""

    def __init__(
        self, scratch: Path, source: Path, watch: Stopwatch, home: str | None = None
    ) -> None:
        self.watch, self.root = watch, scratch / (home or self.name) / "tree"
        self.root.parent.mkdir()
        self.take(source)

    def take(self, source: Path) -> None:
        subprocess.run(["cp", "-a", source, self.root], check=True)

    def run(self, *arguments: str | Path) -> Sample:
        return self.watch.run(self.root, self.argv(*arguments))

    def argv(self, *arguments: str | Path) -> Argv:
        return [self.name, *arguments]

    def output(self, *arguments: str | Path) -> str:
        self.run(*arguments)
        return self.watch.output()

    def reset(self) -> None:
        shutil.rmtree(self.root / self.store, ignore_errors=True)
        self.init()

    def init(self) -> None:
        self.run("init")

    def first_snapshot(self) -> Sample:
        return self.snapshot()

    def snapshot(self) -> Sample:
        raise NotImplementedError

    def recorded(self) -> list[str]:
        raise NotImplementedError

    def store_bytes(self) -> int:
        return sum(
            path.stat().st_size for path in (self.root / self.store).rglob("*") if path.is_file()
        )


class Aip(Tool):
    name, store = "aip", ".aip"

    def take(self, source: Path) -> None:
        """It comes last, and saves the disk a copy."""
        source.rename(self.root)

    def argv(self, *arguments: str | Path) -> Argv:
        return [Path(sys.executable).with_name("aip"), *arguments]

    def init(self) -> None:
        made = json.loads(self.output("init", "--format", "json"))["data"]
        self.store = os.path.relpath(self.root / made.get("store", ".aip"), self.root)

    def enter_git(self) -> None:
        """Makes the tree a Git checkout, as most users' are."""
        commit = (
            "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm All"
        )
        add = "git -c core.bigFileThreshold=1 -c core.compression=1 add -A"
        self.watch.run(self.root, ["sh", "-c", f"git init -q && {add} && {commit}"])

    def snapshot(self) -> Sample:
        return self.run("snapshot", "-m", "Edit")

    def recorded(self) -> list[str]:
        listing = json.loads(self.output("state", "files", "HEAD", "--format", "json"))
        return [file["path"] for file in listing["data"]["files"] if file["path"] != ".aipignore"]


class Previous(Aip):
    """Another build of AIP, to show what a change costs."""

    name = "previous"

    def __init__(
        self, program: Path, scratch: Path, source: Path, watch: Stopwatch, home: str | None = None
    ) -> None:
        self.program = program
        super().__init__(scratch, source, watch, home)

    take = Tool.take

    def argv(self, *arguments: str | Path) -> Argv:
        return [self.program, *arguments]


class Git(Tool):
    name, store = "git", ".git"

    def init(self) -> None:
        self.run("-c", "feature.manyFiles=true", "init", "-q")
        tuning = {"feature.manyFiles": "true", "maintenance.auto": "false", "gc.auto": "0"}
        identity = {"user.name": "bench", "user.email": "bench@example.com"}
        for key, value in {**tuning, **identity, "checkout.workers": "4"}.items():
            self.run("config", key, value)

    def first_snapshot(self) -> Sample:
        """So tuned, one `git add` takes time in the square of its files. A large tree goes in by
        parts, which leaves the last `add` nothing to do."""
        settings = ["-c", "core.bigFileThreshold=1", "-c", "core.compression=1"]
        if sum(len(names) for _, _, names in os.walk(self.root)) <= _GIT_AT_ONCE:
            return self.snapshot(*settings)
        add = f"git {' '.join(settings)} update-index --add --"
        script = f"git ls-files -oz | xargs -0 -n {_GIT_PART} -s 2000000 {add}"
        parts, rest = self.watch.run(self.root, ["sh", "-c", script]), self.snapshot(*settings)
        return Sample(parts.seconds + rest.seconds, max(parts.peak or 0, rest.peak or 0))

    def snapshot(self, *settings: str) -> Sample:
        commit = self.argv(*settings, "commit", "-q", "--allow-empty", "-m", "Edit")
        return self.watch.run(self.root, self.argv(*settings, "add", "-A"), commit)

    def recorded(self) -> list[str]:
        return self.output("ls-tree", "-rz", "--name-only", "HEAD").split("\0")[:-1]


class Jj(Tool):
    name, store = "jj", ".jj"

    def argv(self, *arguments: str | Path) -> Argv:
        settings = [
            "user.name=bench",
            "user.email=bench@example.com",
            "snapshot.max-new-file-size=0",
        ]
        return ["jj", "--quiet", *(f"--config={setting}" for setting in settings), *arguments]

    def reset(self) -> None:
        # Initializing takes jj's first snapshot, so the store is made in an empty directory.
        shutil.rmtree(self.root / self.store, ignore_errors=True)
        empty = self.root.with_name("empty")
        self.watch.run(self.root.parent, self.argv("git", "init", "--no-colocate", empty))
        os.rename(empty / self.store, self.root / self.store)

    def snapshot(self) -> Sample:
        return self.run("commit", "-m", "Edit")

    def recorded(self) -> list[str]:
        return self.output("file", "list", "-T", 'path ++ "\\0"').split("\0")[:-1]


class Restic(Tool):
    name, store = "restic", "../repository"

    def argv(self, *arguments: str | Path) -> Argv:
        return ["restic", "-q", "--insecure-no-password", "-r", self.store, *arguments]

    def snapshot(self) -> Sample:
        return self.run("backup", ".")

    def recorded(self) -> list[str]:
        nodes = map(json.loads, self.output("ls", "--json", "latest").splitlines())
        return [node["path"][1:] for node in nodes if node.get("type") in ("file", "symlink")]


PEERS = {"git": Git, "jj": Jj, "restic": Restic}
