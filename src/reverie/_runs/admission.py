"""What the store adds to an entry that a run's process sends: the versions of its evidence, and its copies."""

from collections.abc import Sequence
from typing import Any

from reverie._protocol.base import Caller
from reverie._protocol.runs import Copy
from reverie._runs import approvals
from reverie._runs.journal import StoredRun
from reverie._store import copies
from reverie._text.record_copies import FORGOTTEN, Marks, is_replies_id, without
from reverie._write import derived


def completed(run: StoredRun, caller: Caller, kind: str, body: dict[str, Any], held: Sequence[Copy]) -> dict[str, Any]:
    """Return the body to store for an entry that holds these copies."""
    if kind == "approval":
        body = body | {"versions": approvals.versions(run.tx, caller.user, body["asked"].get("evidence", ()))}
    if not held:
        return body
    found = copies.existing(run.tx, run.dataset, [copy.record for copy in held if not is_replies_id(copy.record)])
    found |= {copy.record: None for copy in held if is_replies_id(copy.record)}
    marks: Marks = {}
    erased = {copy.record for copy in held if copy.is_certain and copy.record not in found}
    for copy in held:
        if copy.record in found or copy.record in erased:
            for id in derived.originals(run.tx, copy.record, found.get(copy.record)):
                marks[id] = sorted({*marks.get(id, ()), *copy.fragments})
    body = body | {"copies": marks} if marks else body
    return copies.flagged(kind, body, without(kind, body, erased, FORGOTTEN), "forgotten") if erased else body
