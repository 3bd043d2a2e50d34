"""Requests that maintain a store."""

from reverie._protocol.base import Request, WriteRequest
from reverie._types.records import Identity, Progress
from reverie._types.reports import Health


class WhoAmI(Request[Identity]):
    """Return the caller's user name, and whether the caller is read-only."""


class CatchUp(WriteRequest[Progress]):
    """Do one batch of deferred work: embed the records that have no vector, and then run LLM jobs."""


class Compact(WriteRequest[None]):
    """Free the disk space that erased records took."""


class SwitchEmbedder(WriteRequest[None]):
    """Change the store's embedder, so that all records are embedded again."""

    embedder: object


class IsStoreFile(Request[bool]):
    """Return whether `path` is one of the store's own files, which an export or a load must not open."""

    path: str


class Backup(Request[int]):
    """Copy the store to the file `path`, and return its size in bytes."""

    path: str
    overwrite: bool = False


class Doctor(Request[Health]):
    """Check the whole store for damage."""
