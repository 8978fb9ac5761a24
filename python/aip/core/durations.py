"""Durations as Go writes them: `500ms`, `90s`, `1h30m`, `1.5s`."""

import re

from aip.core.errors import AipError, printable

_SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    "\xb5s": 1e-6,
    "\u03bcs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_TERM = rf"([0-9]++\.?+[0-9]*+|\.[0-9]++)({'|'.join(_SECONDS)})"
LONGEST = (2**63 - 1) / 1e9


def parse(text: str) -> float:
    """The number of seconds."""
    if text == "0":
        return 0.0
    if re.fullmatch(rf"\+?(?:{_TERM})++", text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
        if seconds <= LONGEST:
            return seconds
    message = f"'{printable(text[:80])}' is not a duration between 0 and 292 years"
    raise AipError("invalid-argument", message, "write it like 500ms, 90s, 5m or 1h30m")


def seconds(duration: float | str) -> float:
    return parse(duration) if isinstance(duration, str) else duration


def show(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest}s" if rest else f"{minutes}m"
