"""`apply --verify`: verifies the workspace plus a change, and writes only on a pass."""

from msgspec.structs import asdict, replace

from aip.core.judge.verdicts import Reason, VerifyOptions
from aip.core.model.ids import StateId
from aip.core.results.verified_apply import VerifiedApplication
from aip.shell.checks.verify import verify
from aip.shell.run.runner import RunContext
from aip.shell.workspace.restore import RestoreRequest, change_workspace, record_applied


def apply_verified(
    context: RunContext, state: StateId, asked: VerifyOptions, *, dry_run: bool
) -> VerifiedApplication:
    store, workspace = context.store, context.source
    request = RestoreRequest(action="apply", state=state)
    result = change_workspace(store, workspace, replace(request, dry_run=True))
    if dry_run or not result.changes:
        if not dry_run:
            result = change_workspace(store, workspace, request)
        reason: Reason = "dry_run" if dry_run else "no_changes_to_verify"
        return VerifiedApplication(
            **asdict(result), status="not_run", reason=reason, verification=None
        )
    derived, saved = record_applied(store, workspace, state)
    checked = verify(context, derived, asked)
    if checked.status == "pass":
        result = change_workspace(
            store, workspace, replace(request, verified=store.tree_of(derived))
        )
    else:
        result = replace(result, changes=[], saved=saved, kept=[], split=[], dry_run=False)
    return VerifiedApplication(
        **asdict(result), status=checked.status, reason=checked.reason, verification=checked
    )
