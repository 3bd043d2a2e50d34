"""The result of asking why a fact was not recalled."""

from dataclasses import dataclass, field
from typing import Literal

from reverie._types.records import Match, Record

#: In the order that a fact passes them on its way to an answer.
Stage = Literal[
    "never_written",
    "other_dataset",
    "other_session",
    "other_scope",
    "superseded",
    "expired",
    "filtered",
    "outranked",
    "cut_from_context",
    "not_in_prompt",
    "unused",
    "found",
]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The stage at which an expected fact is lost, and what to change."""

    stage: Stage
    explanation: str
    advice: str
    #: The record that states the fact. It is a `Match`, with `reasons`, if it was ranked.
    record: Match | Record | None = None
    #: Its place in the ranking, from 1, which may be beyond the limit.
    rank: int | None = None
    #: The results that came before it.
    outranked_by: list[Match] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.stage}: {self.explanation}\n{self.advice}"
