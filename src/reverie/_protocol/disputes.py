"""Requests about facts that conflict."""

from typing import Self

from pydantic import model_validator

from reverie._protocol.base import Request
from reverie._types import validation as v
from reverie._types.records import Dispute, Record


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
