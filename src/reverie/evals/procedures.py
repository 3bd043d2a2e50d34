"""Whether procedures learned from some runs fit the goals of others. docs/procedures.md describes the method.

The reader of sets of agent runs. docs/procedures.md describes the format.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reverie import InvalidInput, Memory, Procedure, steps_from_messages
from reverie._documents.messages import parse_message
from reverie._types.files import json_lines, open_file
from reverie.evals._setup import loaded
from reverie.evals.sets import Store

if TYPE_CHECKING:
    from reverie.embedders import Embedder


FOLDS = 5


@dataclass(frozen=True, slots=True)
class AgentRun:
    """Only `goal`, `steps` and `success` may be shown to what is measured."""

    place: str
    goal: str
    steps: list[dict[str, Any]]
    success: bool
    part: str | None
    family: str | None
    #: Runs of one task are never on both sides of a split.
    task: str

    @property
    def tools(self) -> list[str]:
        return [step["tool"] for step in self.steps if step.get("ok") is not False]


def read_runs(path: str | os.PathLike[str]) -> list[AgentRun]:
    """The runs of a plain or gzipped file. A bad line raises `InvalidInput` with its number."""
    file, runs = Path(path), []
    with open_file(file) as stream:
        for number, value in json_lines(stream, str(file)):
            place = f"{file}, line {number}"
            try:
                runs.append(_run(value, place))
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
    if not runs or not all(learn and test for learn, test in folds(runs)):
        raise InvalidInput(f"{file} needs runs to learn from and runs to test on: two parts, or two tasks")
    return runs


def _run(value: object, place: str) -> AgentRun:
    if not isinstance(value, dict):
        raise InvalidInput(f"a run must be a JSON object, not {value!r:.40}")
    goal, steps = value.get("goal"), value.get("steps")
    if steps is None and "messages" in value:
        steps = steps_from_messages(value["messages"])
        goal = goal or next((one.text for one in map(parse_message, value["messages"]) if one.role == "user"), None)
    if not isinstance(steps, list) or not all(
        isinstance(step, dict) and isinstance(step.get("tool"), str) for step in steps
    ):
        raise InvalidInput("a run needs 'messages', or 'steps' that each have a 'tool'")
    if not isinstance(goal, str) or not goal.strip():
        raise InvalidInput("a run needs a 'goal', or a message from the user")
    if not isinstance(success := value.get("success"), bool):
        raise InvalidInput(f"'success' must be true or false, not {success!r:.40}")
    if (part := value.get("part")) not in (None, "learn", "test"):
        raise InvalidInput(f"'part' must be learn or test, not {part!r:.40}")
    family = None if value.get("family") is None else str(value["family"])
    return AgentRun(place, goal, steps, success, part, family, str(value.get("task", goal)))


def folds(runs: Sequence[AgentRun]) -> list[tuple[list[AgentRun], list[AgentRun]]]:
    """Runs to learn from and runs to test on: the set's own parts, or else each fifth task in turn."""
    if any(run.part for run in runs):
        return [([run for run in runs if run.part != "test"], [run for run in runs if run.part == "test"])]
    fold = {task: number % FOLDS for number, task in enumerate(dict.fromkeys(run.task for run in runs))}
    return [
        ([run for run in runs if fold[run.task] != held], [run for run in runs if fold[run.task] == held])
        for held in sorted(set(fold.values()))
    ]


#: A tool tells families apart if, in every family, this share of the successful runs call it equally often.
_STEADY = 0.75


@dataclass(frozen=True, slots=True)
class Score:
    """How one way of suggesting did. A measure is None if the set has nothing to take it over."""

    #: Over the goals that have a family.
    right: float | None
    #: These three are over the successful runs that called a tool.
    holds_all: float | None
    recall: float | None
    precision: float | None
    #: Over the goals for which it suggested something.
    steps: float | None
    offered: float


@dataclass(frozen=True, slots=True)
class Report:
    runs: int
    folds: int
    goals: int
    successful: int
    #: The most that any fold learned.
    procedures: int
    #: The mean length of the procedures, and of the runs that each came from.
    steps: float | None
    source_steps: float | None
    #: The share of procedures that are shorter than the mean of their runs.
    shorter: float | None
    first_procedure: Score
    nearest_episode: Score
    #: Those of the last fold.
    learned: list[Procedure]


