"""Sets AIP's verdicts against those of a clean checkout and build of each candidate."""

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Files = Mapping[str, str | None]
"""Text by path; None deletes the file."""

OUTCOMES = ("right", "undecided", "false pass", "false fail")
MODES = ("views", "no namespaces")
CONDITIONS = ("bug, unbuilt", "fix, unbuilt", "fix, built", "bug, fix built", "bug, built")
_GIT = ["git", "-c", "user.name=Truth", "-c", "user.email=truth@example.invalid"]
# The limits are those of the new user namespace alone.
_FORBID = "echo 0 | tee /proc/sys/user/max_user_namespaces /proc/sys/user/max_mnt_namespaces"
_WITHOUT_NAMESPACES = ["unshare", "-Ur", "sh", "-c", f'{_FORBID} > /dev/null && exec "$@"', "sh"]


@dataclass(frozen=True, kw_only=True)
class Project:
    """`files` have the bug, on top of `origin` at `revision` if there is one. `setup` is run
    once. In `environment`, ROOT and OUTSIDE stand for the checkout and a folder beside it."""

    name: str
    tools: Sequence[str] = ()
    files: Files
    candidates: Mapping[str, Files]
    setup: str = "true"
    command: str
    environment: Mapping[str, str] = field(default_factory=dict)
    origin: str | None = None
    revision: str = "HEAD"


class Checkout:
    def __init__(self, project: Project, home: Path, edits: Files) -> None:
        self.project, self.home, self.root = project, home, home / "checkout"
        self.root.mkdir(parents=True)
        self.environment = dict(os.environ)
        for name, value in project.environment.items():
            value = value.replace("ROOT", str(self.root)).replace("OUTSIDE", str(home / "outside"))
            self.environment[name] = value.replace("$PATH", os.environ["PATH"])
        if project.origin:
            self.run([*_GIT, "clone", "-q", project.origin, "."])
            self.run([*_GIT, "checkout", "-q", project.revision])
        else:
            self.run([*_GIT, "init", "-q"])
        self.write({**project.files, **edits})
        self.run([*_GIT, "add", "-A"])
        self.run([*_GIT, "commit", "-q", "--allow-empty", "-m", "Bug"])

    def write(self, files: Files) -> None:
        for name, text in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink(missing_ok=True)
            else:
                path.write_text(text)

    def run(self, argv: Sequence[str], *, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            argv,
            cwd=self.root,
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if check and done.returncode:
            raise RuntimeError(f"{self.project.name}: {argv}: {done.stdout}{done.stderr}")
        return done

    def passes(self, script: str) -> bool:
        return not self.run(["sh", "-c", script], check=False).returncode

    def aip(self, *arguments: str, prefix: Sequence[str] = (), check: bool = True) -> str:
        return self.run(
            [*prefix, sys.executable, "-P", "-m", "aip", *arguments], check=check
        ).stdout

    def fingerprint(self) -> dict[str, object]:
        """Of all that the user's next build, test or Git command could see."""
        found: dict[str, object] = {}
        for directory, below, names in os.walk(self.home):
            below[:] = [name for name in below if f"{directory}/{name}" != f"{self.root}/.git/aip"]
            for path in (Path(directory, name) for name in names):
                content = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
                found[str(path)] = path.lstat().st_mtime_ns, hashlib.sha256(content).digest()
        return found


@dataclass
class Tally:
    """`remarks` name each verdict that was not right, and files that a run changed."""

    counts: Counter[str] = field(default_factory=Counter)
    touched: int = 0
    used_views: bool = False
    remarks: list[str] = field(default_factory=list)


def oracle(project: Project, scratch: Path) -> dict[str, str]:
    verdicts = {}
    for name, edits in {"bug": {}, **project.candidates}.items():
        clean = Checkout(project, scratch / name, edits)
        verdicts[name] = (
            "pass" if clean.passes(project.setup) and clean.passes(project.command) else "fail"
        )
    if (verdicts["bug"], verdicts["right"]) != ("fail", "pass"):
        raise RuntimeError(f"{project.name} does not build as it should here: {verdicts}")
    return verdicts


def recorded(project: Project, scratch: Path) -> Checkout:
    """A checkout that has the bug, with a state for each candidate."""
    workspace = Checkout(project, scratch / "workspace", {})
    workspace.environment["AIP_RUN_DIR"] = str(scratch / "runs")
    workspace.aip("init")
    workspace.aip("snapshot", "-m", "Bug", "--label", "bug")
    for name, edits in project.candidates.items():
        workspace.write(edits)
        workspace.aip("snapshot", "-m", "Fix", "--label", _label(name))
        workspace.aip("restore", "bug")
    workspace.run(["sh", "-c", project.setup])
    return workspace


def _label(candidate: str) -> str:
    return candidate.replace(" ", "-")


def measure(project: Project, scratch: Path, conditions: Sequence[str]) -> dict[str, Tally]:
    truth, tallies = oracle(project, scratch / "oracle"), {mode: Tally() for mode in MODES}
    workspace = recorded(project, scratch)
    for condition in _brought_to(workspace, conditions):
        for mode, tally in tallies.items():
            before = workspace.fingerprint()
            for row in compare(workspace, mode):
                [name] = row["labels"]
                outcome = _outcome(row["result"], truth[name])
                tally.counts[outcome] += 1
                tally.used_views |= row["place"] == "view"
                if outcome != "right":
                    tally.remarks.append(f"{condition}: {name}: {outcome}: {row['cause']}")
            touched = {path for path, _ in before.items() ^ workspace.fingerprint().items()}
            tally.touched += len(touched)
            tally.remarks += [f"{condition}: changed {path}" for path in sorted(touched)[:3]]
    return tallies


def _brought_to(workspace: Checkout, wanted: Sequence[str]) -> Iterator[str]:
    """Each condition follows from the one before it."""
    for condition in CONDITIONS:
        workspace.aip("restore", "right" if condition.startswith("fix") else "bug")
        if condition.endswith(", built"):
            workspace.passes(workspace.project.command)
        if condition in wanted:
            yield condition


def compare(workspace: Checkout, mode: str) -> list[dict]:
    """The base's row, and then each candidate's."""
    project, prefix = workspace.project, []
    if mode == "no namespaces" and workspace.passes("unshare -Ur true"):
        prefix = _WITHOUT_NAMESPACES
    arguments = [
        "compare",
        *map(_label, project.candidates),
        f"--jobs={os.cpu_count()}",
        "--format",
        "json",
        "--",
        "sh",
        "-c",
        project.command,
    ]
    answer = json.loads(workspace.aip(*arguments, prefix=prefix, check=False))
    if not answer["ok"]:
        raise RuntimeError(f"{project.name}: {answer['error']['message']}")
    return [answer["data"]["base"], *answer["data"]["candidates"]]


def _outcome(result: str, truth: str) -> str:
    return "right" if result == truth else "undecided" if result == "unknown" else f"false {result}"
