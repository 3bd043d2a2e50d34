"""cognee's `recall` and `search`, and their results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel

from reverie import Found, InvalidInput, Match
from reverie._protocol.base import OMITTED
from reverie.compat.cognee._connection import Client, get_client, refuse_unsupported, threaded
from reverie.compat.cognee._datasets import find_datasets

_SYSTEM_PROMPT = "Answer the question briefly, from the recalled memory alone. If it does not hold the answer, say so."


class SearchType(StrEnum):
    """cognee's search types. docs/cognee.md lists the supported ones."""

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


#: The supported search types and their options for `Memory.recall`. Retrievals return records, completions an answer.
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


class Entry(BaseModel):
    """One result of `recall`: a record with its `id`, or an answer, whose `id` is None."""

    source: Literal["graph", "session", "trace"]
    text: str
    id: str | None = None
    score: float | None = None
    dataset_name: str | None = None
    #: An answer in the shape of `response_model`.
    structured: Any = None

    def __getitem__(self, key: str) -> Any:
        """Support scripts written for the cognee releases that returned dicts, with the source under "_source"."""
        return self.model_dump()["source" if key == "_source" else key]


class SessionEntry(Entry):
    question: str = ""
    answer: str


class TraceEntry(Entry):
    origin_function: str
    status: str


@dataclass(frozen=True)
class _Query:
    """The arguments that `recall` and `search` share."""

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
        # A recall always searches some dataset, so to search none it is given a new, empty one.
        memory = self.client.memory if datasets else self.client.memory.view(dataset=uuid4().hex)
        options: dict[str, Any] = (_RETRIEVALS | _COMPLETIONS)[self.type] | {"session": self.session_id} | more
        found = memory.recall(
            self.text, datasets=datasets or None, limit=self.top_k, categories=self.node_name or None, **options
        )
        # A text that was written twice has two records, so keep only its first match in each dataset or session.
        first: dict[tuple[str, str | None, str | None], Match] = {}
        for match in found:
            first.setdefault((match.text, match.dataset, match.session), match)
        return replace(found, matches=list(first.values()))

    def entries(self, found: Found) -> list[Entry]:
        """Convert `found` to results: session notes and then the LLM's answer, or every match if no LLM is asked."""
        wants_answer = self.type in _COMPLETIONS and not self.only_context
        if not (found and wants_answer and (self.response_model or self.client.has_llm)):
            return [_to_entry(match) for match in found]
        system, output = self.system_prompt or _SYSTEM_PROMPT, self.response_model or str
        reply = self.client.memory.llm(self.text, system=system, output=output, context=found)
        if isinstance(reply, BaseModel):
            answer = Entry(source="graph", text=reply.model_dump_json(), structured=reply.model_dump())
        else:
            answer = Entry(source="graph", text=str(reply))
        return [*(_to_entry(match) for match in found if match.session), answer]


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
    """Return one answer to `query_text` from all the datasets, or the matching texts.

    With `session_id` and no datasets or `query_type`, a keyword match in the session's notes ends the search.
    """
    refuse_unsupported("recall", unsupported)
    client, wanted = get_client(user), _ids_or_names(datasets, dataset_ids)
    type = query_type or SearchType.HYBRID_COMPLETION
    query = _Query(client, query_text, type, top_k, only_context, session_id, system_prompt, node_name, response_model)
    if session_id is not None and wanted is OMITTED and query_type is None:
        if notes := query.find([], method="keywords"):
            return [_to_entry(match) for match in notes]
        query = replace(query, session_id=None)
    return query.entries(query.find([dataset.name for dataset in find_datasets(client, wanted)]))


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
    """Return a dict for each matching dataset. Its "search_result" lists texts, or dicts for chunks and summaries."""
    refuse_unsupported("search", unsupported)
    client = get_client(user)
    query = _Query(client, query_text, query_type, top_k, only_context, session_id, system_prompt, node_name)
    results = []
    for dataset in find_datasets(client, _ids_or_names(datasets, dataset_ids)):
        if entries := query.entries(query.find([dataset.name])):
            shown = [entry.model_dump() if query_type in _RETRIEVALS else entry.text for entry in entries]
            results.append({"dataset_id": dataset.id, "dataset_name": dataset.name, "search_result": shown})
    return results


def _ids_or_names(datasets: object, dataset_ids: object) -> object:
    """Return `dataset_ids` if given, and otherwise `datasets`. A lone None is passed on, for the caller to refuse."""
    if dataset_ids is OMITTED or (dataset_ids is None and datasets is not OMITTED):
        return datasets
    return dataset_ids


def _to_entry(match: Match) -> Entry:
    text = "\n".join([match.text, *(f"No longer true: {part}" for part in match.outdated)])
    fields: dict[str, Any] = {"text": text, "id": match.id, "score": match.score, "dataset_name": match.dataset}
    if match.kind == "trace" and {"function", "status"} <= match.metadata.keys():
        function, status = str(match.metadata["function"]), str(match.metadata["status"])
        return TraceEntry(source="trace", origin_function=function, status=status, **fields)
    return SessionEntry(source="session", answer=text, **fields) if match.session else Entry(source="graph", **fields)
