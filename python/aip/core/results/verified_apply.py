"""What `apply_verified` returns. It stands apart so that other commands need not load the judge."""

from aip.core.judge.reasons import Reason
from aip.core.judge.verification import Verification, VerifyStatus
from aip.core.results.types import Restoration


class VerifiedApplication(Restoration, frozen=True, kw_only=True):
    """`changes` is empty unless the status is pass, or this is a dry run."""

    status: VerifyStatus
    reason: Reason | None
    verification: Verification | None
