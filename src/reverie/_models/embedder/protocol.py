"""What an embedder is, and the one place where its answers are checked and its failures translated.

Cutting a long text into overlapping windows that each fit a model.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reverie.errors import InvalidInput, ModelError

# English averages four or five characters a token, so a first try of eight nearly always overshoots and is cut back.
_FIRST_TRY_CHARACTERS = 8
# A window gives up at most this share of its length to end on a sentence or a word.
_SLACK = 0.35
# The next window repeats at most this share, so that a phrase on a boundary is whole in one of the two.
_OVERLAP = 0.15

_SENTENCE_END = re.compile(r"""[.!?…]["'”’)\]]{0,3}\s|[。！？]|\n""")
_WORD_END = re.compile(r"\s")


def assumed_tokens(text: str) -> int:
    """A cautious count for an unknown tokenizer: one token for three ASCII characters or for one CJK character."""
    return (len(text.encode("utf-8", "surrogatepass")) + 2) // 3


def split_windows(text: str, limit: int, count: Callable[[str], int] = assumed_tokens) -> list[str]:
    """At least one window, each of at most `limit` tokens by `count`, together covering all but blank stretches.

    `count` only ever sees a slice of bounded length, which keeps the time linear in the text.
    """
    windows: list[str] = []
    start = 0
    while True:
        end = _window_end(text, start, limit, count)
        if not (window := text[start:end]).isspace():
            windows.append(window)
        if end == len(text):
            return windows or [""]
        start = _next_start(text, start, end)


def _window_end(text: str, start: int, limit: int, count: Callable[[str], int]) -> int:
    end = start + limit * _FIRST_TRY_CHARACTERS
    end = len(text) if end >= len(text) else _last_break(text, start, end)
    while end - start > 1 and (tokens := count(text[start:end])) > limit:
        end = _last_break(text, start, start + max(1, (end - start) * limit // tokens))
    return end


def _last_break(text: str, start: int, end: int) -> int:
    earliest = end - int((end - start) * _SLACK)
    for pattern in (_SENTENCE_END, _WORD_END):
        if breaks := [match.end() for match in pattern.finditer(text, earliest, end)]:
            return breaks[-1]
    return end


def _next_start(text: str, start: int, end: int) -> int:
    earliest = end - int((end - start) * _OVERLAP)
    for pattern in (_SENTENCE_END, _WORD_END):
        match = pattern.search(text, earliest, end)
        if match and text[match.end() : end].strip():
            return match.end()
    return earliest


# For an embedder that does not split texts itself. The most common small models read 256 tokens.
_ASSUMED_WINDOW = 250


class Embedder(Protocol):
    """Turns texts into vectors. One that knows its own window may also offer `split(text) -> list[str]`."""

    @property
    def name(self) -> str:
        """Identifies the vector space: two embedders with one name must give comparable vectors."""

    @property
    def dimensions(self) -> int:
        """The width of a vector. Reading it may load the model."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        """One row for each text. `query` is true for questions and false for what is stored."""


def check_embedder(candidate: object) -> None:
    """Refuse an object that is not an embedder, without loading its model."""
    name = getattr(candidate, "name", None)
    needs = {
        "a non-blank 'name'": isinstance(name, str) and bool(name.strip()),
        "a positive whole number of 'dimensions'": _declares_dimensions(candidate),
        "an 'embed(texts, *, query=False)' method": callable(getattr(candidate, "embed", None)),
    }
    if missing := [need for need, met in needs.items() if not met]:
        raise InvalidInput(f"This {type(candidate).__name__} is not an embedder: it needs {' and '.join(missing)}.")
    if isinstance(candidate, type):
        raise InvalidInput(f"{candidate.__name__} is a class: pass an instance of it as the embedder.")


def spec_of(embedder: Embedder) -> str | None:
    """The text that `load_embedder` turns back into this embedder, or None when no text would."""
    # A user's subclass inherits `spec`, but loading that would give the base class and so other behaviour.
    if not type(embedder).__module__.startswith("reverie."):
        return None
    spec: str | None = getattr(embedder, "spec", None)
    return spec


def windows_of(embedder: Embedder, text: str) -> list[str]:
    """The parts of `text` that the embedder can read whole."""
    split = getattr(embedder, "split", None)
    if split is None:
        return split_windows(text, _ASSUMED_WINDOW)
    windows = split(text)
    if isinstance(windows, str) or not windows or not all(isinstance(window, str) for window in windows):
        raise ModelError(f"The embedder {embedder.name!r} must split a text into a list of one or more strings.")
    return list(windows)


def embed_documents(embedder: Embedder, texts: Sequence[str]) -> list[NDArray[np.float32]]:
    """For each text, a matrix with one unit-length row for each of its windows."""
    if not texts:
        return []
    with _as_model_error(embedder):
        groups = [windows_of(embedder, text) for text in texts]
        vectors = _unit(embed_checked(embedder, [window for group in groups for window in group], query=False))
    return np.split(vectors, np.cumsum([len(group) for group in groups[:-1]], dtype=np.intp))


def embed_query(embedder: Embedder, *wordings: str) -> NDArray[np.float32]:
    """One unit-length vector for a question, averaged over its wordings, and over their windows if they are long."""
    with _as_model_error(embedder):
        windows = [window for text in wordings for window in windows_of(embedder, text)]
        vectors = _unit(embed_checked(embedder, windows, query=True))
    return _unit(vectors.mean(axis=0)) if len(vectors) > 1 else vectors.ravel()


def embed_queries(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    """One unit-length row for each of several questions that are short enough to need no windows."""
    with _as_model_error(embedder):
        return _unit(embed_checked(embedder, texts, query=True))


def embed_checked(embedder: Embedder, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
    """The embedder's own vectors, once they are known to be one finite row of the declared width for each text."""
    vectors = np.asarray(embedder.embed(texts, query=query), dtype=np.float32)
    expected = (len(texts), embedder.dimensions)
    if vectors.shape != expected or not vectors.size:
        raise ModelError(f"The embedder {embedder.name!r} returned shape {vectors.shape} instead of {expected}.")
    if not np.isfinite(vectors).all():
        raise ModelError(f"The embedder {embedder.name!r} returned NaN or infinite values.")
    return vectors


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    # Summed in float64, where the squares of very large or very small components survive.
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64))[..., None]
    unit: NDArray[np.float32] = (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)
    return unit


def _declares_dimensions(candidate: object) -> bool:
    if hasattr(inspect.getattr_static(candidate, "dimensions", None), "__get__"):
        return True  # A property, which may load the model if it is read.
    dimensions = getattr(candidate, "dimensions", None)
    return isinstance(dimensions, int | np.integer) and not isinstance(dimensions, bool) and bool(dimensions > 0)


@contextmanager
def _as_model_error(embedder: Embedder) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"The embedder {embedder.name!r} failed: {type(error).__name__}: {error}") from error
