"""The built-in embedders, loading one from its spec, and measuring the scale of an embedder's cosines."""

import hashlib
import os
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.endpoint import ENDPOINT_PREFIX, EndpointEmbedder
from reverie._models.embedder.protocol import Embedder, embed_documents, embed_queries, split_windows
from reverie._models.onnx.download import locate
from reverie._models.onnx.encoder import Encoder, shared_encoder
from reverie.errors import InvalidInput

# Chosen by benchmarks/embedders.py. The figures are in docs/benchmarks.md.
DEFAULT_EMBEDDER = "intfloat/e5-small-v2"
_ALIASES = {
    "default": DEFAULT_EMBEDDER,
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
_HASH_SPEC = "hash"
_HASH_DIMENSIONS = 384
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")

# Questions and their answers, for `measure_range`. Each pair shares a word or two, so that `HashEmbedder` has a range.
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
# The narrowest cosine range, since callers divide by it. The default model's is narrow, at about three times this.
_MIN_GAP = 0.05
# The default model's range is built in, which saves most processes from measuring it. A test checks the figures.
_ranges: dict[tuple[str, int], tuple[float, float]] = {(DEFAULT_EMBEDDER, 384): (0.690, 0.838)}


def load_embedder(spec: str | os.PathLike[str]) -> Embedder:
    """Return the embedder for "default", "multilingual", "hash", "openai:MODEL", a Hugging Face name or a folder.

    Nothing is downloaded or loaded until the embedder is first asked for a vector.
    """
    if isinstance(spec, os.PathLike):
        return LocalEmbedder(spec)
    if not isinstance(spec, str):
        raise InvalidInput(f"An embedder is named by a text or a path, not by {type(spec).__name__}.")
    if spec == _HASH_SPEC:
        return HashEmbedder()
    if spec.startswith(ENDPOINT_PREFIX):
        return EndpointEmbedder(spec.removeprefix(ENDPOINT_PREFIX))
    return LocalEmbedder(_ALIASES.get(spec, spec))


class LocalEmbedder:
    """An embedder that runs a sentence-transformers `model`, from Hugging Face or a folder. It loads on first use."""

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
        """Split `text` into windows that fit the model, with either its query prefix or its document prefix."""
        encoder = self._encoder
        prefixes = {encoder.settings.query_prefix, encoder.settings.document_prefix}
        return split_windows(
            text, encoder.settings.max_tokens, lambda part: max(encoder.count(prefix + part) for prefix in prefixes)
        )

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        """Return unit-length vectors. A text longer than the model's window is truncated, so `split` it first."""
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
    """Reduce the vectors of a text's tokens to one vector."""
    if output.ndim == 1:  # Some exported graphs do their own pooling.
        return output
    if pooling == "cls":
        return np.array(output[0])  # A view would keep every token's state alive.
    return np.asarray(output.max(axis=0) if pooling == "max" else output.mean(axis=0))


class HashEmbedder:
    """An embedder for tests, which needs no model: it sums a fixed pseudo-random vector for each distinct word.

    Texts that share words are near and others are nearly orthogonal, in every process and on every machine.
    """

    def __init__(self, dimensions: int = _HASH_DIMENSIONS, name: str | None = None) -> None:
        if isinstance(dimensions, bool) or not isinstance(dimensions, int) or dimensions < 1:
            raise InvalidInput(f"dimensions must be a positive whole number, not {dimensions!r}.")
        self.dimensions = dimensions
        self.name = name or (_HASH_SPEC if dimensions == _HASH_DIMENSIONS else f"{_HASH_SPEC}-{dimensions}")

    @property
    def spec(self) -> str | None:
        return _HASH_SPEC if (self.name, self.dimensions) == (_HASH_SPEC, _HASH_DIMENSIONS) else None

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), self.dimensions), dtype=np.float32)
        for row, text in enumerate(texts):
            words = set(_WORD.findall(text.casefold())) or set(text.split())
            directions = np.frombuffer(b"".join(_word_vector(word, self.dimensions) for word in words), dtype=np.int8)
            # A sum of integers is exact, so the order of the set does not matter. The half centres a byte on zero.
            total = directions.reshape(-1, self.dimensions).sum(axis=0) + len(words) / 2
            vectors[row] = total / (np.linalg.norm(total) or 1)
        return vectors

    def __repr__(self) -> str:
        return f"HashEmbedder(dimensions={self.dimensions}, name={self.name!r})"


@lru_cache(maxsize=16_384)
def _word_vector(word: str, dimensions: int) -> bytes:
    return hashlib.shake_128(word.encode("utf-8", "surrogatepass")).digest(dimensions)


def cosine_range(embedder: Embedder) -> tuple[float, float]:
    """Return the embedder's typical cosines between a question and (an unrelated passage, its answer). Cached.

    These put models on one scale: 0.7 is a good match for one model and no match at all for another.
    """
    key = embedder.name, embedder.dimensions
    if key not in _ranges:
        _ranges[key] = measure_range(embedder)
    return _ranges[key]


def measure_range(embedder: Embedder) -> tuple[float, float]:
    """Measure the `cosine_range` of `embedder` with two calls to it, bypassing the cache."""
    questions = embed_queries(embedder, [question for question, _ in _PAIRS])
    passages = embed_documents(embedder, [passage for _, passage in _PAIRS])
    cosines = np.array([(windows @ questions.T).max(axis=0) for windows in passages])
    matching = np.eye(len(_PAIRS), dtype=bool)
    unrelated = float(cosines[~matching].mean())
    return unrelated, max(float(cosines[matching].mean()), unrelated + _MIN_GAP)
