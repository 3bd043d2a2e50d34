"""Putting off a record's expiry, which is no new version of it."""

from datetime import timedelta

from reverie.errors import Conflict
from reverie.records import Record
from reverie.requests import Caller, Renew
from reverie.runtime import Runtime
from reverie.store import access, rows, versions


def renew(runtime: Runtime, caller: Caller, request: Renew) -> Record:
    with runtime.store.write() as tx:
        stored = access.locate_and_lock(tx, caller, request.id, "write")
        record = stored.record
        if record.status != "current":
            raise Conflict(f"the record {record.id!r} is {record.status}; only a current one can be renewed")
        expires = tx.time + request.expires if isinstance(request.expires, timedelta) else request.expires
        if record.expires and record.until == record.expires < expires:
            versions.change(tx, stored, expires=expires, until=expires)
        return rows.reload(tx, stored).record
