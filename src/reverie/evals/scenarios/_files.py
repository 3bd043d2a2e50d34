"""The reader of scenario files. docs/evaluation.md describes the format.

What a scenario is made of. Each step's first field is the verb that names it in a file.
"""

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

from reverie import InvalidInput
from reverie._protocol.base import Checked
from reverie._protocol.write import Details
from reverie._types import validation as v
from reverie._types.files import open_file, text_lines
from reverie._types.records import Kind
from reverie._types.runs import RunStatus
from reverie.evals._setup import placed


def _span_or_else(value: object) -> object:
    # No date ends in a letter but Z, so what does was meant as a span, and gets a span's error.
    return v.duration(value) if isinstance(value, str) and value[-1:].islower() else value


#: Words that stand for whatever holds them, so that one expectation fits a note, a summary and a procedure alike.
Fragments = v.Many[v.Text]


def holds(text: str, fragment: str) -> bool:
    return _plain(fragment) in _plain(text)


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", unicodedata.normalize("NFC", text).casefold())


class Step(Checked):
    user: v.UserName = Field("agent", alias="as")


class Remember(Step, Details):
    remember: v.Text
    key: v.Label | None = None
    expires: Annotated[v.MomentOrSpan | None, BeforeValidator(_span_or_else)] = None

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
    """What a question or a briefing should and should not bring up."""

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


VERBS: dict[str, type[Step]] = {
    kind.__name__.lower(): kind
    for kind in (Remember, Wait, Correct, Forget, Episode, Improve, Ask, Brief, Run, Approve)
}


@dataclass(frozen=True, slots=True)
class Scenario:
    """`place` names it and its file in errors."""

    name: str
    place: str
    start: datetime
    steps: list[Step]


BUILT_IN = Path(__file__).with_name("boundaries.toml")
_OPEN_STEP = re.compile(r"^[ \t]*\{[^}\n]*$", re.MULTILINE)


class _Heading(Checked):
    name: v.Label
    start: v.Moment = datetime(2030, 1, 1, tzinfo=UTC)
    steps: list[dict[str, Any]]


def read_scenarios(path: str | os.PathLike[str] = BUILT_IN) -> list[Scenario]:
    """A file's scenarios, by default the built-in ones. A mistake raises `InvalidInput` with its place."""
    file = Path(path)
    with open_file(file) as stream:
        text = "".join(text_lines(stream, str(file)))
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; keep a { } step on one line, or make it a [[scenario.steps]] table" if _OPEN_STEP.search(text) else ""
        raise InvalidInput(f"{file} is not valid TOML: {error}{hint}") from None
    tables = document.pop("scenario", None)
    if document:
        raise InvalidInput(f"{file} must hold only [[scenario]] tables, and has {next(iter(document))!r}")
    if not tables or not isinstance(tables, list) or not all(isinstance(one, dict) for one in tables):
        raise InvalidInput(f"{file} must hold one or more [[scenario]] tables, in double brackets")
    scenarios = [_scenario(table, file, number) for number, table in enumerate(tables, 1)]
    [(name, count)] = Counter(scenario.name for scenario in scenarios).most_common(1)
    if count > 1:
        raise InvalidInput(f"{file}: more than one scenario is named {name!r}")
    return scenarios


def _scenario(table: dict[str, Any], file: Path, number: int) -> Scenario:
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
    return Scenario(heading.name, place, heading.start, steps)


def _step(fields: dict[str, Any]) -> Step:
    verbs = [verb for verb in VERBS if verb in fields]
    if len(verbs) != 1:
        raise InvalidInput(f"a step needs exactly one of {', '.join(VERBS)}; this has {', '.join(fields) or 'none'}")
    if "user" in fields:
        raise InvalidInput("unknown option 'user' (did you mean 'as'?)")
    return VERBS[verbs[0]].of(**fields)


def _expects(step: Step) -> bool:
    if isinstance(step, Run):
        return step.performs is not None or bool(step.status or step.stale)
    return isinstance(step, Lookup) and len(step.fragments) > len(step.relevant)


@dataclass(slots=True)
class _Note:
    text: str
    private_to: str | None
    #: What a later step did to it, as "corrected" or "forgotten".
    fate: str | None = None


class _Earlier:
    """What a scenario has written so far. A mistyped fragment would be absent from every result, and so pass."""

    def __init__(self) -> None:
        self._notes: list[_Note] = []
        self._work: list[str] = []
        self._asking: set[str] = set()

    def check(self, step: Step) -> None:
        match step:
            case Remember():
                self._notes.append(_Note(step.remember, step.user if step.private else None))
            case Correct():
                if (note := self._note(step.correct, step.user)).fate:
                    raise InvalidInput(f"the note {note.text!r} is already {note.fate}")
                note.fate = "corrected"
                self._notes.append(_Note(step.text, note.private_to))
            case Forget():
                self._note(step.forget, step.user).fate = "forgotten"
            case Episode():
                self._work += [step.episode, step.outcome or "", *step.tools]
            case Lookup():
                self._check_lookup(step)
            case Run():
                self._check_run(step)
            case Approve() if step.approve not in self._asking:
                raise InvalidInput(f"no earlier run {step.approve!r} asks for an approval")

    def _note(self, fragment: str, user: str) -> _Note:
        note = next((note for note in reversed(self._notes) if holds(note.text, fragment)), None)
        if note is None:
            raise InvalidInput(f"{fragment!r} is in no earlier note")
        if note.private_to not in (None, user):
            raise InvalidInput(f"the note {note.text!r} is private, so this step needs as = {note.private_to!r}")
        return note

    def _check_lookup(self, step: Lookup) -> None:
        texts = [note.text for note in self._notes] + self._work
        for fragment in step.fragments:
            if not any(holds(text, fragment) for text in texts):
                raise InvalidInput(f"{fragment!r} is in no earlier note, episode or run")
        if step.disputed and not step.expect:
            raise InvalidInput("disputed needs expect, which is the claim that should win")
        for wanted, unwanted in product(step.expect, (*step.stale, *step.forgotten, *step.hidden)):
            if holds(wanted, unwanted):
                raise InvalidInput(f"{wanted!r} cannot come back without {unwanted!r}; give more of the unwanted text")

    def _check_run(self, step: Run) -> None:
        for fragment in step.evidence:
            self._note(fragment, step.user)
        for tool in step.crash_before, step.approval_before, *(step.performs or ()), *step.stale:
            if tool is not None and tool not in step.tools:
                raise InvalidInput(f"{tool!r} is not one of the run's tools")
        if step.approval_before:
            self._asking.add(step.run)
        elif step.evidence:
            raise InvalidInput("evidence needs approval_before")
        self._work += [step.run, *step.tools]
