"""A process's lease on a run, and the journal writes that it makes under that lease."""

import hashlib
import os
import platform
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

from reverie._protocol.runs import Append, Appended, Entry, RunSettings
from reverie._protocol.write import Note
from reverie._transport.handle import Handle
from reverie.errors import OutcomeUnknown, ReverieError, StoreError, StoreUnavailable

#: So that two renewals in a row can fail before a lease runs out.
_RENEWALS_PER_LEASE = 3
#: The bounds, in seconds, of the backoff between attempts to reach the store.
_MIN_BACKOFF = 0.02
_MAX_BACKOFF = 1.0
#: The tokens of the leases that this process could not release. It may take them again before they expire.
abandoned: set[str] = set()


def _machine_id() -> str:
    """Return an id for this machine and pid namespace. The host name is not enough, since containers may share it."""
    parts = [platform.node()]
    with suppress(OSError):
        parts += [str(Path("/proc/self/ns/pid").readlink()), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def new_token() -> str:
    """Return a lease token that names this machine and process, so that others can tell when its holder is dead."""
    return f"{_machine_id()}:{os.getpid()}:{uuid4().hex}"


def is_orphaned(token: str) -> bool:
    """Return whether the lease `token` was abandoned by this process, or belongs to a dead process on this machine."""
    if token in abandoned:
        return True
    machine, _, rest = token.partition(":")
    process = rest.partition(":")[0]
    if os.name != "posix" or machine != _machine_id() or not process.isdecimal():
        return False
    try:
        os.kill(int(process), 0)  # Signal 0 is never sent. It only asks whether the process exists.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def keep_renewing(renew: Callable[[], object], duration: timedelta) -> threading.Event:
    """Call `renew` periodically on a background thread. Return an event that stops the thread when set."""
    done = threading.Event()
    pause = min(duration.total_seconds() / _RENEWALS_PER_LEASE, threading.TIMEOUT_MAX)

    def heartbeat() -> None:
        while not done.wait(pause):
            try:
                renew()
            except ReverieError as error:
                if not (error.retryable or isinstance(error, OutcomeUnknown)):
                    return  # The run's next write fails in the same way, where its code can see it.

    threading.Thread(target=heartbeat, name="reverie-lease", daemon=True).start()
    return done


class JournalWriter:
    """Sends a run's entries to the store, retrying through outages without storing any entry twice.

    `position` is the position of the journal's last entry. Retries stop once `holds_lease` returns False.
    """

    def __init__(
        self, handle: Handle, settings: RunSettings, token: str, position: int, holds_lease: Callable[[], bool]
    ) -> None:
        self._handle, self._position, self._holds_lease = handle, position, holds_lease
        run = {"id": settings.id, "dataset": settings.dataset}
        self._lease_fields = {**run, "lease": token, "duration": settings.lease}
        self._retry_seconds = settings.lease.total_seconds()
        #: The error that ended the last failed write. The next write, which exits the block, is then tried only once.
        self._outage: StoreError | None = None
        #: Whether the store has recorded that the lease is free.
        self.released = False

    def send(self, entries: tuple[Entry, ...], note: Note | None) -> Appended:
        """Renew the lease and append `entries`. If the store is unreachable, retry for up to the lease's duration."""
        if entries and isinstance(self._outage, OutcomeUnknown):  # Later deltas would not fit what may be stored.
            raise self._outage
        request = Append.of(**self._lease_fields, entries=entries, note=note, since=self._position)
        try:
            appended = self._send_with_retries(request)
        except (StoreUnavailable, OutcomeUnknown) as error:
            self._outage = error if entries else self._outage
            raise
        for event in appended.events:
            self._position, self._outage = event.position, None
            self.released |= event.kind in ("left", "handoff")
        return appended

    def _send_with_retries(self, request: Append) -> Appended:
        """Send `request` with backoff. On giving up, raise `OutcomeUnknown` if any attempt may have been stored."""
        deadline = time.monotonic() + (0 if self._outage else self._retry_seconds)
        pause, unknown = _MIN_BACKOFF, None
        while True:
            try:
                return self._handle.send(request)
            except OutcomeUnknown as error:
                failure: StoreError = error
                unknown = error
            except StoreUnavailable as error:
                failure = error
            if time.monotonic() >= deadline or not self._holds_lease():
                raise unknown or failure
            time.sleep(pause)
            pause = min(2 * pause, _MAX_BACKOFF)
