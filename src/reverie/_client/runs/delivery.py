"""Getting a run's writes to its journal, once each, through outages of the store."""

import time
from collections.abc import Callable

from reverie._protocol.runs import Append, Appended, Entry, RunSettings
from reverie._protocol.write import Note
from reverie._transport.handle import Handle
from reverie.errors import OutcomeUnknown, StoreError, StoreUnavailable

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 1.0


class Delivery:
    """`position` is that of the journal's last entry. Retries stop once `holds_lease` returns False."""

    def __init__(
        self, handle: Handle, settings: RunSettings, token: str, position: int, holds_lease: Callable[[], bool]
    ) -> None:
        self._handle, self._position, self._holds_lease = handle, position, holds_lease
        self._own = {"id": settings.id, "dataset": settings.dataset, "lease": token, "duration": settings.lease}
        self._patience = settings.lease.total_seconds()
        #: Why the last write of entries was given up. The next, which leaves the block, then gets only one try.
        self._outage: StoreError | None = None
        #: Whether the store has been told that the lease is free.
        self.handed_back = False

    def send(self, entries: tuple[Entry, ...], note: Note | None) -> Appended:
        """Renew the lease and add any entries, trying for the length of a lease while the store is out of reach."""
        if entries and isinstance(self._outage, OutcomeUnknown):  # Later deltas would not fit what may be stored.
            raise self._outage
        try:
            appended = self._retried(Append.of(**self._own, entries=entries, note=note, since=self._position))
        except (StoreUnavailable, OutcomeUnknown) as error:
            self._outage = error if entries else self._outage
            raise
        for event in appended.events:
            self._position, self._outage = event.position, None
            self.handed_back |= event.kind in ("left", "handoff")
        return appended

    def _retried(self, request: Append) -> Appended:
        deadline = time.monotonic() + (0 if self._outage else self._patience)
        pause, doubt = _FIRST_PAUSE, None
        while True:
            try:
                return self._handle.send(request)
            except OutcomeUnknown as error:
                failure: StoreError = error
                doubt = error
            except StoreUnavailable as error:
                failure = error
            if time.monotonic() >= deadline or not self._holds_lease():
                raise doubt or failure
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
