"""A process's hold on a run.

Getting a run's writes to its journal, once each, through outages of the store.
"""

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
#: The leases that this process no longer uses and could not hand back.
_abandoned: set[str] = set()


def _machine() -> str:
    """Stands for the set of processes that can see each other's ids. Containers may share a host's name, not this."""
    marks = [platform.node()]
    with suppress(OSError):
        marks += [str(Path("/proc/self/ns/pid").readlink()), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return hashlib.blake2b(repr(marks).encode(), digest_size=8).hexdigest()


def new_token() -> str:
    return f"{_machine()}:{os.getpid()}:{uuid4().hex}"


def abandon(token: str) -> None:
    _abandoned.add(token)


def is_orphaned(token: str) -> bool:
    """Return whether a lease need not be waited out: this process abandoned it, or its process here is gone."""
    if token in _abandoned:
        return True
    machine, _, rest = token.partition(":")
    process = rest.partition(":")[0]
    if os.name != "posix" or machine != _machine() or not process.isdecimal():
        return False
    try:
        os.kill(int(process), 0)  # Signal 0 is never sent. It only asks whether the process exists.
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def keep_renewing(renew: Callable[[], object], duration: timedelta) -> threading.Event:
    """Renew on a thread of its own, however long a step takes, until the event that is returned is set."""
    done = threading.Event()
    pause = min(duration.total_seconds() / _RENEWALS_PER_LEASE, threading.TIMEOUT_MAX)

    def beat() -> None:
        while not done.wait(pause):
            try:
                renew()
            except ReverieError as error:
                if not (error.retryable or isinstance(error, OutcomeUnknown)):
                    return  # The run's next write fails in the same way, where its code can see it.

    threading.Thread(target=beat, name="reverie-lease", daemon=True).start()
    return done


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
