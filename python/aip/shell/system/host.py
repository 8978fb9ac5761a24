"""The facts about this machine that evidence records."""

import os
import sys
from datetime import UTC, datetime


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def platform() -> str:
    return f"{sys.platform}/{os.uname().machine}"
