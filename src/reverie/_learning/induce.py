"""From episodes to procedures, after Agent Workflow Memory (Wang et al., 2024), with no model and no labels.

Which trails are the same task, and which runs of calls several tasks share.

From the trails of one task to its steps: line them up, keep what most did, and put slots for the values.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import groupby

from reverie._learning import goals
from reverie._learning.episodes import Episode
from reverie._learning.goals import Cue, Matcher, told_apart
from reverie._learning.key_steps import Call, Trail, as_text, asides, distil, distinctive, holds, masked, name_words
from reverie._protocol.learning import ProcedureStep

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


#: A step is kept if over half of the trails have it, and is optional unless this share does.
_NEEDED = 0.8
#: A tool's parameters are read from this many of its latest calls, so that they follow a change in the tool.
_LATEST = 5

#: One step, as each trail that has it made it.
Column = dict[int, Call]


def generalise(trails: Sequence[Trail]) -> tuple[list[ProcedureStep], list[str]]:
    """The steps, and the slots that none of them finds or searches for. `trails` are oldest first."""
    columns = [column for column in _aligned(trails) if len(column) > len(trails) / 2]
    steps: list[ProcedureStep] = []
    slots: dict[str, dict[int, object]] = {}
    needs = []
    for column in columns:
        args = {}
        for name in _parameters(column):
            values = {n: call.step.args[name] for n, call in column.items() if name in call.step.args}
            slot = next((slot for slot, held in slots.items() if _same(slot, held, name, values)), None)
            if slot is None:
                slot = next(
                    new for n in range(len(slots) + 1) if (new := f"{name}_{n + 1}" if n else name) not in slots
                )
                slots[slot] = values
                if (finder := _finder(columns[: len(steps)], values)) is not None:
                    steps[finder].finds.append(f"{{{slot}}}")
                elif _is_needed(column, trails) and not _searches(column):
                    needs.append(slot)
            args[name] = f"{{{slot}}}"
        steps.append(ProcedureStep(_tool(column), args, not _is_needed(column, trails), _searches(column)))
    return steps, needs


def _tool(column: Column) -> str:
    return next(iter(column.values())).step.tool


def _is_needed(column: Column, trails: Sequence[Trail]) -> bool:
    return len(column) >= _NEEDED * len(trails)


def _searches(column: Column) -> bool:
    return sum(call.repeats for call in column.values()) >= len(column) / 2


def _folded(calls: Sequence[Call]) -> list[Call]:
    """Three or more calls of a tool in a row are one step that repeats."""
    runs = ([*same] for _, same in groupby(calls, key=lambda call: call.step.tool))
    return [call for run in runs for call in (run if len(run) < 3 else [replace(run[-1], repeats=True)])]


def _aligned(trails: Sequence[Trail]) -> list[Column]:
    """The commonest shape goes first, and each other trail joins its columns or adds its own."""
    calls = [_folded(trail.calls) for trail in trails]
    tools = [tuple(call.step.tool for call in own) for own in calls]
    usual = Counter(tools)
    columns: list[Column] = []
    for n in sorted(range(len(trails)), key=lambda n: (-usual[tools[n]], len(tools[n]))):
        merged: list[Column] = []
        matcher = SequenceMatcher(None, [*map(_tool, columns)], tools[n], autojunk=False)
        for change, start, end, first, last in matcher.get_opcodes():
            merged += columns[start:end]
            if change == "equal":
                for column, call in zip(columns[start:end], calls[n][first:last], strict=True):
                    column[n] = call
            else:
                merged += [{n: call} for call in calls[n][first:last]]
        columns = merged
    return columns


def _parameters(column: Column) -> list[str]:
    latest = [column[n].step.args for n in sorted(column, reverse=True)[:_LATEST]]
    used = Counter(name for args in latest for name in args)
    return [name for name, count in used.items() if count > len(latest) / 2]


def _same(slot: str, held: dict[int, object], name: str, values: dict[int, object]) -> bool:
    """Whether an argument mostly had a slot's value. Small values agree by chance, so they need its name too."""
    both = held.keys() & values.keys()
    agree = sum(held[n] == values[n] and (slot == name or bool(distinctive(values[n]))) for n in both)
    return bool(both) and agree >= _NEEDED * len(both)


def _finder(earlier: Sequence[Column], values: dict[int, object]) -> int | None:
    """The step whose result most often showed these values, if it mostly did."""
    wanted = {n: leaves for n, value in values.items() if (leaves := distinctive(value))}
    shown = [
        sum(n in column and all(holds(column[n].seen, leaf) for leaf in leaves) for n, leaves in wanted.items())
        for column in earlier
    ]
    return shown.index(max(shown)) if shown and max(shown) > len(values) / 2 else None


