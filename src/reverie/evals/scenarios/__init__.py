"""Scripted cases of memory at work: write, wait, correct, forget, ask and expect. See docs/evaluation.md."""

from reverie.evals.scenarios._compare import Report, evaluate
from reverie.evals.scenarios._files import read_scenarios

__all__ = ["Report", "evaluate", "read_scenarios"]
