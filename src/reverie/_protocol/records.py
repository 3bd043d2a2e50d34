"""Requests that look up, list or count records with no ranking, and that settle disputes."""

from typing import Literal, Self

from pydantic import model_validator

from reverie._protocol.base import Filters, Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Dataset, Dispute, Lineage, Page, Record, Stats, Status, Tree


class Get(Request[Record]):
    """Return one record, by its id or its key."""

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
    """Return a page of the records that match the filters, oldest first."""

    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    status: Status | Literal["all"] = "current"
    after: v.Natural = 0


class History(Request[list[Record]]):
    """Return every version of a record."""

    id: v.Id


class ListDatasets(Request[list[Dataset]]):
    """List the datasets that the caller may use."""


class GetTree(Request[Tree]):
    """Count the records in each scope."""

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None


class GetStats(Request[Stats]):
    """Return counts and settings of the store."""


class Browse(Filters, Request[Page]):
    """Return a page of the records that match the filters, newest first."""

    dataset: v.DatasetName | None = None
    status: Status | Literal["all"] = "current"
    containing: v.Label | None = None
    #: The `after` of the page before this one.
    after: v.Natural | None = None
    limit: v.Limit = 50


class GetLineage(Request[Lineage]):
    """Return the records that a record is linked to."""

    id: v.Id
    limit: v.Limit = 100


class ListConflicts(Request[list[Dispute]]):
    """List the open disputes between facts."""

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    limit: v.Limit = 100


class Resolve(WriteRequest[Record]):
    """Settle a dispute by keeping some records and superseding others."""

    keep: v.Some[v.Id]
    drop: v.Many[v.Id] = ()

    @model_validator(mode="after")
    def _names_two_sides(self) -> Self:
        ids = [*self.keep, *self.drop]
        if len(ids) < 2 or len(set(ids)) < len(ids):
            raise ValueError("resolve needs two different records: keep one and drop the other, or keep both")
        return self
