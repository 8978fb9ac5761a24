"""Optional dependencies."""

from importlib.util import find_spec

from aip.core.errors import missing_extra


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise missing_extra(module, extra)
