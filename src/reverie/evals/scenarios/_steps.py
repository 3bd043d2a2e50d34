"""The steps that a scenario is made of, and the reader of scenario files. docs/evaluation.md has the format."""

import os
import re
import tomllib
import unicodedata
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from reverie import InvalidInput, Kind, RunStatus
from reverie._protocol.base import StrictModel
from reverie._protocol.write import Details
from reverie._types import validation as v
from reverie._types.files import open_file, text_lines
from reverie.evals._files import errors_at

BUILT_IN = Path(__file__).with_name("boundaries.toml")
#: An inline table that is not closed on its line, which TOML does not allow.
_UNCLOSED_STEP = re.compile(r"^[ \t]*\{[^}\n]*$", re.MULTILINE)

#: Pieces of text that select any result containing them, whether it is a note, a summary or a procedure.
Fragments = v.Many[v.Text]


def _parse_if_duration(value: object) -> object:
    # A time never ends in a lower-case letter, so such a value was meant as a duration, and gets a duration's error.
    return v.duration(value) if isinstance(value, str) and value[-1:].islower() else value


def contains(text: str, fragment: str) -> bool:
    """Return whether `text` contains `fragment`, ignoring case, Unicode form and the kind of whitespace."""
    return _normalise(fragment) in _normalise(text)


def _normalise(text: str) -> str:
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text).casefold())


class Step(StrictModel):
    """One step of a scenario. A file selects a subclass by using its name as a key, such as `ask` for `Ask`."""

    user: v.UserName = Field("agent", alias="as")


class Remember(Step, Details):
    remember: v.Text
    key: v.Label | None = None
    expires: Annotated[v.MomentOrSpan | None, BeforeValidator(_parse_if_duration)] = None

    @property
    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set - {"remember", "user"}}


class Wait(Step):
    wait: Annotated[timedelta, BeforeValidator(lambda value: v.duration(str(value)))]


class Correct(Step):
    correct: v.Text
    text: v.Text
    source: v.Label | None = None


class Forget(Step):
    forget: v.Text


class Episode(Step):
    episode: v.Text
    tools: v.Some[v.Name]
    success: bool = True
    outcome: v.Text | None = None


class Improve(Step):
    improve: Literal[True]


class Lookup(Step):
    """The base of the steps that query memory, with the text fragments that the results should and should not have."""

    scope: v.Scope | None = None
    limit: v.Limit = 3
    expect: Fragments = ()
    relevant: Fragments = ()
    stale: Fragments = ()
    disputed: Fragments = ()
    forgotten: Fragments = ()
    hidden: Fragments = ()

    @property
    def fragments(self) -> tuple[str, ...]:
        return *self.expect, *self.relevant, *self.stale, *self.disputed, *self.forgotten, *self.hidden


class Ask(Lookup):
    ask: v.Question
    kinds: v.Some[Kind] | None = None


class Brief(Lookup):
    brief: v.Question


class Run(Step):
    run: v.Name
    tools: v.Some[v.Name]
    crash_before: v.Name | None = None
    approval_before: v.Name | None = None
    evidence: Fragments = ()
    performs: v.Many[v.Name] | None = None
    status: RunStatus | None = None
    stale: v.Many[v.Name] = ()


class Approve(Step):
    approve: v.Name


_STEP_TYPES: dict[str, type[Step]] = {
    kind.__name__.lower(): kind
    for kind in (Remember, Wait, Correct, Forget, Episode, Improve, Ask, Brief, Run, Approve)
}


@dataclass(frozen=True, slots=True)
class Scenario:
    """A named list of steps, played from the time `start`. `place` is its file and name, for error messages."""

    name: str
    place: str
    start: datetime
    steps: list[Step]


class _ScenarioTable(StrictModel):
    name: v.Label
    start: v.Moment = datetime(2030, 1, 1, tzinfo=UTC)
    steps: list[dict[str, Any]]


def read_scenarios(path: str | os.PathLike[str] = BUILT_IN) -> list[Scenario]:
    """Read the scenarios in a TOML file, by default the built-in ones. A mistake raises `InvalidInput`."""
    file = Path(path)
    with open_file(file) as stream:
        text = "".join(text_lines(stream, str(file)))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = f"{file} is not valid TOML: {error}"
        if _UNCLOSED_STEP.search(text):
            message += "; keep a { } step on one line, or make it a [[scenario.steps]] table"
        raise InvalidInput(message) from None
    tables = document.pop("scenario", None)
    if document:
        raise InvalidInput(f"{file} must hold only [[scenario]] tables, and has {next(iter(document))!r}")
    if not tables or not isinstance(tables, list) or not all(isinstance(one, dict) for one in tables):
        raise InvalidInput(f"{file} must hold one or more [[scenario]] tables, in double brackets")
    scenarios = [_parse_scenario(table, file, number) for number, table in enumerate(tables, 1)]
    [(name, count)] = Counter(scenario.name for scenario in scenarios).most_common(1)
    if count > 1:
        raise InvalidInput(f"{file}: more than one scenario is named {name!r}")
    return scenarios


