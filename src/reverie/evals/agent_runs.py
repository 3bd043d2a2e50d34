"""The reader of sets of agent runs. docs/procedures.md describes the format."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reverie import InvalidInput, steps_from_messages
from reverie._documents.messages import parse_message
from reverie._types.lines import json_lines, open_file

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
