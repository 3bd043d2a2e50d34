"""The requests that follow a recall: a vote on its results, and asking why something was not among them."""

from typing import Annotated, Self

from pydantic import Field

from reverie._protocol.base import Request
from reverie._protocol.diagnosis import Diagnosis
from reverie._protocol.found import Found
from reverie._protocol.recall import Recall
from reverie._types import validation as v
from reverie._types.records import Record, Saved


class Feedback(Request[int]):
    writes = True
    ids: Annotated[tuple[v.Id, ...], Field(max_length=v.MAX_LIMIT)]
    #: None clears the votes.
    helpful: bool | None

    @classmethod
    def on(cls, target: object, helpful: object) -> Self:
        """A vote on a result, a record or an id, or on several records or ids."""
        several = target if isinstance(target, Found | list | tuple | set | frozenset) else [target]
        return cls.of(ids=tuple(one.id if isinstance(one, Record | Saved) else one for one in several), helpful=helpful)


class Diagnose(Request[Diagnosis]):
    recall: Recall
    #: A record's id, or all or part of its text in any words.
    expect: v.Question
    #: The prompt that the model was given, and what it answered. Either may be empty.
    context: Annotated[str, Field(max_length=v.MAX_TEXT)] | None = None
    response: Annotated[str, Field(max_length=v.MAX_TEXT)] | None = None
    max_tokens: Annotated[int, Field(ge=0)] | None = None
