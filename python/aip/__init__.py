"""AIP records a workspace as immutable states, and runs commands in fresh copies of them.

Start from `Repository`. Names load on first use, so that importing `aip` costs nothing.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from aip.core.changes import Change as Change
    from aip.core.changes import Counts as Counts
    from aip.core.changes import File as File
    from aip.core.comparison import Comparison as Comparison
    from aip.core.errors import AipError as AipError
    from aip.core.objects import Decision as Decision
    from aip.core.objects import ExecutedEvidence as ExecutedEvidence
    from aip.core.objects import Intent as Intent
    from aip.core.objects import ReportedEvidence as ReportedEvidence
    from aip.core.probe import Probe as Probe
    from aip.core.representations import Diff as Diff
    from aip.core.restoring import Restoration as Restoration
    from aip.core.results import Snapshot as Snapshot
    from aip.core.results import Status as Status
    from aip.core.runs import CopyOptions as CopyOptions
    from aip.core.runs import Evaluation as Evaluation
    from aip.core.verdicts import Verification as Verification
    from aip.core.verdicts import VerifyOptions as VerifyOptions
    from aip.repository import Repository as Repository

_HOMES = {
    "AipError": "core.errors",
    "Change": "core.changes",
    "Comparison": "core.comparison",
    "CopyOptions": "core.runs",
    "Counts": "core.changes",
    "Decision": "core.objects",
    "Diff": "core.representations",
    "Evaluation": "core.runs",
    "ExecutedEvidence": "core.objects",
    "File": "core.changes",
    "Intent": "core.objects",
    "Probe": "core.probe",
    "ReportedEvidence": "core.objects",
    "Repository": "repository",
    "Restoration": "core.restoring",
    "Snapshot": "core.results",
    "Status": "core.results",
    "Verification": "core.verdicts",
    "VerifyOptions": "core.verdicts",
}
__all__ = [*_HOMES]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'aip' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"aip.{_HOMES[name]}"), name)
