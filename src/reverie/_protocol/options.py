"""The keywords of `Memory`'s methods, for editors and type checkers. `requests` checks them when they arrive."""

import os
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any, Literal, TypedDict

from reverie._types.records import Kind, Lens, Origin, Status

When = date | str


class _Traits(TypedDict, total=False):
    """What can be said of a note and of an ingested file alike."""

    at: When | None
    expires: When | timedelta | None
    origin: Origin | None
    verified: bool | None
    confidence: float | None
    importance: float | None
    categories: Sequence[str] | None
    metadata: Mapping[str, Any] | None
    private: bool | None
    pinned: bool | None
    title: str | None


class DetailOptions(_Traits, total=False):
    scope: str | None
    kind: Kind | None
    source: str | None
    speaker: str | None
    thread: str | None


class NoteOptions(DetailOptions, total=False):
    dataset: str | None
    session: str | None
    key: str | None
    replaces: str | Sequence[str] | None
    wait: bool


class FilterOptions(TypedDict, total=False):
    scope: str | None
    kinds: Sequence[Kind] | None
    categories: Sequence[str] | None
    where: Mapping[str, Any] | None
    since: When | None
    before: When | None


class RecallOptions(FilterOptions, total=False):
    datasets: Sequence[str] | None
    session: str | None
    as_of: When | None
    now: When | None
    limit: int
    lens: Lens | str | None
    depth: Literal["fast", "auto", "deep"]
    method: Literal["hybrid", "keywords", "vectors"]


class BriefingOptions(TypedDict, total=False):
    dataset: str | None
    scope: str | None
    tools: Sequence[Any] | Mapping[str, Any] | None
    run: str | None
    limit: int


class CritiqueOptions(TypedDict, total=False):
    by: Literal["reviewer", "evaluator"]
    goal: str | None
    approach: str | None
    run: str | None
    dataset: str | None
    scope: str | None


class AgentOptions(FilterOptions, total=False):
    query: str | None
    query_from: str | None
    recall: bool
    trace: bool
    customer: object
    customer_from: str | None
    name: str | None
    instructions: str | None
    max_tokens: int
    dataset: str
    datasets: Sequence[str] | None
    session: str | None
    limit: int
    lens: Lens | str | None
    depth: Literal["fast", "auto", "deep"]


class ChildOptions(TypedDict, total=False):
    state: object
    agent: str | None
    briefing: bool
    tools: Sequence[Any] | Mapping[str, Any] | None
    lease: timedelta | float
    max_steps: int | None
    max_time: timedelta | float | None
    max_cost: float | None
    max_repeats: int | None


class RunOptions(ChildOptions, total=False):
    dataset: str | None
    scope: str | None


class ObserveOptions(DetailOptions, total=False):
    key: str | None
    replaces: str | Sequence[str] | None


class ListOptions(FilterOptions, total=False):
    dataset: str | None
    session: str | None
    key: str | None
    status: Status | Literal["all"]


class BrowseOptions(FilterOptions, total=False):
    dataset: str | None
    status: Status | Literal["all"]
    containing: str | None
    after: int | None
    limit: int


class GetOptions(TypedDict, total=False):
    key: str | None
    dataset: str | None
    scope: str | None
    session: str | None


class IngestOptions(_Traits, total=False):
    dataset: str | None
    session: str | None
    scope: str | None
    source: str | None
    name: str | None
    thread: str | None
    encoding: str | None
    prune: bool | None


class ForgetOptions(TypedDict, total=False):
    key: str
    dataset: str
    scope: str
    session: str
    source: str | os.PathLike[str]
    categories: Sequence[str]
    older_than: When | timedelta
    user: str
    everything: bool
    sources: bool
    derived: bool
    dry_run: bool


class ViewOptions(TypedDict, total=False):
    dataset: str
    scope: str
    user: str
    lens: Lens | str | None
    read_only: bool


class EpisodeOptions(TypedDict, total=False):
    outcome: str | None
    #: The ids of the procedures that it followed.
    followed: Sequence[str]
    scope: str | None
    dataset: str | None
    private: bool | None
    verified: bool | None


class ToolOptions(TypedDict, total=False):
    scope: str
    max_tokens: int | None
    protect: Literal["record", "user"]
