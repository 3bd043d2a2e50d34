"""From relevance to the order in which one reader sees the results."""

import numpy as np

from reverie.lens import Lens
from reverie.recall.searching import Evidence
from reverie.recall.signals import Features
from reverie.store.schema import DAY, micros

#: A lens weighs relevance against signals that run from 0 to 1. This many points of score is about as wide a span.
_SPAN = 10.0
#: The most that votes can move a score, and how many take it three quarters of the way.
_FEEDBACK, _VOTES = 2.0, 3


def through(lens: Lens, evidence: Evidence, relevance: Features) -> Features:
    """Each signal's part in the final score."""
    c, pool = evidence.comparison, evidence.comparison.pool
    overall = np.maximum(c.closeness, 0) + c.coverage
    resemblance = np.maximum(overall / max(overall.max(), 1e-9), (c.coverage / max(c.coverage.max(), 1e-9)) ** 2)
    # Nothing for a record that resembles the question under 40% as much as the best one does, and all from 60%.
    on_subject = np.clip((resemblance - 0.4) / 0.2, 0, 1)
    age = np.maximum(micros(c.question.now) - pool.at, 0) / DAY
    total = lens.relevance + lens.recency + lens.importance
    parts = {name: values * lens.relevance / _SPAN for name, values in relevance.items()}
    parts["feedback"] = _FEEDBACK * np.tanh(pool.feedback / _VOTES) * lens.relevance / _SPAN
    parts["recency"] = lens.recency * on_subject * 0.5 ** np.minimum(age / lens.half_life_days, 1_000)
    # Measured from the least important on the subject, so that even that one is not held back behind the others.
    least = pool.importance[on_subject > 0].min(initial=0.5)
    parts["importance"] = lens.importance * on_subject * (pool.importance - least)
    return {name: values / total for name, values in parts.items()}
