"""Which function carries out each request about runs."""

from collections.abc import Callable
from typing import Any

from reverie.requests import Caller, Request
from reverie.requests import runs as r
from reverie.runs import approvals, driving, evidence, overseeing, reporting
from reverie.runtime import Runtime

OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    r.Enter: driving.enter,
    r.Append: driving.append,
    r.Weigh: evidence.weigh,
    r.Recheck: approvals.recheck,
    r.GetRun: reporting.get,
    r.ListRuns: reporting.list_runs,
    r.ListWaiting: reporting.list_waiting,
    r.ListRunCheckpoints: reporting.list_checkpoints,
    r.Reply: overseeing.reply,
    r.Approve: overseeing.reply,
    r.Reject: overseeing.reply,
    r.CancelRun: overseeing.cancel,
    r.PruneRun: overseeing.prune,
    r.ForgetRun: overseeing.forget,
}
