"""Where a command runs, and the signs that it should have run elsewhere or alone."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from aip.core import paths
from aip.core.run.redirect import is_interpreter

_DAEMON_CLIENTS = {
    *("docker", "docker-compose", "podman", "podman-compose", "nerdctl", "earthly", "dagger"),
    *("bazel", "bazelisk", "buck2", "pants", "gradle", "gradlew", "mvnd", "sbtn", "nx", "sccache"),
}
_SCRIPTED = {"sh", "bash", "zsh", "env", "make", "just", "task", "invoke"}
_INSTALLERS = re.compile(r"pip[\d.]*|pip-sync|uv|poetry|pipenv|pdm|hatch|flit|maturin|setup\.py")
_COMPILER = r"(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|rustc|javac|gfortran|swiftc|ghc)(-\d+)?"
_WRAPPERS = ("RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER", "CC", "CXX")
_BUSY_PORT = re.compile(
    r"address (already )?in use|EADDRINUSE|AddrInUse|port (\d+ )?is (already )?(in use|allocated)",
    re.IGNORECASE,
)
_OVERLAY_LIMITS = re.compile(
    r"cross-device link not permitted|Invalid cross-device link|Value too large for defined data"
)


Purpose = Literal["check", "worker", "evaluate", "probe", "attempt"]
"""A `check` gives a verdict, and a `worker` does so on a machine that lacks the workspace.
`evaluate` and `probe` keep to the protocol's fresh copy."""


class Mount(NamedTuple):
    """One source is bound over `target`. Of more, the last two are an overlay's upper and work
    directory, and the others its lower ones, topmost first."""

    target: str
    sources: tuple[str, ...]
    options: str = ""


def words_of(argvs: Sequence[Sequence[str]]) -> list[str]:
    """Also those inside a shell's command string, and the values of options."""
    every = [word for argv in argvs for word in argv]
    parts = [part for word in every for part in re.split(r"""[\s;&|()'"=]+""", word) if part]
    return list(dict.fromkeys([*every, *parts]))


def paths_among(words: Sequence[str]) -> list[str]:
    """Those that could lead out of the workspace, also from a short option such as `-C../build`."""
    plain = (re.sub(r"^-[A-Za-z](?=[./])", "", word) for word in words)
    return [word for word in plain if word.startswith(("/", "../")) and "\n" not in word]


def is_build_name(path: str) -> bool:
    name = r"([^/ ]*[-_.])?(build|builddir|target|obj)s?([-_][\w-]*)?"
    return bool(re.search(rf"(^|/){name}/?$", path))


def daemon_client(words: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """A program that hands its work to a daemon, which would see the real workspace."""
    wrappers = [word for name in _WRAPPERS for word in environment.get(name, "").split()]
    names = (paths.split(word)[1] for word in [*words, *wrappers])
    return next((name for name in names if name in _DAEMON_CLIENTS), None)


def names_compiler(words: Sequence[str]) -> bool:
    """Its output may go where nobody can see it."""
    return any(re.fullmatch(_COMPILER, paths.split(word)[1]) for word in words)


def met_busy_port(output: str) -> bool:
    return bool(_BUSY_PORT.search(output))


def met_overlay_limit(output: str) -> bool:
    """An unprivileged overlay cannot rename an old directory, or write another group's file."""
    return bool(_OVERLAY_LIMITS.search(output))


def may_install(argvs: Sequence[Sequence[str]]) -> bool:
    """Whether a command could write to the virtualenv that it runs in."""
    programs = [paths.split(argv[0])[1] for argv in argvs]
    scripts = [
        argv
        for argv, program in zip(argvs, programs, strict=True)
        if ("/" in argv[0] and "bin/" not in argv[0])
        or (is_interpreter(program) and {"pytest", "unittest"}.isdisjoint(argv[1:3]))
    ]
    named = (paths.split(word)[1] for word in words_of(argvs))
    return bool(
        scripts or _SCRIPTED.intersection(programs) or any(map(_INSTALLERS.fullmatch, named))
    )
