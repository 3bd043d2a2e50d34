"""Scripted cases of memory at work: write, wait, correct, forget, ask and expect. See docs/evaluation.md."""

from reverie.evals.scenarios.comparing import Report, evaluate
from reverie.evals.scenarios.reading import read_scenarios

__all__ = ["Report", "evaluate", "read_scenarios"]
