"""Measure whether procedures learned from some runs fit the goals of others. docs/procedures.md has the method."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from reverie import InvalidInput, Memory, Procedure, steps_from_messages
from reverie._documents.messages import parse_message
from reverie.embedders import Embedder
from reverie.evals._figures import mean
from reverie.evals._files import errors_at, read_lines, require_object
from reverie.evals._harness import Advance, temporary_dataset

_FOLDS = 5
#: A tool can identify a family only if, in every family, this share of the successful runs call it equally often.
_MIN_AGREEMENT = 0.75


@dataclass(frozen=True, slots=True)
class AgentRun:
    """One labelled run. `place` is its file and line. Memory is shown only `goal`, `steps` and `success`."""

    place: str
    goal: str
    steps: list[dict[str, Any]]
    success: bool
    part: str | None
    #: The kind of job that the run does, which one procedure should cover.
    family: str | None
    #: Runs of the same task are always in the same fold.
    task: str

    @property
    def tools(self) -> list[str]:
        return [step["tool"] for step in self.steps if step.get("ok") is not False]


@dataclass(frozen=True, slots=True)
class Score:
    """The scores of one way to suggest tools for a goal. A score is None if no run in the set applies to it."""

    #: The share of suggestions that match the signature of the goal's family. Goals with no family are left out.
    right: float | None
    #: These three compare the suggested tools with those that a successful run called.
    holds_all: float | None
    recall: float | None
    precision: float | None
    #: The mean length of the suggestions, and the share of goals that got one.
    steps: float | None
    offered: float


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `evaluate`: what was learned, and its scores beside those of the nearest-episode baseline."""

    runs: int
    folds: int
    goals: int
    successful: int
    #: The largest number of procedures that any fold learned.
    procedures: int
    #: The mean length of the procedures, and of the runs that each came from.
    steps: float | None
    source_steps: float | None
    #: The share of procedures that are shorter than the mean of their runs.
    shorter: float | None
    first_procedure: Score
    nearest_episode: Score
    #: The procedures of the last fold.
    learned: list[Procedure]


#: A test run, and the tools that were suggested for its goal.
_Suggestion = tuple[AgentRun, list[str]]


def read_runs(path: str | os.PathLike[str]) -> list[AgentRun]:
    """Read the runs in a JSON Lines file. A bad line raises `InvalidInput` with its number."""
    runs = list(read_lines(path, _parse_run))
    if not runs or not all(learn and test for learn, test in _split_folds(runs)):
        raise InvalidInput(f"{path} needs runs to learn from and runs to test on: two parts, or two tasks")
    return runs


def _parse_run(line: object, place: str) -> AgentRun:
    value = require_object(line, "a run")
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


def _split_folds(runs: Sequence[AgentRun]) -> list[tuple[list[AgentRun], list[AgentRun]]]:
    """Split `runs` into (training, test) pairs: by their `part` field if set, or else into five folds by task."""
    if any(run.part for run in runs):
        return [([run for run in runs if run.part != "test"], [run for run in runs if run.part == "test"])]
    fold = {task: number % _FOLDS for number, task in enumerate(dict.fromkeys(run.task for run in runs))}
    return [
        ([run for run in runs if fold[run.task] != held], [run for run in runs if fold[run.task] == held])
        for held in sorted(set(fold.values()))
    ]


def count_steps(runs: Sequence[AgentRun]) -> int:
    """Return the number of progress steps in `evaluate`: one for each run in each fold."""
    return sum(len(learn) + len(test) for learn, test in _split_folds(runs))


def evaluate(
    memory: Memory, embedder: Embedder, runs: Sequence[AgentRun], *, advance: Advance = lambda _: None
) -> Report:
    """Learn procedures in each fold, and score the first one that is suggested for each test run's goal."""
    first: list[_Suggestion] = []
    nearest: list[_Suggestion] = []
    lengths: list[tuple[int, float]] = []
    learned: list[list[Procedure]] = []
    for learn, test in _split_folds(runs):
        with temporary_dataset(memory) as view:
            sizes = {}
            for run in learn:
                with errors_at(run.place):
                    sizes[view.record_episode(run.goal, run.steps, success=run.success).id] = len(run.steps)
                advance(1)
            view.improve()
            learned.append(view.procedures())
            lengths += [(len(one.steps), fmean(sizes[id] for id in one.episodes)) for one in learned[-1]]
            for run in test:
                tools = [step.tool for one in view.procedures(run.goal, 1) for step in one.steps]
                first.append((run, tools))
                advance(1)
        nearest += _suggest_nearest(embedder, [run for run in learn if run.success], test)
    signatures = _family_signatures(runs)
    return Report(
        runs=len(runs),
        folds=len(learned),
        goals=len(first),
        successful=sum(run.success and bool(run.tools) for run, _ in first),
        procedures=max(map(len, learned)),
        steps=mean([own for own, _ in lengths]),
        source_steps=mean([source for _, source in lengths]),
        shorter=mean([own < source for own, source in lengths]),
        first_procedure=_score(first, signatures),
        nearest_episode=_score(nearest, signatures),
        learned=learned[-1],
    )


def _suggest_nearest(embedder: Embedder, known: Sequence[AgentRun], asked: Sequence[AgentRun]) -> Iterator[_Suggestion]:
    """Suggest for each `asked` run the tools of the `known` run with the most similar goal. This is the baseline."""
    if not known:
        return ((run, []) for run in asked)
    known_vectors, asked_vectors = (embedder.embed([run.goal for run in runs]) for runs in (known, asked))
    lengths = np.linalg.norm(known_vectors, axis=1, keepdims=True).clip(1e-9)
    best = (asked_vectors @ (known_vectors / lengths).T).argmax(axis=1)
    return ((run, known[index].tools) for run, index in zip(asked, best, strict=True))


def _family_signatures(runs: Sequence[AgentRun]) -> dict[str, dict[str, int]]:
    """Return {task family: {tool: usual number of calls}}, for the tools whose counts tell the families apart."""
    calls: dict[str, list[Counter[str]]] = defaultdict(list)
    for run in runs:
        if run.success and run.family is not None:
            calls[run.family].append(Counter(run.tools))
    signatures: dict[str, dict[str, int]] = {family: {} for family in calls}
    for tool in {tool for run in runs for tool in run.tools}:
        usual = {family: Counter(one[tool] for one in own).most_common(1)[0] for family, own in calls.items()}
        is_consistent = all(runs >= _MIN_AGREEMENT * len(calls[family]) for family, (_, runs) in usual.items())
        if is_consistent and len({count for count, _ in usual.values()}) > 1:
            for family, (count, _) in usual.items():
                signatures[family][tool] = count
    return {family: own for family, own in signatures.items() if own}


def _score(suggestions: Sequence[_Suggestion], signatures: Mapping[str, Mapping[str, int]]) -> Score:
    right = [
        bool(tools) and all(tools.count(tool) == count for tool, count in signatures[run.family].items())
        for run, tools in suggestions
        if run.family is not None and run.family in signatures
    ]
    pairs = [(set(run.tools), set(tools)) for run, tools in suggestions if run.success and run.tools]
    return Score(
        right=mean(right),
        holds_all=mean([used <= offered for used, offered in pairs]),
        recall=mean([len(used & offered) / len(used) for used, offered in pairs]),
        precision=mean([len(used & offered) / (len(offered) or 1) for used, offered in pairs]),
        steps=mean([len(tools) for _, tools in suggestions if tools]),
        offered=fmean(bool(tools) for _, tools in suggestions),
    )
