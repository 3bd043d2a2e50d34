"""Requests about what a dataset takes in and keeps: its write policy, and `improve`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from reverie._protocol.base import Request
from reverie._protocol.write import Note
from reverie._types import validation as v
from reverie._types.records import Kind, Saved

#: Takes a note and returns None or True to accept it, and False or a reason to refuse it.
WriteCheck = Callable[[Note], bool | str | None]


@dataclass(frozen=True, slots=True)
class Policy:
    """What a dataset does with every note that is written to it."""

    require_verified: bool = False
    #: How long each kind is kept when the writer gives no `expires`.
    retention: dict[Kind, timedelta] = field(default_factory=dict)
    redact: bool = True


@dataclass(frozen=True, slots=True)
class LeftBehind:
    """A session note that was not promoted."""

    id: str
    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Improved:
    """What `improve` did. `summaries` and `procedures` count those that it wrote or refreshed."""

    promoted: list[Saved]
    left_behind: list[LeftBehind]
    merged: int
    erased: int
    summaries: int
    procedures: int = 0


class GetPolicy(Request[Policy]):
    dataset: v.DatasetName | None = None


class SetPolicy(Request[Policy]):
    writes = True
    dataset: v.DatasetName | None = None
    require_verified: bool | None = None
    retention: dict[Kind, Annotated[v.Span, Field(gt=timedelta(0))]] | None = None
    redact: bool | None = None
    check: SkipJsonSchema[Callable[..., Any] | Literal[False] | None] = None


class Improve(Request[Improved]):
    writes = True
    dataset: v.DatasetName | None = None
    sessions: v.Many[v.Name] = ()
    promote: Literal["verified", "all"] = "verified"
