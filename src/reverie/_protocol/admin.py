"""Requests that maintain a store."""

from reverie._protocol.base import Request
from reverie._types.records import Identity, Progress


class WhoAmI(Request[Identity]):
    """Return the user and the limits that the caller has."""


class CatchUp(Request[Progress]):
    """Do one batch of pending work: missing vectors first, then LLM jobs."""

    writes = True


class Compact(Request[None]):
    """Give the space of erased records back to the disk."""

    writes = True


class SwitchEmbedder(Request[None]):
    """Change the store's embedder, so that all records are embedded again."""

    writes = True
    embedder: object