class _Suggestion(NamedTuple):
    run: AgentRun
    tools: list[str]


def steps(runs: Sequence[AgentRun]) -> int:
    """What `evaluate` advances by."""
    return sum(len(learn) + len(test) for learn, test in folds(runs))


def evaluate(
    memory: Memory, embedder: "Embedder", runs: Sequence[AgentRun], *, advance: Callable[[int], object] = lambda _: None
) -> Report:
    """Memory is given goals, steps and whether they succeeded. It never sees a family or a task."""
    first: list[_Suggestion] = []
    nearest: list[_Suggestion] = []
    lengths: list[tuple[int, float]] = []
    learned: list[list[Procedure]] = []
    for learn, test in folds(runs):
        with loaded(memory, Store("runs", "the runs", [], []), advance=advance) as empty:
            view, sizes = empty.memory, {}
            for run in learn:
                sizes[_record(view, run)] = len(run.steps)
                advance(1)
            view.improve()
            learned.append(view.procedures())
            lengths += [(len(one.steps), fmean(sizes[id] for id in one.episodes)) for one in learned[-1]]
            for run in test:
                first.append(
                    _Suggestion(run, [step.tool for one in view.procedures(run.goal, 1) for step in one.steps])
                )
                advance(1)
        nearest += _nearest(embedder, [run for run in learn if run.success], test)
    marks = _marks(runs)
    return Report(
        runs=len(runs),
        folds=len(learned),
        goals=len(first),
        successful=sum(run.success and bool(run.tools) for run, _ in first),
        procedures=max(map(len, learned)),
        steps=_mean([own for own, _ in lengths]),
        source_steps=_mean([source for _, source in lengths]),
        shorter=_mean([own < source for own, source in lengths]),
        first_procedure=_score(first, marks),
        nearest_episode=_score(nearest, marks),
        learned=learned[-1],
    )


def _record(memory: Memory, run: AgentRun) -> str:
    try:
        return memory.record_episode(run.goal, run.steps, success=run.success).id
    except InvalidInput as error:
        raise InvalidInput(f"{run.place}: {error}") from None


def _nearest(embedder: "Embedder", known: Sequence[AgentRun], asked: Sequence[AgentRun]) -> Iterator[_Suggestion]:
    if not known:
        return (_Suggestion(run, []) for run in asked)
    theirs, ours = (embedder.embed([run.goal for run in runs]) for runs in (known, asked))
    best = (ours @ (theirs / np.linalg.norm(theirs, axis=1, keepdims=True).clip(1e-9)).T).argmax(axis=1)
    return (_Suggestion(run, known[index].tools) for run, index in zip(asked, best, strict=True))


def _marks(runs: Sequence[AgentRun]) -> dict[str, dict[str, int]]:
    """For each family, how often its successful runs call each of the tools that tell families apart."""
    calls: dict[str, list[Counter[str]]] = defaultdict(list)
    for run in runs:
        if run.success and run.family is not None:
            calls[run.family].append(Counter(run.tools))
    marks: dict[str, dict[str, int]] = {family: {} for family in calls}
    for tool in {tool for run in runs for tool in run.tools}:
        usual = {family: Counter(one[tool] for one in own).most_common(1)[0] for family, own in calls.items()}
        is_steady = all(runs >= _STEADY * len(calls[family]) for family, (_, runs) in usual.items())
        if is_steady and len({count for count, _ in usual.values()}) > 1:
            for family, (count, _) in usual.items():
                marks[family][tool] = count
    return {family: own for family, own in marks.items() if own}


def _score(suggestions: Sequence[_Suggestion], marks: Mapping[str, Mapping[str, int]]) -> Score:
    right = [
        bool(tools) and all(tools.count(tool) == count for tool, count in marks[run.family].items())
        for run, tools in suggestions
        if run.family is not None and run.family in marks
    ]
    pairs = [(set(run.tools), set(tools)) for run, tools in suggestions if run.success and run.tools]
    return Score(
        right=_mean(right),
        holds_all=_mean([used <= offered for used, offered in pairs]),
        recall=_mean([len(used & offered) / len(used) for used, offered in pairs]),
        precision=_mean([len(used & offered) / (len(offered) or 1) for used, offered in pairs]),
        steps=_mean([len(tools) for _, tools in suggestions if tools]),
        offered=fmean(bool(tools) for _, tools in suggestions),
    )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
