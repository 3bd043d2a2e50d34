"""The checked arguments of a run's own methods."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from reverie._protocol.base import Checked
from reverie._types import validation as v


def _ids(given: object) -> object:
    """Take records, or whatever else has an id, for their ids."""
    if isinstance(given, str) or hasattr(given, "id"):
        given = [given]
    return [getattr(one, "id", one) for one in given] if isinstance(given, Iterable) else given


Ids = Annotated[v.Many[v.Id], BeforeValidator(_ids)]


class Decision(Checked):
    choice: v.Question
    reason: v.Question | None = None
    evidence: Ids = ()
    owner: v.Name | None = None
    revisit: v.MomentOrSpan | None = None
    replaces: Ids = ()


class Approval(Checked):
    name: v.Name
    reason: v.Question | None = None
    evidence: Ids = ()
    approvers: v.Some[v.UserName] | None = None


class Question(Checked):
    name: v.Name
    question: v.Question | None = None
    options: v.Some[Any] | None = None


class Passing(Checked):
    to: v.Name
    status: v.Question | None = None
    evidence: Ids = ()
    questions: v.Many[v.Question] = ()
    constraints: v.Many[v.Question] = ()


class Following(Checked):
    procedure: Ids


class Feedback(Checked):
    feedback: v.Question
    approach: v.Question | None = None
    by: Literal["reviewer", "evaluator"] = "evaluator"


class Child(Checked):
    name: v.Name


class Ending(Checked):
    outcome: v.Text | None = None
    success: bool
    followed: Ids = ()
