"""Locks that processes share, and that end with the process that held them."""

import atexit
import os
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    #: Windows' locks bar reading, so the locked byte lies beyond the end of any file.
    _FAR = 2**46

    def try_lock(descriptor: int) -> bool:
        """Lock a file until the descriptor is closed, or return False if it is locked already."""
        os.lseek(descriptor, _FAR, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

else:
    import fcntl

    def try_lock(descriptor: int) -> bool:
        """Lock a file until the descriptor is closed, or return False if it is locked already."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


class TemporaryFolder:
    """A folder that is removed once this process and every child that it forks have closed it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="reverie-"))
        # A child inherits the descriptor, and the lock lasts until its last copy is closed.
        descriptor = os.open(self.path / "in-use", os.O_RDWR | os.O_CREAT, 0o600)
        try_lock(descriptor)
        self.close = weakref.finalize(self, _release, self.path, descriptor)


def _release(folder: Path, descriptor: int) -> None:
    os.close(descriptor)
    if not _remove_if_unused(folder):
        atexit.register(_remove_if_unused, folder)  # A pool's workers end without closing anything.


def _remove_if_unused(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "in-use").open("rb") as marker:
        if not try_lock(marker.fileno()):
            return False
    shutil.rmtree(folder, ignore_errors=True)  # Another process may be removing it too.
    return True
