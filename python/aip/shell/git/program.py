"""Runs Git. Any failure is an error: AIP does not guess."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from aip.core.errors import AipError, printable

# Git's other variables may describe another repository, as they do inside a hook.
_INHERITED = (
    *("GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_ATTR_NOSYSTEM", "GIT_AUTHOR_", "GIT_COMMITTER_"),
    *("GIT_LFS_", "GIT_SSH", "GIT_SSL_", "GIT_HTTP_", "GIT_PROXY_", "GIT_ASKPASS"),
)
_QUESTION_BYTES = 8192
"""No pipe is smaller, so writing this much cannot block while Git waits to be read."""
_ANSWER_FIELDS = 4


class Answer(NamedTuple):
    status: int
    output: bytes
    complaint: str

    @property
    def text(self) -> str:
        return self.output.decode(errors="surrogateescape")


def run(
    directory: str, arguments: Sequence[str], stdin: bytes = b"", variables: Mapping[str, str] = {}
) -> Answer:
    """Git looks for a repository in `directory`, and no higher."""
    with _start(directory, arguments, variables=variables) as git:
        try:
            output, complaint = git.communicate(stdin)
        except BaseException:
            git.terminate()
            raise
    return Answer(git.returncode, output, complaint.decode(errors="replace"))


def ask(top: str, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> str:
    answer = run(top, [f"--work-tree={top}", *arguments], stdin)
    if answer.status not in (0, int(may_find_nothing)):
        raise failed(top, answer.complaint)
    return answer.text


class Background:
    """A question that Git works on while the caller goes on. The answer goes to a file, since a
    pipe would hold Git up."""

    def __init__(self, top: str, *arguments: str) -> None:
        self._top, self._output = top, open(_nameless_file(), "rb")  # noqa: SIM115
        self._git = _start(top, [f"--work-tree={top}", *arguments], stdout=self._output.fileno())

    def answer(self) -> bytes:
        _, complaint = self._git.communicate()
        if self._git.returncode:
            raise failed(self._top, complaint.decode(errors="replace"))
        self._output.seek(0)
        return self._output.read()

    def close(self) -> None:
        with self._output, self._git:
            self._git.kill()


def listed(items: Iterable[str], end: str = "\0") -> bytes:
    """For Git's standard input."""
    return end.join([*items, ""]).encode(errors="surrogateescape")


def init(directory: str) -> None:
    """Makes an empty repository in a directory of AIP's own."""
    ask(directory, "--git-dir=.git", "init", "--quiet", "--template=")


class Matcher:
    """A running `git check-ignore`, which reads the ignore files of `work_tree`."""

    def __init__(self, top: str, work_tree: str, settings: Sequence[str] = ()) -> None:
        options = ("--no-index", "--stdin", "-z", "--verbose", "--non-matching")
        # Nobody reads its warnings until it fails, so they must not fill a pipe.
        self._complaints = _nameless_file()
        try:
            arguments = (f"--work-tree={work_tree}", *settings, "check-ignore", *options)
            self._top, self._git = top, _start(top, arguments, self._complaints)
        except BaseException:
            os.close(self._complaints)
            raise

    def close(self) -> None:
        self._git.kill()
        with suppress(BrokenPipeError), self._git:
            os.close(self._complaints)

    def match(self, paths: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        """For each path, the file, line and text of the last pattern that matches; or blanks."""
        batch: list[bytes] = []
        size = 0
        for path in paths:
            # The leading `./` keeps a name that starts with a colon from being read as magic.
            question = f"./{path}\0".encode(errors="surrogateescape")
            if batch and size + len(question) > _QUESTION_BYTES:
                yield from self._exchange(batch)
                batch, size = [], 0
            batch.append(question)
            size += len(question)
        yield from self._exchange(batch)

    def _exchange(self, questions: Sequence[bytes]) -> Iterator[tuple[str, str, str]]:
        stdin, stdout = self._git.stdin, self._git.stdout
        assert stdin and stdout
        with suppress(BrokenPipeError):
            stdin.write(b"".join(questions))
            stdin.flush()
        parts, missing = [], _ANSWER_FIELDS * len(questions)
        while missing:
            if not (part := os.read(stdout.fileno(), 1 << 16)):
                self._git.wait()
                complaint = os.pread(self._complaints, 1 << 20, 0)
                raise failed(self._top, complaint.decode(errors="replace"))
            parts.append(part)
            missing -= part.count(0)
        fields = iter(b"".join(parts).decode(errors="surrogateescape").split("\0")[:-1])
        for source, line, pattern, _ in zip(fields, fields, fields, fields, strict=True):
            yield source, line, pattern


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        # Importing `tempfile` takes longer than Git does to answer.
        return os.memfd_create("git")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _start(
    top: str,
    arguments: Sequence[str],
    stderr: int = subprocess.PIPE,
    variables: Mapping[str, str] = {},
    stdout: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED)
    }
    # Git still finds the repository itself, and so checks who owns it, but it looks no higher.
    environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(top)
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_FLUSH": "1", "LANGUAGE": "en", **variables}
    # An empty fsmonitor setting keeps Git from starting a daemon or a hook.
    argv = ["git", "-C", top, "-c", "core.fsmonitor=", *arguments]
    try:
        return subprocess.Popen(
            argv,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as cause:
        hint = "install Git: AIP needs it in a checkout, and to merge or patch files"
        raise AipError("git-failed", f"git cannot be run: {cause.strerror}", hint) from None


def last_word(complaint: str) -> str:
    lines = complaint.strip().splitlines() or ["it gave no answer"]
    return printable(next((line for line in lines if line.startswith("fatal: ")), lines[-1]))


def failed(top: str, complaint: str) -> AipError:
    message = f"Git failed in {printable(top)}: {last_word(complaint)}"
    return AipError("git-failed", message, "make `git status` work there, and try again")
