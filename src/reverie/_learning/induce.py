"""Induction of procedures from episodes, with no model and no labels, after Agent Workflow Memory (Wang et al., 2024).

Successful episodes are reduced to their key steps and grouped by task. Each group's calls are aligned, the steps that
most of them share are kept, and argument values become slots.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import count, groupby

from reverie._learning import goals, key_steps
from reverie._learning.episodes import Episode
from reverie._learning.goals import Cue, Matcher, are_distinct
from reverie._learning.key_steps import Call, KeySteps, contains_word, distinctive_values, mask_values
from reverie._protocol.learning import ProcedureStep

#: Above this similarity, two lists of actions are variants of one task. Three steps may gain one, but not change one.
_VARIANT_SIMILARITY = 0.7
#: A variant is compared with only this many of the commonest tasks, so that grouping never takes quadratic time.
_MAX_COMPARED = 100
_SUBROUTINE_LENGTHS = range(2, 9)
_MAX_SUBROUTINES = 5
#: A step is kept if over half of the episodes have it, and is optional unless this share of them do.
_REQUIRED_SHARE = 0.8
#: A tool's parameters are read from this many of its latest calls, so that they follow a change in the tool.
_LATEST_CALLS = 5
#: One step of a procedure: each episode's call for it, by the episode's index.
_Column = dict[int, Call]
#: A procedure needs this many episodes.
_MIN_EPISODES = 2
#: A failed episode counts against the procedure that best matches its goal, if it matches at least this well.
_FAILURE_FIT = 0.5
_MAX_CUES = 50
_MAX_PITFALLS = 3
_NAME_LENGTH = 80
_ERROR_LENGTH = 120


@dataclass(slots=True)
class Induced:
    """A procedure that has been learned from episodes but not stored yet."""

    name: str
    steps: list[ProcedureStep]
    prerequisites: list[str]
    cues: list[Cue]
    subroutine: bool
    #: The successful episodes that it comes from, oldest first.
    episodes: list[Episode]
    #: The failed episodes with a similar goal.
    similar: list[Episode] = field(default_factory=list)

    def was_followed(self, episode: Episode) -> bool:
        """Return whether `episode` took this procedure's required steps and few others, even if the last failed."""
        *first, last = [step.tool for step in self.steps if not step.optional]
        worked = (step.tool for step in episode.steps[:-1] if step.ok)
        is_direct = 0 < len(episode.steps) <= 2 * len(self.steps) and episode.steps[-1].tool == last
        return is_direct and _is_subsequence(first, worked)

    def pitfalls(self) -> list[str]:
        tools = {step.tool for step in self.steps}
        errors = Counter(error for episode in (*self.episodes, *self.similar) for error in _errors(episode, tools))
        return [
            f"{error} ({times} episode{'s' * (times > 1)})"
            for error, times in sorted(errors.items(), key=lambda item: (-item[1], item[0]))[:_MAX_PITFALLS]
        ]


def induce(episodes: Sequence[Episode]) -> list[Induced]:
    """Return the procedures and subroutines that recur in `episodes`, which are oldest first."""
    templates = {episode.id: mask_values(episode.goal[: goals.GOAL_LENGTH], episode.steps) for episode in episodes}
    cues = {id: goals.keywords(template) for id, template in templates.items()}
    scratchpads = key_steps.scratchpad_tools([episode for episode in episodes if episode.success])
    episodes = [replace(one, steps=[step for step in one.steps if step.tool not in scratchpads]) for one in episodes]
    order = {episode.id: number for number, episode in enumerate(episodes)}
    groups = _group_by_task(key_steps.find_key_steps([episode for episode in episodes if episode.success]), cues)

    def learned(groups: Sequence[list[KeySteps]], *, subroutine: bool) -> Iterator[Induced]:
        for group in (group for group in groups if len(group) >= _MIN_EPISODES):
            examples = sorted(group, key=lambda example: order[example.episode.id])
            steps, prerequisites = _generalise(examples)
            if len(steps) > 1 and not all(step.optional for step in steps):
                sources = [example.episode for example in examples]
                name = _name([] if subroutine else [templates[episode.id] for episode in sources], steps)
                yield Induced(name, steps, prerequisites, _cues(sources, cues, steps), subroutine, sources)

    procedures = list(learned(groups, subroutine=False))
    matcher = Matcher([procedure.cues for procedure in procedures])
    for episode in (episode for episode in episodes if procedures and not episode.success):
        fits = matcher.fits(cues[episode.id])
        if max(fits) >= _FAILURE_FIT:
            procedures[fits.index(max(fits))].similar.append(episode)
    parts = _find_subroutines(groups, ([step.tool for step in procedure.steps] for procedure in procedures))
    return [*procedures, *learned(parts, subroutine=True)]


