"""Turns signals into cancellation."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any


class _Cancellation:
    """A cancel token that a signal handler can set without taking a lock."""

    def __init__(self) -> None:
        self._signals = 0

    def is_set(self) -> bool:
        return self._signals > 0

    def hear(self, number: int, frame: object) -> None:
        self._signals += 1
        if self._signals > 2:
            raise KeyboardInterrupt


@contextmanager
def cancellation(*, child_owns_terminal: bool = False) -> Iterator[_Cancellation]:
    """Wires SIGINT, SIGTERM and SIGHUP to a token; the third signal gives up at once. A child that
    owns the terminal gets Ctrl-C itself, and decides what it means."""
    token = _Cancellation()
    handlers = dict.fromkeys((signal.SIGINT, signal.SIGTERM, signal.SIGHUP), token.hear)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        del handlers[signal.SIGHUP]
    if child_owns_terminal and sys.stdin and sys.stdin.isatty():
        handlers[signal.SIGINT] = handlers[signal.SIGQUIT] = lambda number, frame: None
    with _handling(handlers):
        yield token


def default_signals() -> AbstractContextManager[None]:
    """For a prompt, which Ctrl-C should end at once."""
    return _handling(dict.fromkeys((signal.SIGINT, signal.SIGTERM), signal.default_int_handler))


@contextmanager
def _handling(handlers: Mapping[signal.Signals, Callable[[int, Any], object]]) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
