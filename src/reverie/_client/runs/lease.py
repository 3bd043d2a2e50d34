"""A process's hold on a run."""

import hashlib
import os
import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

from reverie.errors import OutcomeUnknown, ReverieError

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
