"""An episode is a record of one attempt at a goal. Its text is for recall, and its metadata for learning."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from reverie._protocol.base import Checked
from reverie._protocol.learning import following
from reverie._protocol.write import Note
from reverie._text.redaction.redact import redact
from reverie._types import validation as v
from reverie._types.records import Record
from reverie.errors import InvalidInput

#: Of a longer run, the first and the last half of this many steps are kept.
MAX_STEPS = 1_000
#: Characters for all of an episode's arguments and results, so that it fits in metadata in any script.
_ROOM = 120_000
_VALUE_LENGTH = 4_000
_TEXT_LENGTH = 4_000
_TOOLS_SHOWN = 30
_DEPTH = 8


@dataclass(frozen=True, slots=True)
class Step:
    tool: str
    args: dict[str, Any]
    result: Any
    ok: bool


@dataclass(frozen=True, slots=True)
class Episode:
    id: str
    goal: str
    steps: list[Step]
    success: bool
    outcome: str = ""


class _GivenStep(Checked):
    tool: v.Name
    args: Any = None
    result: Any = None
    ok: bool = True


class _Given(Checked):
    goal: v.Text
    success: bool
    outcome: str | None = None
    run: v.Label | None = None
    followed: v.Many[v.Id] = ()


def episode_note(
    goal: str,
    steps: Iterable[Mapping[str, Any]],
    *,
    success: bool,
    outcome: str | None = None,
    run: str | None = None,
    followed: Sequence[str] = (),
    scope: str | None = None,
    dataset: str | None = None,
    private: bool | None = None,
    verified: bool | None = None,
) -> Note:
    """The note that stores an episode. Values that are huge are cut, and those that are not JSON become text."""
    given = _Given.of(goal=goal, success=success, outcome=outcome, run=run, followed=followed)
    kept = _kept(steps)
    goal, outcome = _cut(given.goal, _TEXT_LENGTH), _cut(given.outcome or "", _TEXT_LENGTH)
    tools = [tool for tool, _ in groupby(step["tool"] for step in kept if step["ok"])]
    lines = [f"Goal: {goal}", ("Succeeded" if success else "Failed") + (f": {outcome}" if outcome else ".")]
    if tools:
        lines.append(f"Steps: {', '.join(tools[:_TOOLS_SHOWN])}{', …' if len(tools) > _TOOLS_SHOWN else ''}")
    ids = list(dict.fromkeys(given.followed))
    return Note.of(
        text="\n".join(lines),
        kind="episode",
        origin="agent",
        scope=scope,
        dataset=dataset,
        private=private,
        verified=verified,
        categories=[following(id) for id in ids],
        metadata={"goal": goal, "success": success, "outcome": outcome or None, "run": run, "followed": ids}
        | {"steps": kept},
    )


def read_episode(record: Record) -> Episode | None:
    """None for a record that is called an episode and was not written as one."""
    goal, steps, success = (record.metadata.get(name) for name in ("goal", "steps", "success"))
    if not (isinstance(goal, str) and isinstance(steps, list) and isinstance(success, bool)):
        return None
    if not all(
        isinstance(s, dict) and isinstance(s.get("tool"), str) and isinstance(s.get("args"), dict) for s in steps
    ):
        return None
    read = [Step(step["tool"], step["args"], step.get("result"), bool(step.get("ok", True))) for step in steps]
    return Episode(record.id, goal, read, success, str(record.metadata.get("outcome") or ""))


def _kept(steps: object) -> list[dict[str, Any]]:
    if isinstance(steps, str | bytes | Mapping) or not isinstance(steps, Iterable):
        raise InvalidInput(f"steps must be a list of dicts of tool, args, result and ok, not {type(steps).__name__}")
    given = [_checked(index, step) for index, step in enumerate(steps)]
    if len(given) > MAX_STEPS:
        given = given[: MAX_STEPS // 2] + given[-MAX_STEPS // 2 :]
    room = min(_VALUE_LENGTH, _ROOM // (2 * len(given) or 1))
    return [
        {"tool": step.tool, "args": _arguments(step.args, room), "result": _fitted(step.result, room), "ok": step.ok}
        for step in given
    ]


def _checked(index: int, step: object) -> _GivenStep:
    if not isinstance(step, Mapping):
        raise InvalidInput(f"steps[{index}] must be a dict of tool, args, result and ok, not {type(step).__name__}")
    try:
        return _GivenStep.of(**{str(name): value for name, value in step.items()})
    except InvalidInput as error:
        raise InvalidInput(f"steps[{index}]: {error}") from None


def _arguments(args: object, room: int) -> dict[str, Any]:
    """Arguments by name. Those given by position are named by it."""
    if isinstance(args, list | tuple):
        args = {f"arg{number}": value for number, value in enumerate(args, 1)}
    elif not isinstance(args, Mapping):
        args = {} if args is None else {"input": args}
    named = list(islice(args.items(), room // 10))
    return {_cut(str(name), 60): _fitted(value, room // len(named)) for name, value in named}


def _fitted(value: object, room: int) -> Any:
    plain = _plain(value, _DEPTH)
    if isinstance(plain, str):
        return _cut(plain, room)
    text = json.dumps(plain, ensure_ascii=False)
    return plain if len(text) <= room else _cut(text, room)


def _plain(value: object, depth: int) -> Any:
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and depth:
        return {_plain(str(key), 0): _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_plain(item, depth - 1) for item in value]
    return v.cleaned(str(value))


def _cut(text: str, length: int) -> str:
    """A credential that is cut in two, or away from its name, could not be recognised later, so it goes first."""
    text = v.cleaned(text)
    return text if len(text) <= length else redact(text[: length + _VALUE_LENGTH])[0][:length] + "…"
