"""The routes and tools that runs should have taken. docs/evaluation.md describes the format."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from reverie import InvalidInput, RunInfo
from reverie._protocol.base import Checked
from reverie._types import validation as v
from reverie._types.files import json_lines, open_file
from reverie.evals._setup import placed


class Expected(Checked):
    """What is expected of the runs whose id and goal fit these shell patterns."""

    run: v.Text = "*"
    goal: v.Text = "*"
    route: v.Many[v.Name] | None = None
    tools: v.Many[v.Name] | None = None

    def fits(self, run: RunInfo) -> bool:
        return all(
            text == pattern or fnmatchcase(text, pattern)
            for text, pattern in ((run.id, self.run), (run.goal, self.goal))
        )


def read_expected(path: str | os.PathLike[str]) -> list[Expected]:
    """The lines of a plain or gzipped file. A bad one raises `InvalidInput` with its number."""
    file, expected = Path(path), []
    with open_file(file) as stream:
        for number, value in json_lines(stream, str(file)):
            with placed(f"{file}, line {number}"):
                if not isinstance(value, dict) or (value.get("route") is None and value.get("tools") is None):
                    raise InvalidInput("each line must be a JSON object with 'route', 'tools' or both")
                expected.append(Expected.of(**value))
    if not expected:
        raise InvalidInput(f"{file} is empty")
    return expected
