"""Which trails are the same task, and which runs of calls several tasks share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from reverie._learning.goals import Cue, told_apart
from reverie._learning.key_steps import Trail

#: Outlines are variants of each other above this share of common steps: one extra step in three, but not one changed.
_ALIKE = 0.7
#: A variant is compared with this many of the commonest tasks, or runs that are all unlike would take quadratic time.
_MOST_COMPARED = 100
_SUBROUTINE_LENGTHS = range(2, 9)
_MOST_SUBROUTINES = 5


def in_order(wanted: Iterable[str], tools: Iterable[str]) -> bool:
    rest = iter(tools)
    return all(tool in rest for tool in wanted)


def tasks(trails: Sequence[Trail], cues: Mapping[str, Cue]) -> list[list[Trail]]:
    """Trails that act alike go together. A variant stands alone only if it recurs, and its goals or its end differ."""
    by_outline: dict[tuple[str, ...], list[Trail]] = defaultdict(list)
    for trail in trails:
        by_outline[trail.outline].append(trail)

    def goals(group: Sequence[Trail]) -> list[Cue]:
        return [cues[trail.episode.id] for trail in group]

    def kinship(variant: list[Trail], task: list[Trail]) -> float:
        own, usual = variant[0].outline, task[0].outline
        if 2 * min(len(own), len(usual)) <= _ALIKE * (len(own) + len(usual)):
            return 0
        if (alike := SequenceMatcher(None, own, usual, autojunk=False).ratio()) <= _ALIKE:
            return 0
        if own[-1] == usual[-1] and not told_apart(goals(variant), goals(task)):
            return 1 + alike
        return alike if len(variant) == 1 and (in_order(usual, own) or set(own) == set(usual)) else 0

    found: list[list[Trail]] = []
    for _, variant in sorted(by_outline.items(), key=lambda item: (-len(item[1]), len(item[0]), item[0])):
        scores = [kinship(variant, task) for task in found[:_MOST_COMPARED]]
        if any(scores):
            found[scores.index(max(scores))] += variant
        else:
            found.append(variant)
    return found


def subroutines(groups: Sequence[Sequence[Trail]], known: Iterable[Sequence[str]]) -> list[list[Trail]]:
    """The runs of calls that most is gained by knowing, each cut out of its trails. `known` are whole procedures."""
    places: dict[tuple[str, ...], dict[str, tuple[int, Trail, int]]] = defaultdict(dict)
    for number, group in enumerate(groups):
        for trail in group:
            tools = trail.tools
            for length in _SUBROUTINE_LENGTHS:
                for start in range(len(tools) - length + 1):
                    places[tuple(tools[start : start + length])].setdefault(trail.episode.id, (number, trail, start))
    shared = [run for run, own in places.items() if len({number for number, _, _ in own.values()}) > 1]
    whole = set(map(tuple, known))
    chosen: list[tuple[str, ...]] = []
    for run in sorted(shared, key=lambda run: (-len(places[run]) * (len(run) - 1), run)):
        is_new = not any(set(run) <= set(other) or set(other) <= set(run) for other in chosen)
        if is_new and len(set(run)) > 1 and run not in whole and len(chosen) < _MOST_SUBROUTINES:
            chosen.append(run)
    return [
        [replace(trail, calls=trail.calls[start : start + len(run)]) for _, trail, start in places[run].values()]
        for run in chosen
    ]
