"""Identifies a file: by its source (the name that it is stored under), and by hashes of its location on disk."""

import ctypes
import hashlib
import os
import re
import socket
import struct
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reverie._protocol.ingest import ForgetPath
from reverie._protocol.write import Forget
from reverie._text.redaction.redact import redact
from reverie._types.files import as_path
from reverie._types.validation import MAX_LABEL

#: Leaves room in a thread's name, which is the source followed by a branch.
_MAX_SOURCE = MAX_LABEL - 50
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
#: The `DiskMark` of a stream, which is on no disk.
NO_DISK = "::"
# From Linux's <linux/stat.h> and <fcntl.h>, the same on every architecture.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


def printable(text: str) -> str:
    """Return `text` with its control characters and undecodable bytes escaped."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def source_name(name: str) -> str:
    """Return `name` escaped, redacted and truncated for storage. A hash keeps a redacted or truncated name unique."""
    plain = printable(name)
    safe = "/".join(redact(segment)[0] for segment in plain.split("/")) if plain[0] == "/" else redact(plain)[0]
    return plain if safe[-_MAX_SOURCE:] == plain else f"{safe[-_MAX_SOURCE:]}~{short_hash(name)}"


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def forget_request(source: object = None, **selectors: object) -> Forget:
    """Build the request to forget `source`, which may be the path of a file or folder that was ingested."""
    if isinstance(source, os.PathLike):
        source = printable(str(path := as_path(source)))
        return ForgetPath.of(source=source, path=source_name(real_path(path).as_posix()), **selectors)
    if not isinstance(source, str) or not source.strip() or "\0" in source:
        return Forget.of(source=source, **selectors)
    is_address = "://" in source
    path_name = source_name(source if is_address else real_path(as_path(source)).as_posix())
    if is_address and path_name == source:
        return Forget.of(source=source, **selectors)
    return ForgetPath.of(source=source.encode(errors="backslashreplace").decode(), path=path_name, **selectors)


class DiskMark(NamedTuple):
    """Hashes of where a file is, stored with its passages so that a later ingest can tell if it was moved or deleted.

    `folder` and `file` come from `disk_identity`, so they survive a rename and may be empty.
    """

    #: The machine and the mount point.
    volume: str
    folder: str
    file: str
    #: The folders whose ingest made the file private and gave it its scope. See `moves.FolderDefaults`.
    private_by: str = ""
    scoped_by: str = ""

    def __str__(self) -> str:
        return ":".join(self)

    @classmethod
    def parse(cls, text: str | None) -> "DiskMark":
        return cls(*[*(text or "").split(":"), "", ""][:5])


class Disks:
    """Computes each file's `DiskMark` (hashes of its location) during one ingest, caching the lookups for folders."""

    def __init__(self) -> None:
        self._host = socket.gethostname()
        self._is_mount = cache(os.path.ismount)
        self.folder_identity = cache(disk_identity)

    def volume(self, folder: Path) -> str:
        mount = next((above for above in (folder, *folder.parents) if self._is_mount(above)), folder.anchor)
        return short_hash(f"{self._host}\0{mount}")

    def mark(self, file: Path) -> DiskMark:
        return DiskMark(self.volume(file.parent), self.folder_identity(file.parent), disk_identity(file))


def disk_identity(path: Path) -> str:
    """Return a hash of the inode at `path`, which survives a rename but not a copy, or "" if it is unavailable.

    The hash includes the creation time, because a deleted file's inode is soon reused. A creation time in whole seconds
    is too coarse for that, and gives "".
    """
    try:
        status = path.stat()
    except OSError:
        return ""  # The ingest reports it when it opens the file.
    born = _linux_birth_time(path) if sys.platform == "linux" else divmod(getattr(status, "st_birthtime", 0), 1)
    return short_hash(f"{status.st_ino} {born}") if born and born[1] and status.st_ino else ""


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _linux_birth_time(path: Path) -> tuple[int, int] | None:
    """Return a file's creation time in seconds and nanoseconds, from `statx`. Python's `stat` lacks it on Linux."""
    statx, result = getattr(_libc(), "statx", None), ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result):
        return None
    [filled] = struct.unpack_from("I", result)
    return struct.unpack_from("qI", result, _BTIME_OFFSET) if filled & _STATX_BTIME else None


def surviving_folder(path: Path) -> Path | None:
    """Return the nearest existing folder above a missing `path`. Return None if `path` exists or cannot be checked."""
    for candidate in (path, *path.parents):
        try:
            candidate.lstat()
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return None
        return None if candidate == path else candidate
    return None


def is_empty(folder: Path) -> bool:
    """Return whether `folder` is empty or unreadable, as a mount point is while nothing is mounted on it."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError as error:
        return not isinstance(error, NotADirectoryError)
