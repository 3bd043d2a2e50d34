"""Statistics of real runs, computed from their journals. docs/evaluation.md defines each figure."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from reverie import Memory, ReverieWarning, RunInfo, RunStep
from reverie._types.validation import MAX_LIMIT
from reverie.evals._figures import Share, mean
from reverie.evals.expected_runs import Expected

_CRASHED = ("interrupted", "failed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """The statistics of a group of runs. A child run counts as part of its parent, and means are over ended runs."""

    runs: int
    #: The runs that finished, failed or were interrupted. The others are running, or waiting for someone.
    ended: int
    completion: Share
    route_choice: Share
    tool_choice: Share
    tool_precision: Share
    tool_coverage: Share
    recovery: Share
    repeated_work: Share
    intervention: Share
    mean_steps: float | None
    mean_retries: float | None
    mean_seconds: float | None
    mean_cost: float | None
    total_cost: float


@dataclass(frozen=True, slots=True)
class Miss:
    """A run that ended having taken a different route, or called different tools, than was expected."""

    run: str
    choice: Literal["route", "tools"]
    expected: list[str]
    actual: list[object]


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `evaluate`. `briefing` has separate figures for the runs "with" and "without" a briefing."""

    overall: Figures
    briefing: dict[str, Figures]
    misses: list[Miss]


@dataclass(frozen=True, slots=True)
class _Task:
    """A top-level run with its expectation. `family` is the run and all its descendants."""

    run: RunInfo
    family: list[RunInfo]
    expected: Expected | None

    @property
    def steps(self) -> list[RunStep]:
        return sorted((step for member in self.family for step in member.steps), key=lambda step: step.started_at)

    @property
    def has_ended(self) -> bool:
        return self.run.finished or self.run.status in _CRASHED

    @property
    def tools(self) -> set[str]:
        return {step.name for step in self.steps}

    @property
    def route(self) -> list[object]:
        chosen = self.run.state.get("route")
        if chosen is None:
            return [handoff.to for handoff in self.run.handoffs]
        return chosen if isinstance(chosen, list) else [chosen]

    def repeats(self) -> Iterator[bool]:
        """Yield, for each step, whether an identical call had already succeeded."""
        done = set()
        for step in self.steps:
            # A closure hides its arguments, so only its result can tell two calls apart.
            call = step.name, json.dumps([step.args, None if step.args else step.result], sort_keys=True)
            yield call in done
            if step.ok:
                done.add(call)

    def misses(self) -> Iterator[Miss]:
        if self.has_ended and (expected := self.expected):
            if expected.route is not None and self.route != list(expected.route):
                yield Miss(self.run.id, "route", list(expected.route), self.route)
            if expected.tools is not None and self.tools != set(expected.tools):
                yield Miss(self.run.id, "tools", sorted(set(expected.tools)), [*sorted(self.tools)])


def evaluate(
    memory: Memory, expected: Sequence[Expected] = (), *, dataset: str | None = None, limit: int = MAX_LIMIT
) -> Report:
    """Return the statistics of a dataset's newest `limit` runs, including their children.

    Each run is compared with the first entry of `expected` that matches it.
    """
    runs = _list_newest(memory, dataset, limit)
    tasks = [
        _Task(run, list(_walk_family(run, runs)), next((one for one in expected if one.fits(run)), None))
        for run in runs.values()
        if run.parent is None
    ][:limit]
    for one in expected:
        if not any(task.expected is one for task in tasks):
            message = f"no run is held to the expectation for run {one.run!r} and goal {one.goal!r}"
            warnings.warn(message, ReverieWarning, stacklevel=2)
    split = {
        "with": _compute_figures([task for task in tasks if task.run.briefed is True]),
        "without": _compute_figures([task for task in tasks if task.run.briefed is False]),
    }
    return Report(_compute_figures(tasks), split, [miss for task in tasks for miss in task.misses()])


def _list_newest(memory: Memory, dataset: str | None, limit: int) -> dict[str, RunInfo]:
    """Return the newest runs by id: at least `limit` top-level runs if there are so many, and their children.

    Children come before their parents in the listing, so it is fetched again with a larger limit until it has enough.
    """
    listed = limit
    while len(runs := memory.runs.list(dataset=dataset, limit=listed)) == listed:
        if limit < MAX_LIMIT and sum(run.parent is None for run in runs) >= limit:
            break
        if listed == MAX_LIMIT:
            warnings.warn(f"only the newest {MAX_LIMIT:,} runs and children are read", ReverieWarning, stacklevel=3)
            break
        listed = min(4 * listed, MAX_LIMIT)
    return {run.id: run for run in runs}


def _walk_family(run: RunInfo, runs: Mapping[str, RunInfo]) -> Iterator[RunInfo]:
    """Yield `run` and those of its descendants that are in `runs`."""
    yield run
    for id in run.children:
        if id in runs:
            yield from _walk_family(runs[id], runs)


def _compute_figures(tasks: list[_Task]) -> Figures:
    ended = [task for task in tasks if task.has_ended]
    resumed_or_crashed = [task for task in ended if task.run.resumes or not task.run.finished]
    judged = [(task, task.expected) for task in ended if task.expected]
    routes = [(task.route, list(expected.route)) for task, expected in judged if expected.route is not None]
    tools = [(task.tools, set(expected.tools)) for task, expected in judged if expected.tools is not None]
    return Figures(
        runs=len(tasks),
        ended=len(ended),
        completion=Share.of(task.run.status == "succeeded" for task in ended),
        route_choice=Share.of(taken == expected for taken, expected in routes),
        tool_choice=Share.of(used == expected for used, expected in tools),
        tool_precision=Share.of(tool in expected for used, expected in tools for tool in used),
        tool_coverage=Share.of(tool in used for used, expected in tools for tool in expected),
        recovery=Share.of(task.run.status == "succeeded" for task in resumed_or_crashed),
        repeated_work=Share.of(repeat for task in tasks for repeat in task.repeats()),
        intervention=Share.of(any(one.interventions or one.waiting for one in task.family) for task in tasks),
        mean_steps=mean([len(task.steps) for task in ended]),
        mean_retries=mean([sum(step.attempts - 1 for step in task.steps) for task in ended]),
        # A run's time and cost already include its children's.
        mean_seconds=mean([task.run.seconds for task in ended]),
        mean_cost=mean([task.run.cost for task in ended]),
        total_cost=sum(task.run.cost for task in tasks),
    )
