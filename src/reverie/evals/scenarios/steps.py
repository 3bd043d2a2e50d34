"""What a scenario is made of. Each step's first field is the verb that names it in a file."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from reverie._protocol.base import Checked
from reverie._protocol.write import Details
from reverie._types import validation as v
from reverie._types.records import Kind
from reverie._types.runs import RunStatus


def _span_or_else(value: object) -> object:
    # No date ends in a letter but Z, so what does was meant as a span, and gets a span's error.
    return v.duration(value) if isinstance(value, str) and value[-1:].islower() else value


#: Words that stand for whatever holds them, so that one expectation fits a note, a summary and a procedure alike.
Fragments = v.Many[v.Text]


def holds(text: str, fragment: str) -> bool:
    return _plain(fragment) in _plain(text)


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text).casefold())


class Step(Checked):
    user: v.UserName = Field("agent", alias="as")


class Remember(Step, Details):
    remember: v.Text
    key: v.Label | None = None
    expires: Annotated[v.MomentOrSpan | None, BeforeValidator(_span_or_else)] = None

    @property
    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set - {"remember", "user"}}


class Wait(Step):
    wait: Annotated[timedelta, BeforeValidator(lambda value: v.duration(str(value)))]


class Correct(Step):
    correct: v.Text
    text: v.Text
    source: v.Label | None = None


class Forget(Step):
    forget: v.Text


class Episode(Step):
    episode: v.Text
    tools: v.Some[v.Name]
    success: bool = True
    outcome: v.Text | None = None


class Improve(Step):
    improve: Literal[True]


class Lookup(Step):
    """What a question or a briefing should and should not bring up."""

    scope: v.Scope | None = None
    limit: v.Limit = 3
    expect: Fragments = ()
    relevant: Fragments = ()
    stale: Fragments = ()
    disputed: Fragments = ()
    forgotten: Fragments = ()
    hidden: Fragments = ()

    @property
    def fragments(self) -> tuple[str, ...]:
        return *self.expect, *self.relevant, *self.stale, *self.disputed, *self.forgotten, *self.hidden


class Ask(Lookup):
    ask: v.Question
    kinds: v.Some[Kind] | None = None


class Brief(Lookup):
    brief: v.Question


class Run(Step):
    run: v.Name
    tools: v.Some[v.Name]
    crash_before: v.Name | None = None
    approval_before: v.Name | None = None
    evidence: Fragments = ()
    performs: v.Many[v.Name] | None = None
    status: RunStatus | None = None
    stale: v.Many[v.Name] = ()


class Approve(Step):
    approve: v.Name


VERBS: dict[str, type[Step]] = {
    kind.__name__.lower(): kind
    for kind in (Remember, Wait, Correct, Forget, Episode, Improve, Ask, Brief, Run, Approve)
}


@dataclass(frozen=True, slots=True)
class Scenario:
    """`place` names it and its file in errors."""

    name: str
    place: str
    start: datetime
    steps: list[Step]
