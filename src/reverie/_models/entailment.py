"""Whether two texts imply each other, by a natural language inference model."""

import os
from collections.abc import Sequence

import numpy as np

from reverie._models.embedder.protocol import Embedder, embed_documents
from reverie._models.embedder.providers import DEFAULT_EMBEDDER
from reverie._models.onnx.download import Source, locate
from reverie._models.onnx.encoder import shared_encoder
from reverie._types.warnings import warn
from reverie.errors import ModelError

DEFAULT_ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"

Pair = tuple[str, str]

#: The least probability that the older text implies the newer, which a merge drops, and that the newer implies it.
_FORWARDS, _BACKWARDS = 0.9, 0.75
#: With the default embedder, a pair further apart than this is not worth loading the model for.
_LEAST_COSINE = 0.9


class Entailment:
    """The model that REVERIE_ENTAILMENT names. By default there is none, since it merges some facts that differ."""

    def __init__(self) -> None:
        named = os.environ.get("REVERIE_ENTAILMENT") or "off"
        self._warned = False
        self._source: Source | None = None
        if named != "off":
            self._source = locate(DEFAULT_ENTAILMENT if named == "default" else named, "entailment")

    @property
    def is_on(self) -> bool:
        return self._source is not None

    def equivalent(self, embedder: Embedder, pairs: Sequence[Pair]) -> set[Pair]:
        """The (older, newer) pairs that imply each other. None do if a model fails, which is warned of once."""
        try:
            close = _close(embedder, pairs) if embedder.name == DEFAULT_EMBEDDER else pairs
            forwards = self._implying(close, _FORWARDS)
            backwards = self._implying([(newer, older) for older, newer in forwards], _BACKWARDS)
        except ModelError as error:
            if not self._warned:
                self._warned = True
                message = f"{error} Writes go on, and a freely reworded repeat is kept as a fact of its own."
                warn(message)
            return set()
        return {(older, newer) for newer, older in backwards}

    def _implying(self, pairs: Sequence[Pair], least: float) -> list[Pair]:
        if not pairs or self._source is None:
            return []
        encoder = shared_encoder(self._source, "entailment")
        try:
            outputs = encoder.run(pairs, np.ravel)
        except Exception as error:  # The native libraries raise plain Exception.
            raise ModelError(f"The model {self._source.spec!r} failed: {error}.") from error
        if outputs[0].size != 1:
            raise ModelError(f"The model {self._source.spec!r} cannot judge entailment: it needs safetensors weights.")
        return [pair for pair, output in zip(pairs, outputs, strict=True) if output[0] >= least]


def _close(embedder: Embedder, pairs: Sequence[Pair]) -> list[Pair]:
    texts = list({text for pair in pairs for text in pair})
    vectors = {text: windows[0] for text, windows in zip(texts, embed_documents(embedder, texts), strict=True)}
    return [(first, second) for first, second in pairs if vectors[first] @ vectors[second] >= _LEAST_COSINE]
