"""Requests that look records up or count them, with no ranking.

Requests for looking through a store by hand.

Requests about facts that conflict.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from reverie._protocol.base import Filters, Request
from reverie._types import validation as v
from reverie._types.records import Dataset, Dispute, Lineage, Page, Record, Stats, Status, Tree


class Get(Request[Record]):
    id: v.Id | None = None
    key: v.Label | None = None
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    session: v.Name | None = None

    @model_validator(mode="after")
    def _names_one_record(self) -> Self:
        if (self.id is None) == (self.key is None):
            raise ValueError("get needs an id or a key, and not both")
        return self


class List(Filters, Request[Page]):
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    status: Status | Literal["all"] = "current"
    after: Annotated[int, Field(ge=0, lt=2**63)] = 0


class History(Request[list[Record]]):
    id: v.Id


class ListDatasets(Request[list[Dataset]]):
    pass


class GetTree(Request[Tree]):
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None


class GetStats(Request[Stats]):
    pass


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


class ListConflicts(Request[list[Dispute]]):
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    limit: v.Limit = 100


class Resolve(Request[Record]):
    writes = True
    keep: v.Some[v.Id]
    drop: v.Many[v.Id] = ()

    @model_validator(mode="after")
    def _names_two_sides(self) -> Self:
        ids = [*self.keep, *self.drop]
        if len(ids) < 2 or len(set(ids)) < len(ids):
            raise ValueError("resolve needs two different records: keep one and drop the other, or keep both")
        return self
