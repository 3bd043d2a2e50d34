"""Requests for looking through a store by hand."""

from typing import Annotated, Literal

from pydantic import Field

from reverie import values as v
from reverie.records import Lineage, Page, Status
from reverie.requests import Filters, Request


class Browse(Filters, Request[Page]):
    dataset: v.DatasetName | None = None
    status: Status | Literal["all"] = "current"
    containing: v.Label | None = None
    #: The `after` of the page before this one.
    after: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    limit: v.Limit = 50


class GetLineage(Request[Lineage]):
    id: v.Id
    limit: v.Limit = 100
