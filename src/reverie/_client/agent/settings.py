"""The options of `@memory.agent`, checked before any function is called."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reverie._protocol.base import Caller
from reverie._protocol.records import Filters
from reverie._types import validation as v
from reverie.errors import PermissionDenied


class AgentSettings(Filters):
    never_none = ("scope", "dataset", "customer")

    query: v.Question | None = None
    #: The name of the parameter that holds the query.
    query_from: v.Name | None = None
    recall: bool = True
    trace: bool = False
    #: An id, a function that returns one, or False if the calls share their traces.
    customer: Any = None
    #: The input that holds the customer, as a dotted path.
    customer_from: v.Name | None = None
    name: v.Name | None = None
    instructions: v.Text | None = None
    max_tokens: Annotated[int, Field(ge=1)] = 1_000
    dataset: v.DatasetName | None = None
    #: Further datasets to recall from.
    datasets: v.Many[v.DatasetName] = ()
    session: v.Name | None = None
    limit: v.Limit = 5
    lens: v.AnyLens | None = None
    depth: Literal["fast", "auto", "deep"] = "auto"

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if self.query and self.query_from:
            raise ValueError("an agent takes query or query_from, and not both")
        if self.recall and not (self.query or self.query_from):
            raise ValueError("an agent needs query or query_from, or else recall=False")
        if self.customer is not None and self.customer_from:
            raise ValueError("an agent takes customer or customer_from, and not both")
        return self

    def require_reach(self, caller: Caller) -> None:
        for name in (self.dataset, *self.datasets):
            caller.dataset_for(name)
        caller.scope_for(self.scope)
        if self.trace and caller.read_only:
            raise PermissionDenied("this handle is read-only, so it cannot save traces")
