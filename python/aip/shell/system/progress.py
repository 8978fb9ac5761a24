"""Phases of work: their progress, their timings in the log, and their cancellation."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from aip.core.errors import AipError

Tick = Callable[[int], None]

Listener = Callable[[str, int, int | None], None]
"""Called as a phase goes on, with its name, the work done and the total if known; and with an
empty name when a phase that it has heard of ends."""

WAITING = "waiting for the repository lock"
"""The phase whose work is counted in milliseconds."""
_REPORT_SECONDS = 0.04


class Cancel(Protocol):
    """A cancel token, such as a `threading.Event`."""

    def is_set(self) -> bool: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_cancel: ContextVar[Cancel | None] = ContextVar("cancel", default=None)
_log: Callable[..., object] | None = None


def log_phases(log: Callable[..., object] | None) -> None:
    """From now on, on every thread, `log` gets each finished phase's name, and facts by keyword."""
    global _log
    _log = log


@contextmanager
def phase(name: str, total: int | None = None, **facts: object) -> Iterator[Tick]:
    listening, cancel, started = listener.get(), _cancel.get(), time.perf_counter()
    reported = started

    def tick(done: int) -> None:
        nonlocal reported
        if cancel and cancel.is_set():
            raise AipError("interrupted", f"cancelled while {name}")
        if listening and (now := time.perf_counter()) - reported > _REPORT_SECONDS:
            reported = now
            listening(name, done, total)

    try:
        yield tick
    finally:
        if listening and reported != started:
            listening("", 0, None)
    if _log:
        elapsed = round((time.perf_counter() - started) * 1000, 1)
        count = {} if total is None else {"count": total}
        _log(name, ms=elapsed, **count, **facts)


@contextmanager
def cancellable(cancel: Cancel | None) -> Iterator[None]:
    """Phases inside this block end with `interrupted` once the token is set."""
    token = _cancel.set(cancel)
    try:
        yield
    finally:
        _cancel.reset(token)


def silent(done: int) -> None:
    """The tick of work that is too short to report."""
