"""Requests that look records up or count them, with no ranking."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from reverie._protocol.base import Checked, Request
from reverie._types import validation as v
from reverie._types.records import Dataset, Kind, Page, Record, Stats, Status, Tree


class Filters(Checked):
    """Conditions on records, combined with AND."""

    scope: v.Scope | None = None
    kinds: v.Some[Kind] | None = None
    categories: v.Some[v.Name] | None = None
    where: v.Where | None = None
    since: v.Moment | None = None
    before: v.Moment | None = None

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.since and self.before and self.before < self.since:
            raise ValueError(f"before ({self.before.isoformat()}) is earlier than since ({self.since.isoformat()})")
        return self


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
