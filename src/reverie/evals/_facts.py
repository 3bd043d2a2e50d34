"""Measure how well consolidation tells apart updates, duplicates and facts that are both true."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from reverie import InvalidInput, Memory
from reverie.evals._figures import Share
from reverie.evals._files import read_lines, require_object
from reverie.evals._harness import Advance, temporary_dataset, write_items
from reverie.evals.sets import Item

_LABELS = ("replaces", "coexists", "duplicate")
_RECALL_LIMIT = 5
#: Each measure's name in the JSON, and its heading in the table.
MEASURES = {
    "current_above_stale": f"updates: current in the top {_RECALL_LIMIT}, above stale",
    "stale_superseded": "updates: stale superseded",
    "coexisting_lost": "coexisting: wrongly superseded or merged",
    "coexisting_first": "coexisting: still first",
    "duplicates_merged": "duplicates: merged",
    "current_first": "updates: current first",
}

_OLD_AT = datetime(2025, 1, 1, tzinfo=UTC)
_NEW_AT = datetime(2025, 2, 1, tzinfo=UTC)
_ASKED_AT = _NEW_AT + timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Pair:
    """An older and a newer fact, a label for how they relate, and a question that should find the right one."""

    old: str
    new: str
    label: str
    question: str


def read_pairs(path: str | os.PathLike[str]) -> list[Pair]:
    """Read the pairs in a JSON Lines file. A bad line raises `InvalidInput` with its number."""
    if not (pairs := list(read_lines(path, _parse_pair))):
        raise InvalidInput(f"{path} has no pairs, so there is nothing to score")
    return pairs


def _parse_pair(line: object, _place: str) -> Pair:
    value = require_object(line, "a pair")
    if (label := value.get("label")) not in _LABELS:
        raise InvalidInput(f"'label' must be one of {', '.join(_LABELS)}, not {label!r:.40}")
    for name in ("old", "new") if label == "duplicate" else ("old", "new", "question"):
        if not isinstance(text := value.get(name), str) or not text.strip():
            raise InvalidInput(f"{name!r} must be a text that is not blank")
    return Pair(value["old"], value["new"], label, "" if label == "duplicate" else value["question"])


def count_steps(pairs: Sequence[Pair]) -> int:
    """Return the number of progress steps in `evaluate`: two writes and a check for each pair."""
    return 3 * len(pairs)


def evaluate(memory: Memory, pairs: Sequence[Pair], *, advance: Advance = lambda _: None) -> dict[str, Share]:
    """Write every `old` fact and, dated a month later, every `new` one to a temporary dataset, and score the result."""
    items = [Item(f"old {n}", {"text": pair.old, "at": _OLD_AT}) for n, pair in enumerate(pairs, 1)]
    items += [Item(f"new {n}", {"text": pair.new, "at": _NEW_AT}) for n, pair in enumerate(pairs, 1)]
    results: dict[str, list[bool]] = defaultdict(list)
    with temporary_dataset(memory) as view:
        ids = {item: id for id, held in write_items(view, items, "the pairs", advance).items() for item in held}
        for n, pair in enumerate(pairs, 1):
            for measure, result in _check_pair(view, pair, ids[f"old {n}"], ids[f"new {n}"]).items():
                results[measure].append(result)
            advance(1)
    return {measure: Share.of(results[measure]) for measure in MEASURES}


def _check_pair(memory: Memory, pair: Pair, old: str, new: str) -> dict[str, bool]:
    """Return the outcome of each measure that applies to `pair`. `old` and `new` are the ids of its two records."""
    merged = old == new
    if pair.label == "duplicate":
        return {"duplicates_merged": merged}
    found = [match.id for match in memory.recall(pair.question, now=_ASKED_AT, limit=_RECALL_LIMIT)]
    superseded = memory.get(old).status == "superseded"
    if pair.label == "coexists":
        lost = merged or superseded or memory.get(new).status == "superseded"
        return {"coexisting_lost": lost, "coexisting_first": found[:1] == [old]}
    # An update that was merged has lost its text, whatever the rank of the record it joined.
    return {
        "current_above_stale": not merged and new in found and old not in found[: found.index(new)],
        "current_first": not merged and found[:1] == [new],
        "stale_superseded": superseded,
    }
