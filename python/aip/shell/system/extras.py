"""Optional dependencies."""

from importlib.util import find_spec

from aip.core.errors import AipError


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        message = f"this needs the package {module}, which comes with AIP's '{extra}' extra"
        hint = f'in a clone of AIP, run: pip install ".[{extra}]"'
        raise AipError("missing-extra", message, hint, {"extra": extra})
