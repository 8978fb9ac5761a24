"""Runs the command line on a real pseudo-terminal."""

import os
import pty
import select
import subprocess
import sys
from contextlib import suppress

from projects import AIP

_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


def on_terminal(project, *arguments, replies=(), env=None):
    """`replies` are pairs of text to wait for and bytes to type. Gives status and screen."""
    main, side = pty.openpty()
    child = subprocess.Popen(
        [sys.executable, "-c", _TAKE_TERMINAL, *AIP, *arguments],
        cwd=project.root,
        env=os.environ | {"TERM": "xterm"} | (env or {}),
        stdin=side,
    )
    os.close(side)
    screen, seen, pending = b"", 0, list(replies)
    try:
        with suppress(OSError):
            while select.select([main], [], [], 60)[0] and (part := os.read(main, 4096)):
                screen += part
                if pending and pending[0][0].encode() in screen[seen:]:
                    seen = len(screen)
                    os.write(main, pending.pop(0)[1])
        return child.wait(10), screen.decode()
    finally:
        child.kill()
        os.close(main)
