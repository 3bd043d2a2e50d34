"""How well consolidation tells updates, repeats and facts that both hold. docs/evaluation.md has the format."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reverie import InvalidInput, Memory
from reverie._types.files import json_lines, open_file
from reverie.evals._figures import Share
from reverie.evals._setup import loaded
from reverie.evals.sets import Item, Store

LABELS = ("replaces", "coexists", "duplicate")
#: Each measure, with the label of the pairs that it is taken over.
MEASURES = {
    "current_above_stale": "replaces",
    "stale_superseded": "replaces",
    "coexisting_lost": "coexists",
    "coexisting_first": "coexists",
    "duplicates_merged": "duplicate",
    "current_first": "replaces",
}
TOP = 5

_OLD_AT = datetime(2025, 1, 1, tzinfo=UTC)
_NEW_AT = datetime(2025, 2, 1, tzinfo=UTC)
_ASKED_AT = _NEW_AT + timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Pair:
    """`question` is answered by `new` if it replaces `old`, and by `old` if they coexist."""

    old: str
    new: str
    label: str
    question: str


def read_pairs(path: str | os.PathLike[str]) -> list[Pair]:
    """The pairs of a plain or gzipped file. A bad line raises `InvalidInput` with its number."""
    file = Path(path)
    with open_file(file) as stream:
        pairs = [_pair(value, f"{file}, line {number}") for number, value in json_lines(stream, str(file))]
    if not pairs:
        raise InvalidInput(f"{file} has no pairs, so there is nothing to score")
    return pairs


def _pair(value: object, place: str) -> Pair:
    if not isinstance(value, dict):
        raise InvalidInput(f"{place}: a pair must be a JSON object, not {value!r:.40}")
    if (label := value.get("label")) not in LABELS:
        raise InvalidInput(f"{place}: 'label' must be one of {', '.join(LABELS)}, not {label!r:.40}")
    for name in ("old", "new") if label == "duplicate" else ("old", "new", "question"):
        if not isinstance(text := value.get(name), str) or not text.strip():
            raise InvalidInput(f"{place}: {name!r} must be a text that is not blank")
    return Pair(value["old"], value["new"], label, "" if label == "duplicate" else value["question"])


def steps(pairs: Sequence[Pair]) -> int:
    """What `evaluate` advances by: two writes and a check for each pair."""
    return 3 * len(pairs)


def evaluate(
    memory: Memory, pairs: Sequence[Pair], *, advance: Callable[[int], object] = lambda _: None
) -> dict[str, Share]:
    """Write every `old` and, a month later, every `new` into one dataset, which is erased afterwards."""
    items = [Item(f"old {n}", {"text": pair.old, "at": _OLD_AT}) for n, pair in enumerate(pairs, 1)]
    items += [Item(f"new {n}", {"text": pair.new, "at": _NEW_AT}) for n, pair in enumerate(pairs, 1)]
    counts: Counter[str] = Counter()
    with loaded(memory, Store("pairs", "the pairs", items, []), advance=advance) as written:
        ids = {item: id for id, held in written.items.items() for item in held}
        for n, pair in enumerate(pairs, 1):
            outcomes = _outcomes(written.memory, pair, ids[f"old {n}"], ids[f"new {n}"])
            counts.update(measure for measure, met in outcomes.items() if met)
            advance(1)
    totals = Counter(pair.label for pair in pairs)
    return {
        measure: Share(counts[measure], totals[label], counts[measure] / totals[label] if totals[label] else None)
        for measure, label in MEASURES.items()
    }


def _outcomes(memory: Memory, pair: Pair, old: str, new: str) -> dict[str, bool]:
    merged = old == new
    if pair.label == "duplicate":
        return {"duplicates_merged": merged}
    found = [match.id for match in memory.recall(pair.question, now=_ASKED_AT, limit=TOP)]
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
