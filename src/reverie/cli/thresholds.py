"""The `--require` option, which fails an evaluation whose figures are outside given bounds."""

import math
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from difflib import get_close_matches
from typing import Annotated

import typer

from reverie.cli.options import OptionGroup, UsageError, panel_option
from reverie.cli.terminal import fields_of, notify
from reverie.evals._figures import Share

#: The exit status if a threshold is not met. 1 means an error, and 2 a wrong command line.
_NOT_MET = 3
_HELP = f"Exit with status {_NOT_MET} unless a figure in the JSON meets this, such as 'NAME>=0.9'. Can be repeated."

_OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_SYNTAX = re.compile(rf"\s*(\S.*?)\s*({'|'.join(_OPERATORS)})\s*(-?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True, slots=True)
class Threshold:
    name: str
    comparison: str
    bound: float

    def is_met(self, figure: float | None) -> bool:
        # A figure that differs from the bound only by rounding counts as equal to it.
        if figure is not None and math.isclose(figure, self.bound):
            figure = self.bound
        return figure is not None and _OPERATORS[self.comparison](figure, self.bound)


def _parse_threshold(text: str) -> Threshold:
    if not (found := _SYNTAX.fullmatch(text)):
        hint = (
            f"the tests are {' '.join(_OPERATORS)}" if set(text) & set("<=>") else "quote it, or the shell takes the >"
        )
        raise typer.BadParameter(f"{text!r} is not a bound such as 'coverage>=0.9'; {hint}")
    return Threshold(found[1], found[2], float(found[3]) / (100 if found[4] else 1))


@dataclass
class Thresholds(OptionGroup):
    require: Annotated[
        list[Threshold] | None, panel_option("Thresholds", "--require", "BOUND", _HELP, parser=_parse_threshold)
    ] = None

    def enforce(self, report: object) -> None:
        """Exit if a figure in `report` misses its bound. Call it after printing, so that the figures still show."""
        figures = dict(_walk_figures(report, ()))
        named = [(one, _find_path(one.name, figures)) for one in self.require or ()]
        for one, path in named:
            # A rate would always or never meet such a bound, whatever was measured.
            if ((*path, "share") in figures or path[-1] == "share") and not 0 <= one.bound <= 1:
                hint = "write a percentage with %, or bound its count"
                raise UsageError(f"--require: {one.name!r} is a rate from 0 to 1, and cannot be {one.bound:g}; {hint}")
        missed = [(one, path) for one, path in named if not one.is_met(figures[path])]
        for one, path in missed:
            figure = "was not measured" if figures[path] is None else f"is {figures[path]:.6g}"
            notify("not met", f"{'.'.join(path)} {figure}, and must be {one.comparison} {one.bound:g}")
        if missed:
            raise typer.Exit(_NOT_MET)


def _walk_figures(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float | None]]:
    """Yield (JSON path, number) for every number in a report. A `Share` also yields its rate under its own path."""
    if isinstance(value, Share):
        yield path, value.share
    if is_dataclass(value):
        value = fields_of(value)
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from _walk_figures(member, (*path, str(name)))
    elif value is None or isinstance(value, int | float):
        yield path, value


def _find_path(name: str, figures: Mapping[tuple[str, ...], object]) -> tuple[str, ...]:
    """Return the shortest path in `figures` that ends in `name`. Raise `UsageError` if there is none, or a tie."""
    matching = [path for path in figures if f".{'.'.join(path)}".endswith(f".{name}")]
    if not matching:
        endings = {".".join(path[start:]) for path in figures for start in range(len(path))}
        near = get_close_matches(name, endings)
        hint = f"did you mean {' or '.join(near)}?" if near else "--json shows them all"
        raise UsageError(f"--require: no figure is named {name!r}; {hint}")
    shortest = [path for path in matching if len(path) == min(map(len, matching))]
    if len(shortest) > 1:
        raise UsageError(f"--require: {name!r} could be {' or '.join('.'.join(path) for path in shortest)}")
    return shortest[0]
