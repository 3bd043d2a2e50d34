"""The reader of scenario files. docs/scenarios.md describes the format."""

import os
import tomllib
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from reverie import InvalidInput
from reverie import values as v
from reverie.evals.batches import placed
from reverie.evals.scenarios import steps as s
from reverie.lines import open_file, text_lines
from reverie.requests import Checked

BUILT_IN = Path(__file__).with_name("boundaries.toml")


class _Heading(Checked):
    name: v.Label
    start: v.Moment = datetime(2030, 1, 1, tzinfo=UTC)
    steps: list[dict[str, Any]]


def read_scenarios(path: str | os.PathLike[str] = BUILT_IN) -> list[s.Scenario]:
    """A file's scenarios, by default the built-in ones. A mistake raises `InvalidInput` with its place."""
    file = Path(path)
    with open_file(file) as stream:
        try:
            document = tomllib.loads("".join(text_lines(stream, str(file))))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidInput(f"{file} is not valid TOML: {error}") from None
    tables = document.pop("scenario", None)
    if document or not tables or not isinstance(tables, list) or not all(isinstance(one, dict) for one in tables):
        raise InvalidInput(f"{file} must hold one or more [[scenario]] tables, and nothing else")
    scenarios = [_scenario(table, file, number) for number, table in enumerate(tables, 1)]
    [(name, count)] = Counter(scenario.name for scenario in scenarios).most_common(1)
    if count > 1:
        raise InvalidInput(f"{file}: more than one scenario is named {name!r}")
    return scenarios


def _scenario(table: dict[str, Any], file: Path, number: int) -> s.Scenario:
    with placed(f"{file}, scenario {number}"):
        heading = _Heading.of(**table)
    place, earlier = f"{file}, scenario {heading.name!r}", _Earlier()
    steps = []
    for count, fields in enumerate(heading.steps, 1):
        with placed(f"{place}, step {count}"):
            steps.append(_step(fields))
            earlier.check(steps[-1])
    if not any(map(_expects, steps)):
        raise InvalidInput(f"{place}: no step expects anything, so it cannot fail")
    return s.Scenario(heading.name, place, heading.start, steps)


def _step(fields: dict[str, Any]) -> s.Step:
    verbs = [verb for verb in s.VERBS if verb in fields]
    if len(verbs) != 1:
        raise InvalidInput(f"a step needs exactly one of {', '.join(s.VERBS)}; this has {', '.join(fields) or 'none'}")
    return s.VERBS[verbs[0]].of(**fields)


def _expects(step: s.Step) -> bool:
    if isinstance(step, s.Run):
        return step.performs is not None or bool(step.status or step.stale)
    return isinstance(step, s.Lookup) and len(step.fragments) > len(step.relevant)


class _Earlier:
    """What a scenario has written so far. A mistyped fragment would be absent from every result, and so pass."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._work: list[str] = []
        self._asking: set[str] = set()

    def check(self, step: s.Step) -> None:
        match step:
            case s.Remember():
                self._notes.append(step.remember)
            case s.Correct():
                _find([step.correct], self._notes, "earlier note")
                self._notes.append(step.text)
            case s.Forget():
                _find([step.forget], self._notes, "earlier note")
            case s.Episode():
                self._work += [step.episode, step.outcome or "", *step.tools]
            case s.Lookup():
                _find(step.fragments, self._notes + self._work, "earlier note, episode or run")
                if step.disputed and not step.expect:
                    raise InvalidInput("disputed needs expect, which is the claim that should win")
            case s.Run():
                self._check_run(step)
            case s.Approve() if step.approve not in self._asking:
                raise InvalidInput(f"no earlier run {step.approve!r} asks for an approval")

    def _check_run(self, step: s.Run) -> None:
        _find(step.evidence, self._notes, "earlier note")
        for tool in step.crash_before, step.approval_before, *(step.performs or ()), *step.stale:
            if tool is not None and tool not in step.tools:
                raise InvalidInput(f"{tool!r} is not one of the run's tools")
        if step.approval_before:
            self._asking.add(step.run)
        elif step.evidence:
            raise InvalidInput("evidence needs approval_before")
        self._work += [step.run, *step.tools]


def _find(fragments: Iterable[str], texts: list[str], what: str) -> None:
    for fragment in fragments:
        if not any(s.holds(text, fragment) for text in texts):
            raise InvalidInput(f"{fragment!r} is in no {what}")