def _group_by_task(examples: Sequence[KeySteps], cues: Mapping[str, Cue]) -> list[list[KeySteps]]:
    """Group episodes that performed the same task, judging by the similarity of their tool calls and their goals."""
    by_actions: dict[tuple[str, ...], list[KeySteps]] = defaultdict(list)
    for example in examples:
        by_actions[example.actions].append(example)

    def goals_of(group: Sequence[KeySteps]) -> list[Cue]:
        return [cues[example.episode.id] for example in group]

    def similarity(variant: list[KeySteps], task: list[KeySteps]) -> float:
        """Score how well the episodes in `variant` fit the group `task`: 0 for not at all, over 1 for a sure match."""
        ours, theirs = variant[0].actions, task[0].actions
        if 2 * min(len(ours), len(theirs)) <= _VARIANT_SIMILARITY * (len(ours) + len(theirs)):
            return 0
        if (ratio := SequenceMatcher(None, ours, theirs, autojunk=False).ratio()) <= _VARIANT_SIMILARITY:
            return 0
        if ours[-1] == theirs[-1] and not are_distinct(goals_of(variant), goals_of(task)):
            return 1 + ratio
        return ratio if len(variant) == 1 and (_is_subsequence(theirs, ours) or set(ours) == set(theirs)) else 0

    found: list[list[KeySteps]] = []
    for _, variant in sorted(by_actions.items(), key=lambda item: (-len(item[1]), len(item[0]), item[0])):
        scores = [similarity(variant, task) for task in found[:_MAX_COMPARED]]
        if any(scores):
            found[scores.index(max(scores))] += variant
        else:
            found.append(variant)
    return found


def _find_subroutines(groups: Sequence[Sequence[KeySteps]], known: Iterable[Sequence[str]]) -> list[list[KeySteps]]:
    """Find the most useful call sequences that several tasks share, except `known` ones. Return the uses of each."""
    # For each run of tools, the episodes that have it, each with the number of its task and the run's start.
    uses: dict[tuple[str, ...], dict[str, tuple[int, KeySteps, int]]] = defaultdict(dict)
    for task, group in enumerate(groups):
        for example in group:
            tools = [call.step.tool for call in example.calls]
            for length in _SUBROUTINE_LENGTHS:
                for start in range(len(tools) - length + 1):
                    uses[tuple(tools[start : start + length])].setdefault(example.episode.id, (task, example, start))
    shared = [run for run, found in uses.items() if len({task for task, _, _ in found.values()}) > 1]
    already_learned = set(map(tuple, known))
    chosen: list[tuple[str, ...]] = []
    for run in sorted(shared, key=lambda run: (-len(uses[run]) * (len(run) - 1), run)):
        is_new = not any(set(run) <= set(other) or set(other) <= set(run) for other in chosen)
        if is_new and len(set(run)) > 1 and run not in already_learned and len(chosen) < _MAX_SUBROUTINES:
            chosen.append(run)
    return [
        [replace(example, calls=example.calls[start : start + len(run)]) for _, example, start in uses[run].values()]
        for run in chosen
    ]


def _generalise(examples: Sequence[KeySteps]) -> tuple[list[ProcedureStep], list[str]]:
    """Return the steps that most `examples` share, and the names of the inputs that must be known beforehand."""
    columns = [column for column in _align(examples) if len(column) > len(examples) / 2]
    steps: list[ProcedureStep] = []
    slots: dict[str, dict[int, object]] = {}
    prerequisites = []
    for column in columns:
        args = {}
        for name in _parameters(column):
            values = {n: call.step.args[name] for n, call in column.items() if name in call.step.args}
            slot = next((slot for slot, known in slots.items() if _shares_slot(slot, known, name, values)), None)
            if slot is None:
                slot = next(new for n in count(1) if (new := name if n == 1 else f"{name}_{n}") not in slots)
                slots[slot] = values
                if (supplier := _supplying_step(columns[: len(steps)], values)) is not None:
                    steps[supplier].finds.append(f"{{{slot}}}")
                elif _is_required(column, examples) and not _repeats(column):
                    prerequisites.append(slot)
            args[name] = f"{{{slot}}}"
        steps.append(ProcedureStep(_tool(column), args, not _is_required(column, examples), _repeats(column)))
    return steps, prerequisites


