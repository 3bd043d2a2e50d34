"""From the trails of one task to its steps: line them up, keep what most did, and put slots for the values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby

from reverie._learning.key_steps import Call, Trail
from reverie._learning.mentions import distinctive, holds
from reverie._protocol.procedure import ProcedureStep

#: A step is kept if over half of the trails have it, and is optional unless this share does.
_NEEDED = 0.8
#: A tool's parameters are read from this many of its latest calls, so that they follow a change in the tool.
_LATEST = 5

#: One step, as each trail that has it made it.
Column = dict[int, Call]


def generalise(trails: Sequence[Trail]) -> tuple[list[ProcedureStep], list[str]]:
    """The steps, and the slots that none of them finds or searches for. `trails` are oldest first."""
    columns = [column for column in _aligned(trails) if len(column) > len(trails) / 2]
    steps: list[ProcedureStep] = []
    slots: dict[str, dict[int, object]] = {}
    needs = []
    for column in columns:
        args = {}
        for name in _parameters(column):
            values = {n: call.step.args[name] for n, call in column.items() if name in call.step.args}
            slot = next((slot for slot, held in slots.items() if _same(slot, held, name, values)), None)
            if slot is None:
                slot = next(
                    new for n in range(len(slots) + 1) if (new := f"{name}_{n + 1}" if n else name) not in slots
                )
                slots[slot] = values
                if (finder := _finder(columns[: len(steps)], values)) is not None:
                    steps[finder].finds.append(f"{{{slot}}}")
                elif _is_needed(column, trails) and not _searches(column):
                    needs.append(slot)
            args[name] = f"{{{slot}}}"
        steps.append(ProcedureStep(_tool(column), args, not _is_needed(column, trails), _searches(column)))
    return steps, needs


def _tool(column: Column) -> str:
    return next(iter(column.values())).step.tool


def _is_needed(column: Column, trails: Sequence[Trail]) -> bool:
    return len(column) >= _NEEDED * len(trails)


def _searches(column: Column) -> bool:
    return sum(call.repeats for call in column.values()) >= len(column) / 2


def _folded(calls: Sequence[Call]) -> list[Call]:
    """Three or more calls of a tool in a row are one step that repeats."""
    runs = ([*same] for _, same in groupby(calls, key=lambda call: call.step.tool))
    return [call for run in runs for call in (run if len(run) < 3 else [replace(run[-1], repeats=True)])]


def _aligned(trails: Sequence[Trail]) -> list[Column]:
    """The commonest shape goes first, and each other trail joins its columns or adds its own."""
    calls = [_folded(trail.calls) for trail in trails]
    tools = [tuple(call.step.tool for call in own) for own in calls]
    usual = Counter(tools)
    columns: list[Column] = []
    for n in sorted(range(len(trails)), key=lambda n: (-usual[tools[n]], len(tools[n]))):
        merged: list[Column] = []
        matcher = SequenceMatcher(None, [*map(_tool, columns)], tools[n], autojunk=False)
        for change, start, end, first, last in matcher.get_opcodes():
            merged += columns[start:end]
            if change == "equal":
                for column, call in zip(columns[start:end], calls[n][first:last], strict=True):
                    column[n] = call
            else:
                merged += [{n: call} for call in calls[n][first:last]]
        columns = merged
    return columns


def _parameters(column: Column) -> list[str]:
    latest = [column[n].step.args for n in sorted(column, reverse=True)[:_LATEST]]
    used = Counter(name for args in latest for name in args)
    return [name for name, count in used.items() if count > len(latest) / 2]


def _same(slot: str, held: dict[int, object], name: str, values: dict[int, object]) -> bool:
    """Whether an argument mostly had a slot's value. Small values agree by chance, so they need its name too."""
    both = held.keys() & values.keys()
    agree = sum(held[n] == values[n] and (slot == name or bool(distinctive(values[n]))) for n in both)
    return bool(both) and agree >= _NEEDED * len(both)


def _finder(earlier: Sequence[Column], values: dict[int, object]) -> int | None:
    """The step whose result most often showed these values, if it mostly did."""
    wanted = {n: leaves for n, value in values.items() if (leaves := distinctive(value))}
    shown = [
        sum(n in column and all(holds(column[n].seen, leaf) for leaf in leaves) for n, leaves in wanted.items())
        for column in earlier
    ]
    return shown.index(max(shown)) if shown and max(shown) > len(values) / 2 else None
