"""Play scripted scenarios with full memory, session memory only and no memory. See docs/evaluation.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reverie import Memory
from reverie.evals._figures import Share
from reverie.evals._harness import Advance
from reverie.evals.scenarios._checks import Check, summarise
from reverie.evals.scenarios._play import BASELINES, FEATURES, FULL, Player, Setup, setup_without
from reverie.evals.scenarios._steps import Scenario, read_scenarios
from reverie.testing import Clock

__all__ = ["Report", "evaluate", "read_scenarios"]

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
    """The result of `evaluate`. `measures` and `misses` are for full memory.

    With `ablate`, `without` has the measures with each feature switched off.
    """

    measures: Measures
    misses: list[Miss]
    baselines: dict[str, Measures]
    without: dict[str, Measures]


def count_steps(scenarios: Sequence[Scenario], *, ablate: bool = False) -> int:
    """Return the number of progress steps in `evaluate`: one for each scenario in each setup."""
    return len(scenarios) * len({FULL, *BASELINES.values(), *map(setup_without, FEATURES if ablate else ())})


def evaluate(
    scenarios: Sequence[Scenario], *, ablate: bool = False, advance: Advance = lambda _: None, **models: Any
) -> Report:
    """Play the scenarios on a temporary store. With `ablate`, play them again without each feature in turn.

    `models` are `Memory`'s keywords, such as `embedder`, `reranker` and `llm`.
    """
    clock = Clock()
    with (
        TemporaryDirectory(prefix="reverie-eval-") as folder,
        Memory(Path(folder, "eval.db"), clock=clock, background=False, **models) as memory,
    ):

        @cache
        def play_all(setup: Setup) -> tuple[Measures, list[Miss]]:
            checks: list[Check] = []
            misses: list[Miss] = []
            for scenario in scenarios:
                for number, check in Player(memory, clock, setup, scenario).play():
                    checks.append(check)
                    # An irrelevant result lowers precision, but does not fail the scenario.
                    if not check.passed and check.measure != "precision":
                        misses.append(Miss(scenario.name, number, check.measure, check.fault))
                advance(1)
            failed = {miss.scenario for miss in misses}
            return summarise(checks) | {"passed": Share.of(one.name not in failed for one in scenarios)}, misses

        return Report(
            *play_all(FULL),
            baselines={name: play_all(setup)[0] for name, setup in BASELINES.items()},
            without={feature: play_all(setup_without(feature))[0] for feature in FEATURES if ablate},
        )
