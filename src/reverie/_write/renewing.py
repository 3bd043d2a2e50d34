"""Putting off a record's expiry, which is no new version of it."""

from datetime import timedelta

from reverie._protocol.base import Caller
from reverie._protocol.write import Renew
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._types.records import Record
from reverie.errors import Conflict


def renew(runtime: Runtime, caller: Caller, request: Renew) -> Record:
    with runtime.store.write() as tx:
        stored = access.locate_and_lock(tx, caller, request.id, "write")
        record = stored.record
        if record.status != "current":
            raise Conflict(f"the record {record.id!r} is {record.status}; only a current one can be renewed")
        expires = tx.time + request.expires if isinstance(request.expires, timedelta) else request.expires
        if record.expires and record.until == record.expires < expires:
            links.change(tx, stored, expires=expires, until=expires)
        return records.reload(tx, stored).record
