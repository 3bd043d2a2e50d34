"""Confirms that two texts are paraphrases, with a natural language inference model."""

import os
from collections.abc import Sequence

import numpy as np

from reverie._models.embedder.protocol import Embedder, embed_documents
from reverie._models.embedder.providers import DEFAULT_EMBEDDER
from reverie._models.onnx.download import locate
from reverie._models.onnx.encoder import shared_encoder
from reverie._text.judge.verdicts import could_repeat
from reverie._types.warnings import warn
from reverie.errors import ModelError

_DEFAULT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
#: The minimum probability that the older text implies the newer (the one a merge drops), and for the reverse.
_MIN_FORWARDS, _MIN_BACKWARDS = 0.9, 0.75
#: With the default embedder, a less similar pair is not worth loading the model for.
_MIN_COSINE = 0.9
#: One write has at most this many pairs checked, which bounds the time that the model adds to a bulk load.
_MAX_PAIRS = 1_000

_Pair = tuple[str, str]


class Entailment:
    """The optional model, named by REVERIE_ENTAILMENT, that detects paraphrases. Off by default, as it makes errors."""

    def __init__(self) -> None:
        name = os.environ.get("REVERIE_ENTAILMENT") or "off"
        self.is_on, self._warned = name != "off", False
        model = _DEFAULT_MODEL if name == "default" else name
        self._source = locate(model, "entailment") if self.is_on else None

    def equivalent(self, embedder: Embedder, pairs: Sequence[_Pair]) -> set[_Pair]:
        """Return the (older, newer) `pairs` whose texts imply each other. If a model fails, warn and return none."""
        try:
            similar = _keep_similar(embedder, pairs) if embedder.name == DEFAULT_EMBEDDER else pairs
            forwards = self._keep_entailed(similar, _MIN_FORWARDS)
            backwards = self._keep_entailed([(newer, older) for older, newer in forwards], _MIN_BACKWARDS)
        except ModelError as error:
            if not self._warned:
                self._warned = True
                warn(f"{error} Writes go on, and a freely reworded repeat is kept as a fact of its own.")
            return set()
        return {(older, newer) for newer, older in backwards}

    def _keep_entailed(self, pairs: Sequence[_Pair], threshold: float) -> list[_Pair]:
        """Return the `pairs` whose first text implies the second with a probability of at least `threshold`."""
        if not pairs or self._source is None:
            return []
        encoder = shared_encoder(self._source, "entailment")
        try:
            outputs = encoder.run(pairs, np.ravel)
        except Exception as error:  # The native libraries raise plain Exception.
            raise ModelError(f"The model {self._source.spec!r} failed: {error}.") from error
        if outputs[0].size != 1:
            raise ModelError(f"The model {self._source.spec!r} cannot judge entailment: it needs safetensors weights.")
        return [pair for pair, output in zip(pairs, outputs, strict=True) if output[0] >= threshold]


def _keep_similar(embedder: Embedder, pairs: Sequence[_Pair]) -> list[_Pair]:
    texts = list({text for pair in pairs for text in pair})
    vectors = {text: windows[0] for text, windows in zip(texts, embed_documents(embedder, texts), strict=True)}
    return [(first, second) for first, second in pairs if vectors[first] @ vectors[second] >= _MIN_COSINE]


class ParaphraseCheck:
    """Collects the likely paraphrases in one write, so that a model can check them outside the write's transaction.

    A write with none commits at once. A write with some is rolled back, and repeated once with the model's answers.
    """

    def __init__(self) -> None:
        self._pending: dict[_Pair, None] = {}
        self._confirmed: set[_Pair] | None = None

    def is_paraphrase(self, older: str, newer: str) -> bool:
        """Return whether the model confirmed a paraphrase. Before `run`, queue a likely pair and return False."""
        if self._confirmed is not None:
            return (older, newer) in self._confirmed
        if len(self._pending) < _MAX_PAIRS and could_repeat(older, newer):
            self._pending[older, newer] = None
        return False

    def raise_if_pending(self) -> None:
        if self._pending:
            raise ParaphrasesPending(self)

    def run(self, model: Entailment, embedder: Embedder) -> None:
        """Have `model` check the queued pairs. Any pair that is first seen after this counts as no paraphrase."""
        self._confirmed, self._pending = model.equivalent(embedder, list(self._pending)), {}


class ParaphrasesPending(Exception):
    """Raised to roll back a write, so that a model can check its likely paraphrases before the write is retried."""

    def __init__(self, check: ParaphraseCheck) -> None:
        self.check = check
