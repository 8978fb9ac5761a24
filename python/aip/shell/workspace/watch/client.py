"""Asks a repository's watcher questions. Imports almost nothing, like the stamp cache."""

import _socket
import marshal
import os

_PATIENCE_SECONDS = 10


def address(directory: int) -> str:
    """A socket's path is limited to 108 bytes, so it is reached through its directory."""
    return f"/proc/self/fd/{directory}/socket"


def ask(watch: str, *request: str | tuple[int, int] | list[str]) -> object:
    """The watcher's answer, or None if there is none."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(_PATIENCE_SECONDS)
        directory = os.open(watch, os.O_RDONLY | os.O_DIRECTORY)
        try:
            connection.connect(address(directory))
        finally:
            os.close(directory)
        connection.sendall(marshal.dumps(request), _socket.MSG_NOSIGNAL)
        connection.shutdown(_socket.SHUT_WR)
        return marshal.loads(b"".join(iter(lambda: connection.recv(1 << 16), b"")))
    except OSError, EOFError, ValueError:
        return None
    finally:
        connection.close()


def changes(
    watch: str, root: int, token: str, unwatched: list[str]
) -> tuple[str, list[str] | None, list[str]]:
    """A new token, the directories touched since `token`, and those replaced with all they hold.

    The watcher first starts to watch `unwatched`. If it cannot vouch for the whole time since
    `token`, the touched directories are None; if it does not answer, the token is empty too.
    """
    found = os.fstat(root)
    answer = ask(watch, "changes", (found.st_dev, found.st_ino), token, unwatched)
    return answer if isinstance(answer, tuple) else ("", None, [])