def _align(examples: Sequence[KeySteps]) -> list[_Column]:
    """Align the tool calls of `examples`, and return for each step a map from an example's index to its call."""
    calls = [_collapse_repeats(example.calls) for example in examples]
    tools = [tuple(call.step.tool for call in sequence) for sequence in calls]
    usual = Counter(tools)
    columns: list[_Column] = []
    for n in sorted(range(len(examples)), key=lambda n: (-usual[tools[n]], len(tools[n]))):
        merged: list[_Column] = []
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


def _collapse_repeats(calls: Sequence[Call]) -> list[Call]:
    """Replace three or more consecutive calls of a tool with one call that is marked as repeating."""
    runs = ([*same] for _, same in groupby(calls, key=lambda call: call.step.tool))
    return [call for run in runs for call in (run if len(run) < 3 else [replace(run[-1], repeats=True)])]


def _tool(column: _Column) -> str:
    return next(iter(column.values())).step.tool


def _is_required(column: _Column, examples: Sequence[KeySteps]) -> bool:
    return len(column) >= _REQUIRED_SHARE * len(examples)


def _repeats(column: _Column) -> bool:
    return sum(call.repeats for call in column.values()) >= len(column) / 2


def _parameters(column: _Column) -> list[str]:
    latest = [column[n].step.args for n in sorted(column, reverse=True)[:_LATEST_CALLS]]
    used = Counter(name for args in latest for name in args)
    return [name for name, times in used.items() if times > len(latest) / 2]


def _shares_slot(slot: str, slot_values: dict[int, object], name: str, values: dict[int, object]) -> bool:
    """Return whether the argument `name` nearly always had the same value as the procedure's placeholder `slot`."""
    # Short values, such as 1, are often equal by chance.
    both = slot_values.keys() & values.keys()
    agree = sum(slot_values[n] == values[n] and (slot == name or bool(distinctive_values(values[n]))) for n in both)
    return bool(both) and agree >= _REQUIRED_SHARE * len(both)


def _supplying_step(earlier: Sequence[_Column], values: dict[int, object]) -> int | None:
    """Return the index of the `earlier` step whose result usually contained an argument's `values`, or None."""
    wanted = {n: leaves for n, value in values.items() if (leaves := distinctive_values(value))}
    shown = [
        sum(all(contains_word(column[n].output, leaf) for leaf in wanted[n]) for n in wanted.keys() & column.keys())
        for column in earlier
    ]
    return shown.index(max(shown)) if shown and max(shown) > len(values) / 2 else None


def _name(templates: Sequence[str], steps: Sequence[ProcedureStep]) -> str:
    """Return a name for a procedure: its commonest goal in `templates` if that recurs, or else its list of tools."""
    short = Counter(template for template in templates if len(template) <= _NAME_LENGTH and goals.keywords(template))
    for template, times in short.most_common(1):
        if times >= max(_MIN_EPISODES, len(templates) / 4):
            return template.rstrip(".")
    return ", ".join(tool for tool, _ in groupby(step.tool for step in steps))[: 4 * _NAME_LENGTH]


def _cues(episodes: Sequence[Episode], cues: Mapping[str, Cue], steps: Sequence[ProcedureStep]) -> list[Cue]:
    """Return the keyword lists that new goals are matched against: one per recent goal, and one for the tool names."""
    wordings = list(dict.fromkeys(tuple(cues[episode.id]) for episode in reversed(episodes)))[:_MAX_CUES]
    tools = goals.keywords(" ".join(word for step in steps for word in key_steps.name_words(step.tool)))
    return [*map(list, wordings), tools]


def _errors(episode: Episode, tools: set[str]) -> set[str]:
    """Describe each failed call of `tools` in `episode` or, if there is none, the failure of the whole task."""

    def quoted(text: str) -> str:
        words = mask_values(text[: 4 * _ERROR_LENGTH], episode.steps)[:_ERROR_LENGTH]
        return f" with {json.dumps(words, ensure_ascii=False)}" if words else ""

    failed = [step for step in episode.steps if not step.ok and step.tool in tools]
    errors = {(step.tool, key_steps.as_text(step.result)) for step in failed}
    if not errors and not episode.success and episode.outcome:
        return {f"the task failed{quoted(episode.outcome)}"}
    return {f"{tool} failed{quoted(error)}" for tool, error in errors}


def _is_subsequence(wanted: Iterable[str], tools: Iterable[str]) -> bool:
    rest = iter(tools)
    return all(tool in rest for tool in wanted)
