"""`apply --verify`: verifies the workspace plus a change, and writes only on a pass."""

from msgspec.structs import asdict, replace

from aip.core.judge.reasons import Reason
from aip.core.judge.verification import VerifyOptions
from aip.core.results.verified_apply import VerifiedApplication
from aip.shell.checks.verify import verify
from aip.shell.interop.resolver import Resolver
from aip.shell.run.runner import RunContext
from aip.shell.workspace.restore import RestoreRequest, change_workspace, record_applied


def apply_verified(
    context: RunContext, resolver: Resolver, request: RestoreRequest, asked: VerifyOptions
) -> VerifiedApplication:
    store, workspace, dry_run = context.store, context.source, request.dry_run
    result = change_workspace(store, workspace, replace(request, dry_run=True))
    if dry_run or not result.changes:
        if not dry_run:
            result = change_workspace(store, workspace, request)
        reason: Reason = "dry_run" if dry_run else "no_changes_to_verify"
        return VerifiedApplication(
            **asdict(result), status="not_run", reason=reason, verification=None
        )
    derived, saved = record_applied(store, workspace, request)
    checked = verify(context, resolver, derived, asked)
    if checked.status == "pass":
        result = change_workspace(
            store, workspace, replace(request, verified=store.tree_of(derived))
        )
    else:
        result = replace(
            result, changes=[], saved=saved, kept=[], split=[], merged=[], dry_run=False
        )
    return VerifiedApplication(
        **asdict(result), status=checked.status, reason=checked.reason, verification=checked
    )
