"""The `Embedder` interface, and calling an embedder safely: texts are split to fit it, and its output is checked."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reverie.errors import InvalidInput, ModelError

# The window of an embedder that has no `split` method. The most common small models read 256 tokens.
_ASSUMED_WINDOW = 250
# English averages four or five characters a token, so a first try of eight nearly always overshoots and is cut back.
_FIRST_TRY_CHARACTERS = 8
# A window gives up at most this share of its length to end on a sentence or a word.
_SLACK = 0.35
# The next window repeats at most this share, so that a phrase on a boundary is whole in one of the two.
_OVERLAP = 0.15

_SENTENCE_END = re.compile(r"""[.!?…]["'”’)\]]{0,3}\s|[。！？]|\n""")
_WORD_END = re.compile(r"\s")


class Embedder(Protocol):
    """The interface of an embedder. An optional `split(text) -> list[str]` cuts a text into windows that fit it."""

    @property
    def name(self) -> str:
        """Return the name of the vector space. Two embedders with one name must give comparable vectors."""

    @property
    def dimensions(self) -> int:
        """Return the width of a vector. This may load the model."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        """Return a matrix with a row for each text. `query` is true for questions and false for stored texts."""


def check_embedder(candidate: object) -> None:
    """Raise `InvalidInput` unless `candidate` is an embedder. Its model is not loaded."""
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
    """Return the string from which `load_embedder` would recreate `embedder`, or None if there is none."""
    # A user's subclass inherits `spec`, but loading that would give the base class and so other behaviour.
    if not type(embedder).__module__.startswith("reverie."):
        return None
    spec: str | None = getattr(embedder, "spec", None)
    return spec


def windows_of(embedder: Embedder, text: str) -> list[str]:
    """Split `text` into windows that are each short enough for `embedder`."""
    split = getattr(embedder, "split", None)
    if split is None:
        return split_windows(text, _ASSUMED_WINDOW)
    windows = split(text)
    if isinstance(windows, str) or not windows or not all(isinstance(window, str) for window in windows):
        raise ModelError(f"The embedder {embedder.name!r} must split a text into a list of one or more strings.")
    return list(windows)


def embed_documents(embedder: Embedder, texts: Sequence[str]) -> list[NDArray[np.float32]]:
    """Return, for each text, a matrix with one unit-length row for each of its windows."""
    if not texts:
        return []
    with as_model_error("embedder", embedder.name):
        groups = [windows_of(embedder, text) for text in texts]
        vectors = _normalise(embed_checked(embedder, [window for group in groups for window in group], query=False))
    return np.split(vectors, np.cumsum([len(group) for group in groups[:-1]], dtype=np.intp))


def embed_query(embedder: Embedder, *wordings: str) -> NDArray[np.float32]:
    """Return one unit-length vector for a question, averaged over all its `wordings`."""
    with as_model_error("embedder", embedder.name):
        windows = [window for text in wordings for window in windows_of(embedder, text)]
        vectors = _normalise(embed_checked(embedder, windows, query=True))
    return _normalise(vectors.mean(axis=0)) if len(vectors) > 1 else vectors.ravel()


def embed_queries(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return a unit-length row for each question in `texts`. The questions must be short, since none is split."""
    with as_model_error("embedder", embedder.name):
        return _normalise(embed_checked(embedder, texts, query=True))


def embed_checked(embedder: Embedder, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
    """Return the embedder's raw vectors. Raise `ModelError` unless each text has a finite row of the declared width."""
    vectors = np.asarray(embedder.embed(texts, query=query), dtype=np.float32)
    return check_output(f"The embedder {embedder.name!r}", vectors, (len(texts), embedder.dimensions))


def check_output(model: str, output: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return `output` if it has this `shape` and is finite. Otherwise raise a `ModelError` that names `model`."""
    if output.shape != shape or not output.size:
        raise ModelError(f"{model} returned shape {output.shape} instead of {shape}.")
    if not np.isfinite(output).all():
        raise ModelError(f"{model} returned NaN or infinite values.")
    return output


def _normalise(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    # Summed in float64, where the squares of very large or very small components survive.
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64))[..., None]
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


def _declares_dimensions(candidate: object) -> bool:
    if hasattr(inspect.getattr_static(candidate, "dimensions", None), "__get__"):
        return True  # A property, which may load the model if it is read.
    dimensions = getattr(candidate, "dimensions", None)
    return isinstance(dimensions, int | np.integer) and not isinstance(dimensions, bool) and bool(dimensions > 0)


@contextmanager
def as_model_error(kind: str, name: str) -> Iterator[None]:
    """Turn any exception in the block into a `ModelError` that names the model."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(f"The {kind} {name!r} failed: {type(error).__name__}: {error}") from error


def assumed_tokens(text: str) -> int:
    """Estimate the tokens in `text` without a tokenizer, erring high: one token for every three UTF-8 bytes."""
    return (len(text.encode("utf-8", "surrogatepass")) + 2) // 3


def split_windows(text: str, limit: int, count: Callable[[str], int] = assumed_tokens) -> list[str]:
    """Split `text` into one or more overlapping windows of at most `limit` tokens, leaving out blank ones.

    `count` counts tokens. It is only given slices of bounded length, which keeps the time linear in the text.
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
    """Return the last end of a sentence, or else of a word, shortly before `end`. If there is none, return `end`."""
    earliest = end - int((end - start) * _SLACK)
    for pattern in (_SENTENCE_END, _WORD_END):
        if breaks := [match.end() for match in pattern.finditer(text, earliest, end)]:
            return breaks[-1]
    return end


def _next_start(text: str, start: int, end: int) -> int:
    """Return where the next window starts: at a sentence or a word shortly before `end`, so that the two overlap."""
    earliest = end - int((end - start) * _OVERLAP)
    for pattern in (_SENTENCE_END, _WORD_END):
        match = pattern.search(text, earliest, end)
        if match and text[match.end() : end].strip():
            return match.end()
    return earliest
