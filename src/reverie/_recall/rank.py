"""From relevance to the order in which one reader sees the results.

The shipped weights. `benchmarks/fit_ranker.py` fits them and writes `weights.json`.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from reverie._recall.search import Evidence
from reverie._recall.signals import Parts
from reverie._store.backend import DAY, micros
from reverie._types.records import Lens

#: A lens weighs relevance against signals that run from 0 to 1. This many points of score is about as wide a span.
_SPAN = 10.0
#: The most that votes can move a score, and how many take it three quarters of the way.
_FEEDBACK, _VOTES = 2.0, 3


def through(lens: Lens, evidence: Evidence, relevance: Parts) -> Parts:
    """Each signal's part in the final score."""
    c, pool = evidence.comparison, evidence.comparison.pool
    overall = np.maximum(c.closeness, 0) + c.coverage
    resemblance = np.maximum(overall / max(overall.max(), 1e-9), (c.coverage / max(c.coverage.max(), 1e-9)) ** 2)
    # Nothing for a record that resembles the question under 40% as much as the best one does, and all from 60%.
    on_subject = ((resemblance - 0.4) / 0.2).clip(0, 1)
    age = np.maximum(micros(c.question.now) - pool.at, 0) / DAY
    total = lens.relevance + lens.recency + lens.importance
    # Measured from the least important on the subject, so that even that one is not held back behind the others.
    least = pool.importance[on_subject > 0].min(initial=0.5)
    parts = relevance.times(lens.relevance / _SPAN).plus(
        feedback=_FEEDBACK * lens.relevance / _SPAN * np.tanh(pool.feedback / _VOTES),
        recency=lens.recency * on_subject * np.exp2(-np.minimum(age / lens.half_life_days, 1_000)),
        importance=lens.importance * on_subject * (pool.importance - least),
    )
    return parts.times(1 / total)


class Weights(NamedTuple):
    #: Of each feature in a candidate's score, which is on the scale of log-odds.
    ranking: Mapping[str, float]
    #: Of each clue in the two logistic models whose product is the confidence.
    on_topic: Mapping[str, float]
    found: Mapping[str, float]


@cache
def shipped() -> Weights:
    return Weights(**json.loads(files(__package__).joinpath("weights.json").read_bytes()))
