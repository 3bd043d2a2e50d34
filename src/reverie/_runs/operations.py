"""Which function carries out each request about runs."""

from collections.abc import Callable
from typing import Any

from reverie._protocol import runs as r
from reverie._protocol.base import Caller, Request
from reverie._runs import approvals, drive, evidence, manage, report
from reverie._runtime import Runtime

OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    r.Enter: drive.enter,
    r.Append: drive.append,
    r.Weigh: evidence.weigh,
    r.Recheck: approvals.recheck,
    r.GetRun: report.get,
    r.ListRuns: report.list_runs,
    r.ListWaiting: report.list_waiting,
    r.ListRunCheckpoints: report.list_checkpoints,
    r.Reply: manage.reply,
    r.Approve: manage.reply,
    r.Reject: manage.reply,
    r.CancelRun: manage.cancel,
    r.PruneRun: manage.prune,
    r.ForgetRun: manage.forget,
}
