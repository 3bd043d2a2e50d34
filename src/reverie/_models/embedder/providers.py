"""An embedding model that runs in this process."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.windows import split_windows
from reverie._models.onnx.encoder import Encoder, shared_encoder
from reverie._models.onnx.sources import locate


class LocalEmbedder:
    """A sentence-transformers model, by Hugging Face name or from a folder. It loads on first use, once a process."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._source = locate(model)
        # No `cached_property`: before Python 3.12, a child forked during a download would wait for its lock for ever.
        self._loaded: Encoder | None = None
        self._dimensions = 0

    @property
    def name(self) -> str:
        return self._source.name

    @property
    def spec(self) -> str:
        return self._source.spec

    @property
    def dimensions(self) -> int:
        self._dimensions = self._dimensions or int(self.embed([""]).shape[1])
        return self._dimensions

    def split(self, text: str) -> list[str]:
        """Windows that fit the model, as a question or as a document, by its own tokenizer's count."""
        encoder = self._encoder
        prefixes = {encoder.settings.query_prefix, encoder.settings.document_prefix}
        return split_windows(
            text, encoder.settings.max_tokens, lambda part: max(encoder.count(prefix + part) for prefix in prefixes)
        )

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        """Unit-length vectors. A text longer than the window is cut short, so `split` it first."""
        if not texts:
            return np.empty((0, self.dimensions), dtype=np.float32)
        settings = self._encoder.settings
        prefix = settings.query_prefix if query else settings.document_prefix
        pooled = self._encoder.run([prefix + text for text in texts], lambda output: _pool(output, settings.pooling))
        vectors = np.array(pooled, dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors

    def __repr__(self) -> str:
        return f"LocalEmbedder({self.spec!r})"

    @property
    def _encoder(self) -> Encoder:
        self._loaded = self._loaded or shared_encoder(self._source)
        return self._loaded


def _pool(output: NDArray[np.float32], pooling: str) -> NDArray[np.float32]:
    if output.ndim == 1:  # Some exported graphs do their own pooling.
        return output
    if pooling == "cls":
        return np.array(output[0])  # A view would keep every token's state alive.
    return np.asarray(output.max(axis=0) if pooling == "max" else output.mean(axis=0))
