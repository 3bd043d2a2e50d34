"""What an embedder's cosines mean: 0.7 is a good match for one model and no match at all for another."""

import numpy as np

from reverie._models.embedder.loading import DEFAULT_EMBEDDER
from reverie._models.embedder.protocol import Embedder, embed_documents, embed_queries

# Each pair shares a word or two, as real ones do, so that an embedder that knows only words has a range too.
_PAIRS = (
    ("When does the bakery open?", "Our bakery will open at seven on weekdays."),
    ("What is Maria allergic to?", "Maria gets an allergic rash from peanuts."),
    ("Which database stores invoices?", "All invoices are kept in a PostgreSQL database."),
    ("Where did Tom park his car?", "Tom left the car behind a petrol station."),
    ("How often should I water tomatoes?", "Give tomatoes plenty of water every second morning."),
    ("Who won Saturday's football match?", "Leeds took that football match by three goals."),
    ("Why was my flight delayed?", "Thick fog held up your flight for two hours."),
    ("How much do piano lessons cost?", "She charges forty euros for piano lessons."),
)
# Callers divide by the gap. The default model, whose cosines lie unusually close together, has about three times this.
_LEAST_GAP = 0.05

# It starts with the default model's measurement, which most processes then never pay for. A test keeps it true.
_ranges: dict[tuple[str, int], tuple[float, float]] = {(DEFAULT_EMBEDDER, 384): (0.690, 0.838)}


def cosine_range(embedder: Embedder) -> tuple[float, float]:
    """The mean cosine of a question with an unrelated passage, and with its answer. The second is always greater."""
    key = embedder.name, embedder.dimensions
    if key not in _ranges:
        _ranges[key] = measure_range(embedder)
    return _ranges[key]


def measure_range(embedder: Embedder) -> tuple[float, float]:
    """`cosine_range`, measured afresh in two calls to the embedder."""
    questions = embed_queries(embedder, [question for question, _ in _PAIRS])
    passages = embed_documents(embedder, [passage for _, passage in _PAIRS])
    cosines = np.array([(windows @ questions.T).max(axis=0) for windows in passages])
    matching = np.eye(len(_PAIRS), dtype=bool)
    unrelated = float(cosines[~matching].mean())
    return unrelated, max(float(cosines[matching].mean()), unrelated + _LEAST_GAP)
