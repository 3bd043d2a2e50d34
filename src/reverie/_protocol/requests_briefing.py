"""Requests for a briefing, and the feedback that becomes its lessons."""

from typing import Literal

from pydantic import field_validator

from reverie._protocol.base import Request
from reverie._protocol.briefing import SECTIONS, Briefing, Critiqued
from reverie._protocol.learning import Tools
from reverie._types import validation as v


class Brief(Request[Briefing]):
    goal: v.Question
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None
    tools: Tools | None = None
    #: All the feedback on this run is among the lessons, even what has not recurred.
    run: v.Name | None = None
    #: The most facts, and the most lessons.
    limit: v.Limit = 10


class Rebrief(Request[Briefing]):
    """An earlier briefing, from its `ids`, as its records now stand."""

    ids: v.Metadata
    dataset: v.DatasetName | None = None

    @field_validator("ids")
    @classmethod
    def _come_from_a_briefing(cls, ids: dict[str, object]) -> dict[str, object]:
        lists = [ids.get(section) for section in SECTIONS]
        are_ids = all(isinstance(own, list) and all(isinstance(id, str) for id in own) for own in lists)
        if not (are_ids and isinstance(ids.get("goal"), str)):
            raise ValueError("must be the `ids` of a briefing")
        return ids


class Critique(Request[Critiqued]):
    writes = True
    text: v.Question
    by: Literal["reviewer", "evaluator"] = "reviewer"
    goal: v.Question | None = None
    #: What was tried and rejected.
    approach: v.Question | None = None
    run: v.Name | None = None
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None
    #: The private records and the replies that a run copied into it.
    copy_of: v.Many[v.Id] = ()
