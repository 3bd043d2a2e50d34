"""Suggestion of procedures for a goal, ranked by how well they match it and how often they have succeeded."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from reverie._learning import goals
from reverie._learning.goals import Cue, Matcher
from reverie._models.embedder.protocol import embed_queries
from reverie._protocol.base import Caller
from reverie._protocol.learning import FindProcedures, Procedure, ProcedureStep
from reverie._recall.results import Outcome, is_retired, procedure_outcomes
from reverie._runtime import Runtime
from reverie._store import access, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Record
from reverie.errors import ModelError

#: Below this fit, a goal and a procedure share little more than one frequent word.
_MIN_FIT = 0.2
#: Below this fit the shared words may be chance, as in "set up a meeting" and "set up the new hire".
_SURE_FIT = 0.5
#: A cross-encoder score above this means related. The default model gives unrelated texts about -11.
_RELATED_SCORE = -10.0
_GOALS_RERANKED = 3
#: The exponent of the success rate in a score. It is low, since a reliable procedure for another task is of no use.
_RELIABILITY_POWER = 0.25
#: An unknown word counts as a known one whose embedding is this similar, on a scale from unrelated (0) to equal (1).
_SYNONYM_SIMILARITY = 0.7
_MAX_WORDS = 400
_POSITIONAL = re.compile(r"arg\d+|input")


def suggest_procedures(runtime: Runtime, caller: Caller, request: FindProcedures) -> list[Procedure]:
    loaded = _load(runtime, caller, request.dataset, request.scope)
    loaded.sort(key=lambda pair: (-len(pair[0].episodes), pair[0].name, pair[0].id))
    suggested: list[Procedure] = []
    for subroutine in (False, True):  # Whole procedures are more useful, so they come first.
        if len(suggested) < request.limit and (group := [one for one in loaded if one[0].subroutine == subroutine]):
            ranked = _rank(runtime, request.goal, group) if request.goal else [procedure for procedure, _ in group]
            suggested += filter(None, (_for_tools(procedure, request.tools) for procedure in ranked))
    return suggested[: request.limit]


def with_ids(runtime: Runtime, caller: Caller, dataset: str | None, ids: Sequence[str]) -> list[Procedure]:
    """Return the procedures among `ids` that still exist, in the same order."""
    found = {procedure.id: procedure for procedure, _ in _load(runtime, caller, dataset, None)} if ids else {}
    return [found[id] for id in ids if id in found]


def latest(tx: Transaction, dataset: DatasetRow, selection: Selection, count: int | None = None) -> list[Stored]:
    """Return the newest `count` records in `selection` (all of them if `count` is None), ordered oldest first."""
    seqs = Search(tx, dataset, selection).all_seqs()[-count if count else 0 :].tolist()
    return sorted(records.with_seqs(tx, dataset, selection, seqs), key=lambda stored: stored.seq) if seqs else []


def as_procedure(record: Record, outcomes: Sequence[Outcome]) -> Procedure:
    """Build a `Procedure` from its record and the `outcomes` of the episodes that followed it, oldest first."""
    copied = ("name", "description", "version", "prerequisites", "pitfalls", "episodes", "subroutine")
    return Procedure(
        id=record.id,
        steps=[ProcedureStep(**step) for step in record.metadata["steps"]],
        successes=outcomes.count("succeeded"),
        failures=outcomes.count("failed"),
        retired=is_retired(outcomes),
        **{name: record.metadata[name] for name in copied},
    )


def _load(runtime: Runtime, caller: Caller, name: str | None, scope: str | None) -> list[tuple[Procedure, list[Cue]]]:
    """Return the learned procedures that the caller can see, each with the keywords of its goals."""
    with runtime.store.read() as tx:
        if (dataset := access.require_dataset(tx, caller, name, "read")) is None:
            return []
        found = latest(tx, dataset, Selection.of(caller, scope, status="current", kinds=("procedure",)))
        known = procedure_outcomes(Search(tx, dataset, Selection.of(caller)), found)
    learned = (one for one in found if one.seq in known)
    return [(as_procedure(one.record, known[one.seq]), one.record.metadata["cues"]) for one in learned]


def _rank(runtime: Runtime, goal: str, loaded: Sequence[tuple[Procedure, list[Cue]]]) -> list[Procedure]:
    """Return the procedures that match `goal` and are not retired, with their scores, best first."""
    matcher = Matcher([cues for _, cues in loaded])
    words = goals.keywords(goal[: goals.GOAL_LENGTH])
    known = [word for word in words if matcher.knows(word)]
    synonyms = _find_synonyms(runtime, [word for word in words if word not in known], matcher)
    # Unknown words cannot tell procedures apart, but many of them suggest a task that is new.
    familiar = math.sqrt((len(known) + len(synonyms)) / (len(words) or 1))
    fits = [fit * familiar for fit in matcher.fits(known, synonyms)]
    doubtful = [number for number, fit in enumerate(fits) if _MIN_FIT <= fit < _SURE_FIT]
    unrelated = _unrelated(runtime, goal, {n: matcher.nearest(n, known, _GOALS_RERANKED) for n in doubtful})
    # Nested scopes may have learned the same steps. Keep the procedure with the most episodes, which comes first.
    distinct: dict[object, Procedure] = {}
    for number, ((procedure, _), fit) in enumerate(zip(loaded, fits, strict=True)):
        if fit >= _MIN_FIT and number not in unrelated:
            rate = (procedure.successes + 1) / (procedure.successes + procedure.failures + 2)
            score = fit * rate**_RELIABILITY_POWER
            calls = tuple((step.tool, *sorted(step.args)) for step in procedure.steps)
            distinct.setdefault(calls, replace(procedure, score=score))
    return sorted((one for one in distinct.values() if not one.retired), key=lambda one: -one.score)


def _unrelated(runtime: Runtime, goal: str, doubtful: Mapping[int, Sequence[Cue]]) -> set[int]:
    """Return the indexes of the `doubtful` procedures that the reranker, if one is set, finds unrelated to `goal`."""
    if not (pairs := [(number, " ".join(cue)) for number, cues in doubtful.items() for cue in cues]):
        return set()
    scores = runtime.reranking.score(runtime.embedder(), goal[: goals.GOAL_LENGTH], [text for _, text in pairs])
    if scores is None:
        return set()
    related = {number for (number, _), score in zip(pairs, scores, strict=True) if score > _RELATED_SCORE}
    return doubtful.keys() - related


def _find_synonyms(runtime: Runtime, unknown: Sequence[str], matcher: Matcher) -> list[str]:
    """Return the known synonyms of the `unknown` words.

    Words are embedded one by one, because the vector of a whole goal reflects its nouns and not its verbs.
    """
    if not (unknown and (known := matcher.words[:_MAX_WORDS])):
        return []
    embedder = runtime.embedder()
    if (cosines := runtime.embedding.try_cosine_range(embedder)) is None:
        return []
    try:
        similarities = embed_queries(embedder, unknown) @ embed_queries(embedder, known).T
    except ModelError as error:
        runtime.embedding.warn(error)
        return []
    threshold = cosines[0] + _SYNONYM_SIMILARITY * (1 - cosines[0])
    return [known[row.argmax()] for row in similarities if row.max() >= threshold]


def _for_tools(procedure: Procedure, tools: Mapping[str, Mapping[str, Any] | None] | None) -> Procedure | None:
    """Drop the optional steps that `tools` cannot carry out. Return None if they cannot carry out a required step."""
    if tools is None:
        return procedure
    steps = [step for step in procedure.steps if step.tool in tools and _accepts(tools[step.tool] or {}, step)]
    return replace(procedure, steps=steps) if all(one.optional or one in steps for one in procedure.steps) else None


def _accepts(schema: Mapping[str, Any], step: ProcedureStep) -> bool:
    """Return whether the arguments of `step` fit a tool's parameter `schema`."""
    if "properties" not in schema:
        return True
    known, required = set(schema["properties"] or ()), set(schema.get("required") or ())
    named = {name for name in step.args if name in known or not _POSITIONAL.fullmatch(name)}
    unnamed = len(step.args) - len(named)
    return named <= known and len(required - named) <= unnamed <= len(known - named)
