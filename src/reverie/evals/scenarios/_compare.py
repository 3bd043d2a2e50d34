"""Scenarios played with full memory, with less of it and with none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reverie import Memory
from reverie.evals._figures import Share
from reverie.evals._setup import in_full, placed
from reverie.evals.scenarios._files import Scenario
from reverie.evals.scenarios._play import BASELINES, FEATURES, FULL, Mark, Play, Setup, measured, without
from reverie.testing import Clock

Measures = dict[str, Share]


@dataclass(frozen=True, slots=True)
class Miss:
    """An expectation that was not met."""

    scenario: str
    step: int
    measure: str
    fault: str


@dataclass(frozen=True, slots=True)
class Report:
    """`measures` and `misses` are those of full memory. `without` is empty unless features were switched off."""

    measures: Measures
    misses: list[Miss]
    baselines: dict[str, Measures]
    without: dict[str, Measures]


def steps(scenarios: Sequence[Scenario], *, ablate: bool = False) -> int:
    """What `evaluate` advances by: one for each scenario in each setup."""
    return len(scenarios) * len({FULL, *BASELINES.values(), *map(without, FEATURES if ablate else ())})


def evaluate(
    scenarios: Sequence[Scenario],
    *,
    ablate: bool = False,
    advance: Callable[[int], object] = lambda _: None,
    **models: Any,
) -> Report:
    """Play the scenarios on a scratch store. With `ablate`, play them again without each feature in turn.

    `models` are `Memory`'s keywords, such as `embedder`, `reranker` and `llm`.
    """
    clock = Clock()
    with (
        TemporaryDirectory(prefix="reverie-eval-") as folder,
        Memory(Path(folder, "eval.db"), clock=clock, background=False, **models) as memory,
    ):

        @cache
        def played(setup: Setup) -> tuple[Measures, list[Miss]]:
            marks: list[Mark] = []
            misses: list[Miss] = []
            for scenario in scenarios:
                for number, mark in _marks(Play(memory, clock, setup, scenario), scenario):
                    marks.append(mark)
                    # A spare result lowers precision, and breaks no expectation.
                    if not mark.good and mark.measure != "precision":
                        misses.append(Miss(scenario.name, number, mark.measure, mark.fault))
                advance(1)
            failed = {miss.scenario for miss in misses}
            return measured(marks) | {"passed": Share.of(one.name not in failed for one in scenarios)}, misses

        return Report(
            *played(FULL),
            baselines={name: played(setup)[0] for name, setup in BASELINES.items()},
            without={feature: played(without(feature))[0] for feature in FEATURES if ablate},
        )


def _marks(play: Play, scenario: Scenario) -> list[tuple[int, Mark]]:
    marks = []
    for number, step in enumerate(scenario.steps, 1):
        with placed(f"{scenario.place}, step {number}"), in_full():
            marks += [(number, mark) for mark in play.take(step)]
    return marks
