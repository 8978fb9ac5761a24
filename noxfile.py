"""Every check. Plain `nox` runs `lint` and `tests`; tests always run against a built wheel."""

import os
import shutil
import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *groups: str, extras: str = "[mcp,remote,cluster]") -> None:
    session.install(f".{extras}", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def lint(session: nox.Session) -> None:
    """Formatting, lints, types and layers, in both languages."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("python", "-m", "mypy.stubtest", "aip._native")
    session.run("lint-imports", "--no-logo", env={"PYTHONPATH": "python"})
    session.run("cargo", "fmt", "--check", external=True)
    session.run(
        "cargo", "clippy", "--all-targets", "--locked", "--", "-D", "warnings", external=True
    )


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite. Arguments after `--` go to pytest."""
    install(session, "test")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def unprivileged(session: nox.Session) -> None:
    """For root, from whom permission faults hide: the suite as an ordinary user (Linux)."""
    install(session, "test")
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    session.run(
        *as_user, f"{session.bin}/pytest", "-q", "-n", "auto", *session.posargs, external=True
    )


@nox.session
def faults(session: nox.Session) -> None:
    """Fails, and kills the process at, every write, sync and rename in turn. Needs strace."""
    install(session, "test")
    session.run("pytest", "-q", "-n", "auto", "-m", "slow", *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """The parsers' fuzzers and the model tests, for longer and with a fresh seed."""
    install(session, "test")
    generated = [f"tests/end_to_end/test_{name}.py" for name in ("fuzz", "model", "model_with_git")]
    files = session.posargs or [*generated, "tests/shell/git/test_git_rules.py", "tests/core"]
    # The few long tests come first, and would all go to one worker.
    spread = ("-n", "auto", "--dist", "worksteal")
    session.run("pytest", "-q", *spread, *files, env={"HYPOTHESIS_PROFILE": "long"})


@nox.session
def packages(session: nox.Session) -> None:
    """A wheel, an sdist and the committed tree each run the README's example elsewhere."""
    session.install("maturin", "pytest")
    checkout = Path.cwd()
    with tempfile.TemporaryDirectory() as outside:
        session.run("maturin", "build", "--release", "--out", outside)
        session.run("maturin", "sdist", "--out", outside)
        shutil.copytree(checkout / "examples", Path(outside, "examples"))
        with session.chdir(outside):
            for source in [
                *Path().glob("*.whl"),
                *Path().glob("*.tar.gz"),
                f"git+{checkout.as_uri()}",
            ]:
                session.install("--force-reinstall", str(source))
                session.run("sh", "examples/rival-fixes.sh", external=True)


@nox.session
def docs(session: nox.Session) -> None:
    """Writes the command reference and the JSON Schemas again."""
    install(session, extras="")
    session.run("python", "docs/generate.py")


@nox.session
def bench(session: nox.Session) -> None:
    """AIP beside git, jj and restic. See `nox -s bench -- --help`."""
    install(session, "bench", extras="")
    session.run("python", "benches/bench.py", *session.posargs)


@nox.session
def truth(session: nox.Session) -> None:
    """AIP's verdicts beside a clean build's. See `nox -s truth -- --help`."""
    install(session, "truth", extras="")
    session.run("python", "benches/truth/truth.py", *session.posargs)
