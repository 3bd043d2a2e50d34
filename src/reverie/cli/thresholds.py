"""`--require`: bounds on a report's figures, which set the exit status."""

import dataclasses
import math
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated

import typer

from reverie.cli.options import OptionGroup, UsageError
from reverie.cli.terminal import notice
from reverie.evals._figures import Share

#: Apart from 1, an error, and 2, a wrong command line.
NOT_MET = 3

_TESTS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(rf"\s*(\S.*?)\s*({'|'.join(_TESTS)})\s*(-?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True, slots=True)
class Threshold:
    name: str
    test: str
    bound: float

    def is_met(self, figure: float | None) -> bool:
        # A mean that is the bound but for rounding counts as the bound.
        return figure is not None and _TESTS[self.test](
            self.bound if math.isclose(figure, self.bound) else figure, self.bound
        )


def _threshold(text: str) -> Threshold:
    if not (found := _FORM.fullmatch(text)):
        hint = f"the tests are {' '.join(_TESTS)}" if set(text) & set("<=>") else "quote it, or the shell takes the >"
        raise typer.BadParameter(f"{text!r} is not a bound such as 'coverage>=0.9'; {hint}")
    return Threshold(found[1], found[2], float(found[3]) / (100 if found[4] else 1))


@dataclass
class Thresholds(OptionGroup):
    require: Annotated[
        list[Threshold] | None,
        typer.Option(
            "--require",
            metavar="BOUND",
            parser=_threshold,
            help=f"Exit with {NOT_MET} unless a figure of the JSON meets this, as in 'NAME>=0.9'. Repeat it for more.",
        ),
    ] = None

    def enforce(self, report: object) -> None:
        """Call it once the report is printed, so that a failed build still shows its figures."""
        figures = dict(_figures(report, ()))
        named = [(one, _path(one.name, figures)) for one in self.require or ()]
        for one, path in named:
            # Such a bound would be met always or never, whatever was measured.
            if ((*path, "share") in figures or path[-1] == "share") and not 0 <= one.bound <= 1:
                hint = "write a percentage with %, or bound its count"
                raise UsageError(f"--require: {one.name!r} is a rate from 0 to 1, and cannot be {one.bound:g}; {hint}")
        missed = [(one, path) for one, path in named if not one.is_met(figures[path])]
        for one, path in missed:
            figure = "was not measured" if figures[path] is None else f"is {figures[path]:.6g}"
            notice("not met", f"{'.'.join(path)} {figure}, and must be {one.test} {one.bound:g}")
        if missed:
            raise typer.Exit(NOT_MET)


def _figures(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], float | None]]:
    if isinstance(value, Share):
        yield path, value.share
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from _figures(member, (*path, str(name)))
    elif value is None or isinstance(value, int | float):
        yield path, value


def _path(name: str, figures: Mapping[tuple[str, ...], object]) -> tuple[str, ...]:
    """The shortest path that ends in the name, so that a headline figure needs no prefix."""
    fitting = [path for path in figures if f".{'.'.join(path)}".endswith(f".{name}")]
    if not fitting:
        endings = {".".join(path[start:]) for path in figures for start in range(len(path))}
        near = get_close_matches(name, endings)
        hint = f"did you mean {' or '.join(near)}?" if near else "--json shows them all"
        raise UsageError(f"--require: no figure is named {name!r}; {hint}")
    shortest = [path for path in fitting if len(path) == min(map(len, fitting))]
    if len(shortest) > 1:
        raise UsageError(f"--require: {name!r} could be {' or '.join('.'.join(path) for path in shortest)}")
    return shortest[0]
