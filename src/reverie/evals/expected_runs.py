"""The routes and tools that runs should have taken. docs/evaluation.md describes the format."""

import os
from fnmatch import fnmatchcase

from reverie import InvalidInput, RunInfo
from reverie._protocol.base import StrictModel
from reverie._types import validation as v
from reverie.evals._files import read_lines


class Expected(StrictModel):
    """The route and tools that some runs should take. `run` and `goal` are shell patterns that select the runs."""

    run: v.Text = "*"
    goal: v.Text = "*"
    route: v.Many[v.Name] | None = None
    tools: v.Many[v.Name] | None = None

    def fits(self, run: RunInfo) -> bool:
        pairs = (run.id, self.run), (run.goal, self.goal)
        return all(text == pattern or fnmatchcase(text, pattern) for text, pattern in pairs)


def read_expected(path: str | os.PathLike[str]) -> list[Expected]:
    """Read the expectations in a JSON Lines file. A bad line raises `InvalidInput` with its number."""
    if not (expected := list(read_lines(path, _parse_expected))):
        raise InvalidInput(f"{path} is empty")
    return expected


def _parse_expected(value: object, _place: str) -> Expected:
    if not isinstance(value, dict) or (value.get("route") is None and value.get("tools") is None):
        raise InvalidInput("each line must be a JSON object with 'route', 'tools' or both")
    return Expected.of(**value)
