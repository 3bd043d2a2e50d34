"""Halving a page that is too large for a server. Only pages: a caller's own batch is all or none."""

from typing import Any

from reverie._protocol.base import Request
from reverie._protocol.ingest import Put
from reverie._protocol.transfer import Load

#: The field that holds each one's items. Their results add up.
_ITEMS: dict[type[Request[Any]], str] = {Put: "passages", Load: "lines"}


def halves(request: Request[Any]) -> list[Request[Any]]:
    """Two requests that together do what this one does, or none."""
    if (field := _ITEMS.get(type(request))) is None or len(items := getattr(request, field)) < 2:
        return []
    middle = len(items) // 2
    return [request.model_copy(update={field: half}) for half in (items[:middle], items[middle:])]