#: What is seen once is an episode. What is seen this often recurs.
_RECURS = 2
#: A failed episode is held against the procedure that fits its goal best, if it fits this well.
_SIMILAR = 0.5
_MOST_CUES = 50
_MOST_PITFALLS = 3
_NAME_LENGTH = 80
_ERROR_LENGTH = 120


@dataclass(slots=True)
class Induced:
    name: str
    steps: list[ProcedureStep]
    prerequisites: list[str]
    cues: list[Cue]
    subroutine: bool
    #: The successful episodes that it comes from, oldest first.
    episodes: list[Episode]
    #: The failed episodes with such a goal.
    similar: list[Episode] = field(default_factory=list)

    def was_followed(self, episode: Episode) -> bool:
        """Whether an episode took its steps and did little else, whatever came of the last."""
        *first, last = [step.tool for step in self.steps if not step.optional]
        worked = (step.tool for step in episode.steps[:-1] if step.ok)
        is_direct = 0 < len(episode.steps) <= 2 * len(self.steps) and episode.steps[-1].tool == last
        return is_direct and in_order(first, worked)

    def pitfalls(self) -> list[str]:
        tools = {step.tool for step in self.steps}
        seen = Counter(what for episode in (*self.episodes, *self.similar) for what in _troubles(episode, tools))
        return [
            f"{what} ({count} episode{'s' * (count > 1)})"
            for what, count in sorted(seen.items(), key=lambda item: (-item[1], item[0]))[:_MOST_PITFALLS]
        ]


def _troubles(episode: Episode, tools: set[str]) -> set[str]:
    def said(text: str) -> str:
        words = masked(text[: 4 * _ERROR_LENGTH], episode.steps)[:_ERROR_LENGTH]
        return f" with {json.dumps(words, ensure_ascii=False)}" if words else ""

    errors = {(step.tool, as_text(step.result)) for step in episode.steps if not step.ok and step.tool in tools}
    if not errors and not episode.success and episode.outcome:
        return {f"the task failed{said(episode.outcome)}"}
    return {f"{tool} failed{said(error)}" for tool, error in errors}


def induce(episodes: Sequence[Episode]) -> list[Induced]:
    """`episodes` are oldest first."""
    templates = {episode.id: goals.template(episode) for episode in episodes}
    cues = {id: goals.cue(template) for id, template in templates.items()}
    idle = asides([episode for episode in episodes if episode.success])
    episodes = [replace(one, steps=[step for step in one.steps if step.tool not in idle]) for one in episodes]
    order = {episode.id: number for number, episode in enumerate(episodes)}
    groups = tasks(distil([episode for episode in episodes if episode.success]), cues)

    def learned(groups: Sequence[list[Trail]], *, subroutine: bool) -> Iterator[Induced]:
        for group in (group for group in groups if len(group) >= _RECURS):
            trails = sorted(group, key=lambda trail: order[trail.episode.id])
            steps, needs = generalise(trails)
            if len(steps) > 1 and not all(step.optional for step in steps):
                own = [trail.episode for trail in trails]
                name = _name([] if subroutine else [templates[episode.id] for episode in own], steps)
                yield Induced(name, steps, needs, _cues(own, cues, steps), subroutine, own)

    whole = list(learned(groups, subroutine=False))
    matcher = Matcher([procedure.cues for procedure in whole])
    for episode in (episode for episode in episodes if whole and not episode.success):
        fits = matcher.fits(cues[episode.id])
        if max(fits) >= _SIMILAR:
            whole[fits.index(max(fits))].similar.append(episode)
    parts = subroutines(groups, ([step.tool for step in procedure.steps] for procedure in whole))
    return [*whole, *learned(parts, subroutine=True)]


def _name(templates: Sequence[str], steps: Sequence[ProcedureStep]) -> str:
    """A goal that recurs, or else the tools."""
    short = Counter(template for template in templates if len(template) <= _NAME_LENGTH and goals.cue(template))
    for template, count in short.most_common(1):
        if count >= max(_RECURS, len(templates) / 4):
            return template.rstrip(".")
    return ", ".join(tool for tool, _ in groupby(step.tool for step in steps))[: 4 * _NAME_LENGTH]


def _cues(episodes: Sequence[Episode], cues: Mapping[str, Cue], steps: Sequence[ProcedureStep]) -> list[Cue]:
    """The latest wordings of its goal, and the words of its tools, which a new goal may use instead."""
    wordings = list(dict.fromkeys(tuple(cues[episode.id]) for episode in reversed(episodes)))[:_MOST_CUES]
    tools = goals.cue(" ".join(word for step in steps for word in name_words(step.tool)))
    return [*map(list, wordings), tools]