def _parse_scenario(table: dict[str, Any], file: Path, number: int) -> Scenario:
    with errors_at(f"{file}, scenario {number}"):
        parsed = _ScenarioTable.of(**table)
    place, checker = f"{file}, scenario {parsed.name!r}", _ReferenceChecker()
    steps = []
    for count, fields in enumerate(parsed.steps, 1):
        with errors_at(f"{place}, step {count}"):
            steps.append(_parse_step(fields))
            checker.check(steps[-1])
    if not any(map(_has_expectation, steps)):
        raise InvalidInput(f"{place}: no step expects anything, so it cannot fail")
    return Scenario(parsed.name, place, parsed.start, steps)


def _parse_step(fields: dict[str, Any]) -> Step:
    verbs = [verb for verb in _STEP_TYPES if verb in fields]
    if len(verbs) != 1:
        raise InvalidInput(
            f"a step needs exactly one of {', '.join(_STEP_TYPES)}; this has {', '.join(fields) or 'none'}"
        )
    if "user" in fields:
        raise InvalidInput("unknown option 'user' (did you mean 'as'?)")
    return _STEP_TYPES[verbs[0]].of(**fields)


def _has_expectation(step: Step) -> bool:
    if isinstance(step, Run):
        return step.performs is not None or bool(step.status or step.stale)
    return isinstance(step, Lookup) and len(step.fragments) > len(step.relevant)


@dataclass(slots=True)
class _Note:
    text: str
    private_to: str | None
    #: "corrected" or "forgotten", once a later step has done so.
    change: str | None = None


class _ReferenceChecker:
    """Checks that each step refers only to what earlier steps wrote.

    Without this, a mistyped fragment would be absent from every result, and a test for its absence would pass.
    """

    def __init__(self) -> None:
        self._notes: list[_Note] = []
        self._other_texts: list[str] = []
        self._awaiting_approval: set[str] = set()

    def check(self, step: Step) -> None:
        match step:
            case Remember():
                self._notes.append(_Note(step.remember, step.user if step.private else None))
            case Correct():
                if (note := self._find_note(step.correct, step.user)).change:
                    raise InvalidInput(f"the note {note.text!r} is already {note.change}")
                note.change = "corrected"
                self._notes.append(_Note(step.text, note.private_to))
            case Forget():
                self._find_note(step.forget, step.user).change = "forgotten"
            case Episode():
                self._other_texts += [step.episode, step.outcome or "", *step.tools]
            case Lookup():
                self._check_lookup(step)
            case Run():
                self._check_run(step)
            case Approve() if step.approve not in self._awaiting_approval:
                raise InvalidInput(f"no earlier run {step.approve!r} asks for an approval")

    def _find_note(self, fragment: str, user: str) -> _Note:
        """Return the latest note that contains `fragment`. Raise if there is none, or if `user` cannot see it."""
        note = next((note for note in reversed(self._notes) if contains(note.text, fragment)), None)
        if note is None:
            raise InvalidInput(f"{fragment!r} is in no earlier note")
        if note.private_to not in (None, user):
            raise InvalidInput(f"the note {note.text!r} is private, so this step needs as = {note.private_to!r}")
        return note

    def _check_lookup(self, step: Lookup) -> None:
        texts = [note.text for note in self._notes] + self._other_texts
        for fragment in step.fragments:
            if not any(contains(text, fragment) for text in texts):
                raise InvalidInput(f"{fragment!r} is in no earlier note, episode or run")
        if step.disputed and not step.expect:
            raise InvalidInput("disputed needs expect, which is the claim that should win")
        for wanted, unwanted in product(step.expect, (*step.stale, *step.forgotten, *step.hidden)):
            if contains(wanted, unwanted):
                raise InvalidInput(f"{wanted!r} cannot come back without {unwanted!r}; give more of the unwanted text")

    def _check_run(self, step: Run) -> None:
        for fragment in step.evidence:
            self._find_note(fragment, step.user)
        for tool in step.crash_before, step.approval_before, *(step.performs or ()), *step.stale:
            if tool is not None and tool not in step.tools:
                raise InvalidInput(f"{tool!r} is not one of the run's tools")
        if step.approval_before:
            self._awaiting_approval.add(step.run)
        elif step.evidence:
            raise InvalidInput("evidence needs approval_before")
        self._other_texts += [step.run, *step.tools]
