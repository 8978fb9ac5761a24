"""What the process exits with."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aip.core.errors import Code
    from aip.core.judge.reasons import Reason
    from aip.core.judge.verification import VerifyStatus
    from aip.core.model.objects import Result

DONE, ERROR, FAIL, NO_VERDICT, REFUSED = range(5)

_OF_RESULT = {"pass": DONE, "fail": FAIL, "unknown": NO_VERDICT}
_OF_ERROR = {
    "forbidden-target": REFUSED,
    "budget-exhausted": NO_VERDICT,
    "aborted": NO_VERDICT,
    "port-failure": NO_VERDICT,
}
_OF_REASON = {None: DONE, "dry_run": DONE, "no_changes_to_verify": DONE, "policy_refused": REFUSED}


def of_result(result: Result) -> int:
    return _OF_RESULT[result]


def of_error(code: Code) -> int:
    return _OF_ERROR.get(code, ERROR)


def of_verification(status: VerifyStatus, reason: Reason | None) -> int:
    return _OF_REASON.get(reason, FAIL if status == "fail" else NO_VERDICT)
