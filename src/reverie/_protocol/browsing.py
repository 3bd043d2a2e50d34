"""Requests for looking through a store by hand."""

from typing import Annotated, Literal

from pydantic import Field

from reverie._protocol.base import Request
from reverie._protocol.records import Filters
from reverie._types import validation as v
from reverie._types.records import Lineage, Page, Status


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
