from typing import get_args

from aip.cli import exit_codes
from aip.core.judge.reasons import Reason
from aip.core.judge.verification import status_of


def test_every_reason_has_its_exit_code():
    codes = {
        reason: exit_codes.of_verification(status_of(reason), reason)
        for reason in [None, *get_args(Reason)]
    }
    assert {reason for reason, code in codes.items() if code != 3} == {
        None,
        "dry_run",
        "no_changes_to_verify",
        "command_failed",
        "changed_file_does_not_compile",
        "policy_refused",
    }
    assert (codes[None], codes["dry_run"], codes["command_failed"], codes["policy_refused"]) == (
        0,
        0,
        2,
        4,
    )
