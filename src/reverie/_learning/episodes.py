"""Episodes: records of one attempt at a goal. The text is for recall, and the metadata for learning procedures."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from reverie._protocol.base import StrictModel
from reverie._protocol.learning import followed_category
from reverie._protocol.write import Note
from reverie._text.redaction.redact import redact
from reverie._types import validation as v
from reverie._types.records import Record
from reverie.errors import InvalidInput

#: A longer episode loses the steps in its middle.
_MAX_STEPS = 1_000
#: The characters for all of an episode's arguments and results, few enough to fit in metadata in any language.
_TOTAL_LENGTH = 120_000
_VALUE_LENGTH = 4_000
_TEXT_LENGTH = 4_000
_TOOLS_SHOWN = 30
_MAX_DEPTH = 8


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


class _StepInput(StrictModel):
    tool: v.Name
    args: Any = None
    result: Any = None
    ok: bool = True


class _EpisodeInput(StrictModel):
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
    """Return the `Note` to store for an episode. Long values are truncated, and non-JSON values become text."""
    given = _EpisodeInput.of(goal=goal, success=success, outcome=outcome, run=run, followed=followed)
    kept = _stored_steps(steps)
    goal, outcome = _truncate(given.goal, _TEXT_LENGTH), _truncate(given.outcome or "", _TEXT_LENGTH)
    tools = [tool for tool, _ in groupby(step["tool"] for step in kept if step["ok"])]
    lines = [f"Goal: {goal}", ("Succeeded" if success else "Failed") + (f": {outcome}" if outcome else ".")]
    if tools:
        lines.append(f"Steps: {', '.join(tools[:_TOOLS_SHOWN])}{', …' if len(tools) > _TOOLS_SHOWN else ''}")
    ids = list(dict.fromkeys(given.followed))
    summary = {"goal": goal, "success": success, "outcome": outcome or None, "run": run, "followed": ids}
    return Note.of(
        text="\n".join(lines),
        kind="episode",
        origin="agent",
        scope=scope,
        dataset=dataset,
        private=private,
        verified=verified,
        categories=[followed_category(id) for id in ids],
        metadata=summary | {"steps": kept},
    )


def read_episode(record: Record) -> Episode | None:
    """Parse an episode from a record's metadata. Return None if `episode_note` did not write that metadata."""
    goal, steps, success = (record.metadata.get(name) for name in ("goal", "steps", "success"))
    if not (isinstance(goal, str) and isinstance(steps, list) and isinstance(success, bool)):
        return None
    parsed = []
    for step in steps:
        if not (isinstance(step, dict) and isinstance(step.get("tool"), str) and isinstance(step.get("args"), dict)):
            return None
        parsed.append(Step(step["tool"], step["args"], step.get("result"), bool(step.get("ok", True))))
    return Episode(record.id, goal, parsed, success, str(record.metadata.get("outcome") or ""))


def _stored_steps(steps: object) -> list[dict[str, Any]]:
    if isinstance(steps, str | bytes | Mapping) or not isinstance(steps, Iterable):
        raise InvalidInput(f"steps must be a list of dicts of tool, args, result and ok, not {type(steps).__name__}")
    given = [_parse_step(index, step) for index, step in enumerate(steps)]
    if len(given) > _MAX_STEPS:
        given = given[: _MAX_STEPS // 2] + given[-_MAX_STEPS // 2 :]
    length = min(_VALUE_LENGTH, _TOTAL_LENGTH // (2 * len(given) or 1))
    return [
        {
            "tool": step.tool,
            "args": _arguments(step.args, length),
            "result": _shorten(step.result, length),
            "ok": step.ok,
        }
        for step in given
    ]


def _parse_step(index: int, step: object) -> _StepInput:
    if not isinstance(step, Mapping):
        raise InvalidInput(f"steps[{index}] must be a dict of tool, args, result and ok, not {type(step).__name__}")
    try:
        return _StepInput.of(**{str(name): value for name, value in step.items()})
    except InvalidInput as error:
        raise InvalidInput(f"steps[{index}]: {error}") from None


def _arguments(args: object, length: int) -> dict[str, Any]:
    """Return a tool call's arguments as a dict of about `length` characters. Positional ones get keys like "arg1"."""
    if isinstance(args, list | tuple):
        args = {f"arg{number}": value for number, value in enumerate(args, 1)}
    elif not isinstance(args, Mapping):
        args = {} if args is None else {"input": args}
    named = list(islice(args.items(), length // 10))
    return {_truncate(str(name), 60): _shorten(value, length // len(named)) for name, value in named}


def _shorten(value: object, length: int) -> Any:
    """Return `value` as a JSON value or, if it is longer than `length` characters, as truncated text."""
    plain = _to_json(value, _MAX_DEPTH)
    if isinstance(plain, str):
        return _truncate(plain, length)
    text = json.dumps(plain, ensure_ascii=False)
    return plain if len(text) <= length else _truncate(text, length)


def _to_json(value: object, depth: int) -> Any:
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and depth:
        return {_to_json(str(key), 0): _to_json(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_to_json(item, depth - 1) for item in value]
    return v.cleaned(str(value))


def _truncate(text: str, length: int) -> str:
    """Cut `text` to `length` characters. Redact it first, since half a credential could not be recognised later."""
    text = v.cleaned(text)
    return text if len(text) <= length else redact(text[: length + _VALUE_LENGTH])[0][:length] + "…"
