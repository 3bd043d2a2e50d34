"""Requests that maintain a store."""

from reverie._protocol.base import Request
from reverie._types.records import Identity, Progress


class WhoAmI(Request[Identity]):
    pass


class CatchUp(Request[Progress]):
    """Do one batch of the work that was put off."""

    writes = True


class Compact(Request[None]):
    writes = True


class SwitchEmbedder(Request[None]):
    writes = True
    embedder: object
