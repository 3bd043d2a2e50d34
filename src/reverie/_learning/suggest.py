"""Choosing the procedures to suggest for a goal, by how well they fit it and how they have done."""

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
from reverie._recall.results import Outcome, histories, is_retired
from reverie._runtime import Runtime
from reverie._store import access, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Record
from reverie.errors import ModelError

#: Below this fit, a goal has little more than a common word in common with a procedure.
_LEAST_FIT = 0.2
#: Below this fit the shared words may be chance, as in "set up a meeting" and "set up the new hire".
_SURE_FIT = 0.5
#: The default cross-encoder gives about -11 to what is unrelated. It reads this many of a procedure's goals.
_RELATED_VERDICT, _GOALS_READ = -10.0, 3
#: How much the rate of success counts beside the fit. A procedure for another task is no use however well it does.
_RELIABILITY_POWER = 0.25
#: An unknown word is read as a known one whose vector is this close, as a share of the embedder's range.
_SYNONYM = 0.7
_MOST_WORDS = 400
_POSITIONAL = re.compile(r"arg\d+|input")


def latest(tx: Transaction, dataset: DatasetRow, selection: Selection, count: int | None = None) -> list[Stored]:
    """The newest of the selected records, oldest first."""
    seqs = Search(tx, dataset, selection).everything()[-count if count else 0 :].tolist()
    return sorted(records.with_seqs(tx, dataset, selection, seqs), key=lambda stored: stored.seq) if seqs else []


def as_procedure(record: Record, outcomes: Sequence[Outcome]) -> Procedure:
    """`outcomes` are those of the episodes that followed it, oldest first."""
    told = ("name", "description", "version", "prerequisites", "pitfalls", "episodes", "subroutine")
    return Procedure(
        id=record.id,
        steps=[ProcedureStep(**step) for step in record.metadata["steps"]],
        successes=outcomes.count("succeeded"),
        failures=outcomes.count("failed"),
        retired=is_retired(outcomes),
        **{name: record.metadata[name] for name in told},
    )


def _load(runtime: Runtime, caller: Caller, name: str | None, scope: str | None) -> list[tuple[Procedure, list[Cue]]]:
    """The procedures that the caller can see, each with its record as of now."""
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, name, "read")) is None:
            return []
        found = latest(tx, dataset, Selection.of(caller, scope, status="current", kinds=("procedure",)))
        known = histories(Search(tx, dataset, Selection.of(caller)), found)
    return [
        (as_procedure(one.record, known[one.seq]), one.record.metadata["cues"]) for one in found if one.seq in known
    ]


def with_ids(runtime: Runtime, caller: Caller, dataset: str | None, ids: Sequence[str]) -> list[Procedure]:
    """Those of these procedures that still exist, in the order given."""
    found = {procedure.id: procedure for procedure, _ in _load(runtime, caller, dataset, None)} if ids else {}
    return [found[id] for id in ids if id in found]


def offer(runtime: Runtime, caller: Caller, request: FindProcedures) -> list[Procedure]:
    loaded = _load(runtime, caller, request.dataset, request.scope)
    loaded.sort(key=lambda own: (-len(own[0].episodes), own[0].name, own[0].id))
    offered: list[Procedure] = []
    for subroutine in (False, True):  # A part of a task is of less use than the whole.
        if len(offered) < request.limit and (own := [one for one in loaded if one[0].subroutine == subroutine]):
            ranked = _ranked(runtime, request.goal, own) if request.goal else [procedure for procedure, _ in own]
            offered += filter(None, (_with_tools(procedure, request.tools) for procedure in ranked))
    return offered[: request.limit]


def _ranked(runtime: Runtime, goal: str, loaded: Sequence[tuple[Procedure, list[Cue]]]) -> list[Procedure]:
    matcher = Matcher([cues for _, cues in loaded])
    words = goals.cue(goal[: goals.GOAL_LENGTH])
    known = [word for word in words if matcher.knows(word)]
    guessed = _synonyms(runtime, [word for word in words if word not in known], matcher)
    # Unknown words cannot tell procedures apart, but many of them suggest a task that is new.
    familiar = math.sqrt((len(known) + len(guessed)) / (len(words) or 1))
    fits = [fit * familiar for fit in matcher.fits(known, guessed)]
    doubtful = {
        n: matcher.nearest(n, known, _GOALS_READ) for n, fit in enumerate(fits) if _LEAST_FIT <= fit < _SURE_FIT
    }
    unrelated = _unrelated(runtime, goal, doubtful)
    # A scope and one within it may have learned the same steps. The one with the most episodes speaks for both.
    distinct: dict[object, Procedure] = {}
    for number, ((procedure, _), fit) in enumerate(zip(loaded, fits, strict=True)):
        if fit >= _LEAST_FIT and number not in unrelated:
            rate = (procedure.successes + 1) / (procedure.successes + procedure.failures + 2)
            score = fit * rate**_RELIABILITY_POWER
            calls = tuple((step.tool, *sorted(step.args)) for step in procedure.steps)
            distinct.setdefault(calls, replace(procedure, score=score))
    return sorted((one for one in distinct.values() if not one.retired), key=lambda one: -one.score)


def _unrelated(runtime: Runtime, goal: str, doubtful: Mapping[int, Sequence[Cue]]) -> set[int]:
    """Those of which the cross-encoder, if there is one, finds no goal to be about the same thing."""
    if not (pairs := [(number, " ".join(cue)) for number, cues in doubtful.items() for cue in cues]):
        return set()
    embedder = runtime.embedder()
    verdicts = runtime.reranking.score(embedder, goal[: goals.GOAL_LENGTH], [text for _, text in pairs])
    if verdicts is None:
        return set()
    related = {number for (number, _), verdict in zip(pairs, verdicts, strict=True) if verdict > _RELATED_VERDICT}
    return doubtful.keys() - related


def _synonyms(runtime: Runtime, unknown: Sequence[str], matcher: Matcher) -> list[str]:
    """Words are compared one by one, because the vector of a whole goal follows its things and not its verbs."""
    if not (unknown and (known := matcher.words[:_MOST_WORDS])):
        return []
    embedder = runtime.embedder()
    if (cosines := runtime.embedding.cosines(embedder)) is None:
        return []
    try:
        closeness = embed_queries(embedder, unknown) @ embed_queries(embedder, known).T
    except ModelError as error:
        runtime.embedding.warn(error)
        return []
    least = cosines[0] + _SYNONYM * (1 - cosines[0])
    return [known[row.argmax()] for row in closeness if row.max() >= least]


def _with_tools(procedure: Procedure, tools: Mapping[str, Mapping[str, Any] | None] | None) -> Procedure | None:
    """The procedure without the optional steps that cannot be taken, or None if a needed one cannot."""
    if tools is None:
        return procedure
    steps = [step for step in procedure.steps if step.tool in tools and _accepts(tools[step.tool] or {}, step)]
    return replace(procedure, steps=steps) if all(one.optional or one in steps for one in procedure.steps) else None


def _accepts(schema: Mapping[str, Any], step: ProcedureStep) -> bool:
    if "properties" not in schema:
        return True
    known, required = set(schema["properties"] or ()), set(schema.get("required") or ())
    named = {name for name in step.args if name in known or not _POSITIONAL.fullmatch(name)}
    unnamed = len(step.args) - len(named)
    return named <= known and len(required - named) <= unnamed <= len(known - named)
