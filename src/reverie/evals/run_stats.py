"""How well real runs went, read from their journals."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from reverie import Memory, ReverieWarning, RunInfo, RunStep
from reverie._types.validation import MAX_LIMIT
from reverie.evals._figures import Share
from reverie.evals.expected_runs import Expected

_BROKEN_OFF = ("interrupted", "failed")


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """A child is part of its parent, and no run of its own. The means are over the runs that have ended."""

    runs: int
    #: Those that finished or broke off. The others are under way, or wait for someone.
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
    """A run that ended with another route, or other tools, than was expected."""

    run: str
    choice: Literal["route", "tools"]
    expected: list[str]
    actual: list[object]


@dataclass(frozen=True, slots=True)
class Report:
    """`briefing` has the same figures for the runs "with" and "without" one."""

    overall: Figures
    briefing: dict[str, Figures]
    misses: list[Miss]


@dataclass(frozen=True, slots=True)
class _Task:
    """A run together with its descendants."""

    run: RunInfo
    family: list[RunInfo]
    expected: Expected | None

    @property
    def steps(self) -> list[RunStep]:
        return sorted((step for member in self.family for step in member.steps), key=lambda step: step.started_at)

    @property
    def has_ended(self) -> bool:
        return self.run.finished or self.run.status in _BROKEN_OFF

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
        """For each step, whether the same call had already succeeded."""
        done = set()
        for step in self.steps:
            # A closure hides its arguments, so only its result can tell two calls apart.
            call = step.name, json.dumps([step.args, None if step.args else step.result], sort_keys=True)
            yield call in done
            if step.ok:
                done.add(call)

    def misses(self) -> Iterator[Miss]:
        if self.has_ended and (right := self.expected):
            if right.route is not None and self.route != list(right.route):
                yield Miss(self.run.id, "route", list(right.route), self.route)
            if right.tools is not None and self.tools != set(right.tools):
                yield Miss(self.run.id, "tools", sorted(set(right.tools)), [*sorted(self.tools)])


def evaluate(
    memory: Memory, expected: Sequence[Expected] = (), *, dataset: str | None = None, limit: int = MAX_LIMIT
) -> Report:
    """The figures of the newest `limit` runs and their children. Each is held to the first `expected` to fit."""
    runs = _newest(memory, dataset, limit)
    tasks = [
        _Task(run, list(_family(run, runs)), next((one for one in expected if one.fits(run)), None))
        for run in runs.values()
        if run.parent is None
    ][:limit]
    for one in expected:
        if not any(task.expected is one for task in tasks):
            message = f"no run is held to the expectation for run {one.run!r} and goal {one.goal!r}"
            warnings.warn(message, ReverieWarning, stacklevel=2)
    sides = {"with": True, "without": False}
    split = {side: _figures([task for task in tasks if task.run.briefed is sides[side]]) for side in sides}
    return Report(_figures(tasks), split, [miss for task in tasks for miss in task.misses()])


def _newest(memory: Memory, dataset: str | None, limit: int) -> dict[str, RunInfo]:
    """Children are listed too, and before their parents, so the list grows until it holds `limit` other runs."""
    listed = limit
    while len(runs := memory.runs.list(dataset=dataset, limit=listed)) == listed:
        if limit < MAX_LIMIT and sum(run.parent is None for run in runs) >= limit:
            break
        if listed == MAX_LIMIT:
            warnings.warn(f"only the newest {MAX_LIMIT:,} runs and children are read", ReverieWarning, stacklevel=3)
            break
        listed = min(4 * listed, MAX_LIMIT)
    return {run.id: run for run in runs}


def _family(run: RunInfo, runs: Mapping[str, RunInfo]) -> Iterator[RunInfo]:
    yield run
    for id in run.children:
        if id in runs:
            yield from _family(runs[id], runs)


def _figures(tasks: list[_Task]) -> Figures:
    ended = [task for task in tasks if task.has_ended]
    judged = [(task, task.expected) for task in ended if task.expected]
    tools = [(task.tools, set(right.tools)) for task, right in judged if right.tools is not None]
    return Figures(
        runs=len(tasks),
        ended=len(ended),
        completion=Share.of(task.run.status == "succeeded" for task in ended),
        route_choice=Share.of(task.route == list(right.route) for task, right in judged if right.route is not None),
        tool_choice=Share.of(used == right for used, right in tools),
        tool_precision=Share.of(tool in right for used, right in tools for tool in used),
        tool_coverage=Share.of(tool in used for used, right in tools for tool in right),
        recovery=Share.of(
            task.run.status == "succeeded" for task in ended if task.run.resumes or not task.run.finished
        ),
        repeated_work=Share.of(repeat for task in tasks for repeat in task.repeats()),
        intervention=Share.of(any(one.interventions or one.waiting for one in task.family) for task in tasks),
        mean_steps=_mean([len(task.steps) for task in ended]),
        mean_retries=_mean([sum(step.attempts - 1 for step in task.steps) for task in ended]),
        # A run's time and cost already hold its children's.
        mean_seconds=_mean([task.run.seconds for task in ended]),
        mean_cost=_mean([task.run.cost for task in ended]),
        total_cost=sum(task.run.cost for task in tasks),
    )


def _mean(numbers: Sequence[float]) -> float | None:
    return fmean(numbers) if numbers else None
