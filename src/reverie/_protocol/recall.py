"""Requests that recall, answer, vote on matches and diagnose a miss, and their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self, overload

from pydantic import Field

from reverie._protocol.base import Filters, Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Match, Record, Saved


@dataclass(frozen=True, slots=True)
class Found(Sequence[Match]):
    """The result of a recall: a sequence of `Match`, best first.

    Attributes:
        question, matches: What was asked, and the matches as a list.
        confidence: How likely it is that the matches hold what was asked for, from 0 to 1.
        gaps: The entities, dates and words of the question that no match supports.
    """

    question: str
    matches: list[Match]
    confidence: float
    gaps: list[str]

    def context(self, max_tokens: int = 1000, *, count: Callable[[str], int] | None = None) -> str:
        """Return the matches as text for a prompt: quoted, dated, cited and within `max_tokens`.

        Args:
            count: A function from a text to its number of tokens. Default: a cautious estimate.
        """
        from reverie._text.prompt_context import pack

        return pack(self.question, self.matches, gaps=self.gaps, max_tokens=max_tokens, count=count)

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> list[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | list[Match]:
        return self.matches[index]

    def __len__(self) -> int:
        return len(self.matches)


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """An answer to a question. `str()` gives its text.

    Attributes:
        text, known: The answer, and whether the records held one. With no LLM, the text says that it is excerpts.
        found, citations: What was recalled, and the ids of the matches that the answer rests on.
        llm: The LLM that wrote it, or None.
    """

    text: str
    known: bool
    citations: list[str]
    llm: str | None
    found: Found

    def __str__(self) -> str:
        return self.text


#: The places where a fact can be lost, in order from writing it to using it in an answer.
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
    """Where an expected fact is lost. If several records state the fact, it is about the one that got furthest.

    The stage is "never_written" if the fact is in no record that you may read; "other_dataset", "other_session" or
    "other_scope" if the recall did not look there; "superseded" or "expired" if it is no longer true; "filtered" if a
    filter or `as_of` left it out; "outranked" if it is beyond `limit` or was judged unrelated; "cut_from_context" if it
    does not fit `max_tokens`, or the prompt's context says that it ran out of room; "not_in_prompt" if it was recalled
    but is not in `context`; "unused" if its words do not show in `response`; and "found" if it passed every check.

    Attributes:
        stage, explanation, advice: The stage, what happened there, and what to change.
        record: The record that states the fact. It is a `Match` if it was ranked.
        rank, outranked_by: Its place from 1, or None if it was judged unrelated, and the matches ahead of it.
    """

    stage: Stage
    explanation: str
    advice: str
    record: Match | Record | None = None
    rank: int | None = None
    outranked_by: list[Match] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.stage}: {self.explanation}\n{self.advice}"


class Ask(Request[Answer]):
    """Answer a question from the matches of a recall."""

    recall: Recall


class Feedback(WriteRequest[int]):
    ids: Annotated[v.Items[v.Id], Field(max_length=v.MAX_LIMIT)]
    #: None clears the votes.
    helpful: bool | None

    @classmethod
    def on(cls, target: object, helpful: object) -> Self:
        """Build a vote on `target`: the result of a recall or a write, a record, an id, or a list of these."""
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
