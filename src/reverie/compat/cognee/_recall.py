"""`recall` and `search`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from reverie import Found, InvalidInput, Match
from reverie._protocol.base import OMITTED
from reverie.compat.cognee._connection import Client, client, threaded
from reverie.compat.cognee._results import Entry, SessionEntry, TraceEntry, named
from reverie.compat.cognee.exceptions import refuse

_SYSTEM_PROMPT = "Answer the question briefly, from the recalled memory alone. If it does not hold the answer, say so."


class SearchType(StrEnum):
    CHUNKS = "CHUNKS"
    CHUNKS_LEXICAL = "CHUNKS_LEXICAL"
    SUMMARIES = "SUMMARIES"
    RAG_COMPLETION = "RAG_COMPLETION"
    HYBRID_COMPLETION = "HYBRID_COMPLETION"
    GRAPH_COMPLETION = "GRAPH_COMPLETION"
    GRAPH_SUMMARY_COMPLETION = "GRAPH_SUMMARY_COMPLETION"
    TRIPLET_COMPLETION = "TRIPLET_COMPLETION"
    TEMPORAL = "TEMPORAL"
    FEELING_LUCKY = "FEELING_LUCKY"
    GRAPH_COMPLETION_COT = "GRAPH_COMPLETION_COT"
    GRAPH_COMPLETION_DECOMPOSITION = "GRAPH_COMPLETION_DECOMPOSITION"
    GRAPH_COMPLETION_CONTEXT_EXTENSION = "GRAPH_COMPLETION_CONTEXT_EXTENSION"
    AGENTIC_COMPLETION = "AGENTIC_COMPLETION"
    BROAD = "BROAD"
    CODE = "CODE"
    CODING_RULES = "CODING_RULES"
    CYPHER = "CYPHER"
    GRAPH_REPORT = "GRAPH_REPORT"
    NATURAL_LANGUAGE = "NATURAL_LANGUAGE"
    SKILLS = "SKILLS"


#: The options of `Memory.recall` for the types that return records, and for those that return an answer.
_RETRIEVALS: dict[str, dict[str, Any]] = {
    "CHUNKS": {},
    "CHUNKS_LEXICAL": {"method": "keywords"},
    "SUMMARIES": {"kinds": ["summary"]},
}
_COMPLETIONS: dict[str, dict[str, Any]] = {
    **{f"{name}_COMPLETION": {} for name in ("RAG", "HYBRID", "GRAPH", "GRAPH_SUMMARY", "TRIPLET")},
    **{name: {} for name in ("TEMPORAL", "FEELING_LUCKY")},
    **{f"GRAPH_COMPLETION_{name}": {"depth": "deep"} for name in ("COT", "DECOMPOSITION", "CONTEXT_EXTENSION")},
}


@dataclass(frozen=True)
class _Query:
    client: Client
    text: str
    type: str
    top_k: int
    only_context: bool
    session_id: str | None
    system_prompt: str | None
    node_name: Sequence[str] | None
    response_model: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.type, str) or self.type not in _RETRIEVALS | _COMPLETIONS:
            raise InvalidInput(f"Reverie does not support the query_type {self.type}; see docs/cognee.md")

    def find(self, datasets: list[str], **more: Any) -> Found:
        # A recall always reads some dataset, so to read none it is given one that has never been written.
        memory = self.client.memory if datasets else self.client.memory.view(dataset=uuid4().hex)
        options: dict[str, Any] = (_RETRIEVALS | _COMPLETIONS)[self.type] | {"session": self.session_id} | more
        found = memory.recall(
            self.text, datasets=datasets or None, limit=self.top_k, categories=self.node_name or None, **options
        )
        return replace(found, matches=_distinct(found))

    def entries(self, found: Found) -> list[Entry]:
        """With no LLM, the context stands in for an answer."""
        wants_answer = self.type in _COMPLETIONS and not self.only_context
        if not (found and wants_answer and (self.response_model or self.client.has_llm)):
            return [_entry(match) for match in found]
        system, output = self.system_prompt or _SYSTEM_PROMPT, self.response_model or str
        reply = self.client.memory.llm(self.text, system=system, output=output, context=found)
        if isinstance(reply, BaseModel):
            answer = Entry(source="graph", text=reply.model_dump_json(), structured=reply.model_dump())
        else:
            answer = Entry(source="graph", text=str(reply))
        return [*(_entry(match) for match in found if match.session), answer]


@threaded
def recall(
    query_text: str,
    query_type: SearchType | str | None = None,
    *,
    datasets: object = OMITTED,
    dataset_ids: object = OMITTED,
    top_k: int = 15,
    only_context: bool = False,
    session_id: str | None = None,
    system_prompt: str | None = None,
    node_name: Sequence[str] | None = None,
    response_model: type | None = None,
    user: object = OMITTED,
    **unsupported: object,
) -> list[Entry]:
    """An answer, or the stored texts. With only `session_id`, a session that has a matching word ends the search."""
    refuse("recall", unsupported)
    own, wanted = client(user), _wanted(datasets, dataset_ids)
    type = query_type or SearchType.HYBRID_COMPLETION
    query = _Query(own, query_text, type, top_k, only_context, session_id, system_prompt, node_name, response_model)
    if session_id is not None and wanted is OMITTED and query_type is None:
        if notes := query.find([], method="keywords"):
            return [_entry(match) for match in notes]
        query = replace(query, session_id=None)
    return query.entries(query.find([dataset.name for dataset in named(own, wanted)]))


@threaded
def search(
    query_text: str,
    query_type: SearchType | str = SearchType.HYBRID_COMPLETION,
    user: object = OMITTED,
    datasets: object = OMITTED,
    dataset_ids: object = OMITTED,
    *,
    top_k: int = 15,
    only_context: bool = False,
    session_id: str | None = None,
    system_prompt: str | None = None,
    node_name: Sequence[str] | None = None,
    **unsupported: object,
) -> list[dict[str, Any]]:
    """For each dataset that has a match, its "search_result": texts, or for chunks and summaries dicts with "text"."""
    refuse("search", unsupported)
    own = client(user)
    query = _Query(own, query_text, query_type, top_k, only_context, session_id, system_prompt, node_name)
    results = []
    for dataset in named(own, _wanted(datasets, dataset_ids)):
        if entries := query.entries(query.find([dataset.name])):
            shown = [entry.model_dump() if query_type in _RETRIEVALS else entry.text for entry in entries]
            results.append({"dataset_id": dataset.id, "dataset_name": dataset.name, "search_result": shown})
    return results


def _wanted(datasets: object, dataset_ids: object) -> object:
    """Return the ids if there are any, and otherwise the names. None stays None unless the other has a value."""
    if dataset_ids is OMITTED or (dataset_ids is None and datasets is not OMITTED):
        return datasets
    return dataset_ids


def _distinct(matches: Iterable[Match]) -> list[Match]:
    """A text that was written twice has two records."""
    first: dict[tuple[str, str | None, str | None], Match] = {}
    for match in matches:
        first.setdefault((match.text, match.dataset, match.session), match)
    return list(first.values())


def _entry(match: Match) -> Entry:
    text = "\n".join([match.text, *(f"No longer true: {part}" for part in match.outdated)])
    own: dict[str, Any] = {"text": text, "id": match.id, "score": match.score, "dataset_name": match.dataset}
    if match.kind == "trace" and {"function", "status"} <= match.metadata.keys():
        function, status = str(match.metadata["function"]), str(match.metadata["status"])
        return TraceEntry(source="trace", origin_function=function, status=status, **own)
    return SessionEntry(source="session", answer=text, **own) if match.session else Entry(source="graph", **own)
