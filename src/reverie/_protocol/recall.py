"""Requests that search, and their results."""

from typing import Literal

from reverie._protocol.base import Request
from reverie._protocol.found import Found
from reverie._protocol.records import Filters
from reverie._types import validation as v


class Recall(Filters, Request[Found]):
    question: v.Question
    datasets: v.Some[v.DatasetName] | None = None
    session: v.Name | None = None
    as_of: v.Moment | None = None
    now: v.Moment | None = None
    limit: v.Limit = 10
    lens: v.AnyLens | None = None
    depth: Literal["fast", "auto", "deep"] = "auto"
    #: "keywords" and "vectors" rank by that one signal, as baselines.
    method: Literal["hybrid", "keywords", "vectors"] = "hybrid"
