"""Runs as each Python of a checked command starts, whatever its version."""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))

if __name__ == "sitecustomize":
    _this = sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    try:
        # The one that this stands in front of.
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, _this)
        if sys.version_info >= (3, 7):  # noqa: UP036
            sys.path.append(_HERE)
            __import__("aip_python").install()
            sys.path.remove(_HERE)
