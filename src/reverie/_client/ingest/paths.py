"""Where a file is on disk, so that a later ingest can tell a deleted file from one that is only out of reach.

What a file is called in the store.
"""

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

#: Leaves room in a label for the name of a conversation.
_LONGEST = MAX_LABEL - 50
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with its control characters and undecodable bytes spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def short_hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def source_name(name: str) -> str:
    """A name that can be stored and shown. One that loses a credential or its start gains a hash, to stay its own."""
    plain = printable(name)
    safe = "/".join(redact(segment)[0] for segment in plain.split("/")) if plain[0] == "/" else redact(plain)[0]
    return plain if safe[-_LONGEST:] == plain else f"{safe[-_LONGEST:]}~{short_hash(name)}"


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def forgetting(source: object = None, **selectors: object) -> Forget:
    """The request to forget a source, which may be the path of a file or folder that was ingested."""
    if isinstance(source, os.PathLike):
        source = printable(str(path := as_path(source)))
        return ForgetPath.of(source=source, path=source_name(real(path).as_posix()), **selectors)
    if not isinstance(source, str) or not source.strip() or "\0" in source:
        return Forget.of(source=source, **selectors)
    is_address = "://" in source
    path_name = source_name(source if is_address else real(as_path(source)).as_posix())
    if is_address and path_name == source:
        return Forget.of(source=source, **selectors)
    return ForgetPath.of(source=source.encode(errors="backslashreplace").decode(), path=path_name, **selectors)


#: The mark of a stream, which no folder's contents say anything about.
NO_DISK = "::"
# From Linux's <linux/stat.h> and <fcntl.h>, the same on every architecture.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


class Mark(NamedTuple):
    """Hashes that are stored with a file's passages. `folder` and `file` last through a rename, and may be empty."""

    #: The machine and the mount point.
    volume: str
    folder: str
    file: str
    #: The folders whose ingest made the file private and gave it its scope. See `folders`.
    private_by: str = ""
    scoped_by: str = ""

    def __str__(self) -> str:
        return ":".join(self)

    @classmethod
    def parse(cls, text: str) -> "Mark":
        return cls(*[*text.split(":"), "", ""][:5])


class Disks:
    """Looks at the file system for one ingest, and at each folder once."""

    def __init__(self) -> None:
        self._host = socket.gethostname()
        self._is_mount = cache(os.path.ismount)
        self.folder_identity = cache(identity)

    def volume(self, folder: Path) -> str:
        mount = next((above for above in (folder, *folder.parents) if self._is_mount(above)), folder.anchor)
        return short_hash(f"{self._host}\0{mount}")

    def mark(self, file: Path) -> Mark:
        return Mark(self.volume(file.parent), self.folder_identity(file.parent), identity(file))


def identity(path: Path) -> str:
    """Return a hash that a rename keeps and a copy does not, or "" if the file system gives none.

    A deleted file's inode is soon given to another, so the time of birth is part of it. A time in whole
    seconds is too coarse to tell the two apart.
    """
    try:
        status = path.stat()
    except OSError:
        return ""  # The ingest reports it when it opens the file.
    born = _linux_birth(path) if sys.platform == "linux" else divmod(getattr(status, "st_birthtime", 0), 1)
    return short_hash(f"{status.st_ino} {born}") if born and born[1] and status.st_ino else ""


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _linux_birth(path: Path) -> tuple[int, int] | None:
    """Python's `stat` has no time of birth on Linux."""
    statx, result = getattr(_libc(), "statx", None), ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, result):
        return None
    return (
        struct.unpack_from("qI", result, _BTIME_OFFSET) if struct.unpack_from("I", result)[0] & _STATX_BTIME else None
    )


def nearest_folder(path: Path) -> Path | None:
    """Return the nearest folder above a path that is gone, or None if the path exists or may do."""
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
    """Return whether a folder shows nothing, as a mount point does while nothing is mounted on it."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError as error:
        return not isinstance(error, NotADirectoryError)
