"""Rerankers, which score a question and a text by reading them together: the interface and the local model."""

import os
from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.protocol import Embedder, as_model_error, check_output
from reverie._models.embedder.providers import DEFAULT_EMBEDDER
from reverie._models.onnx.download import locate
from reverie._models.onnx.encoder import shared_encoder
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, ModelError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

# English averages four or five characters a token. Cutting at twelve spares tokenizing what the model would not read.
_MAX_CHARACTERS_PER_TOKEN = 12


class Reranker(Protocol):
    """The interface of a reranker, which scores how well texts answer a question."""

    @property
    def name(self) -> str:
        """Return the name that error messages use for the model."""

    def score(self, question: str, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a logit for each text: above zero if it probably answers the question, and higher is better."""


class LocalReranker:
    """A reranker that runs a cross-encoder `model`, from Hugging Face or a folder. It loads on first use."""

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_RERANKER) -> None:
        self._source = locate(model, "reranker")

    @property
    def name(self) -> str:
        return self._source.name

    def score(self, question: str, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return a logit for each text. If the question and a text do not fit the model, the longer is truncated."""
        if not texts:
            return np.empty(0, dtype=np.float32)
        encoder = shared_encoder(self._source, "reranker")
        longest = encoder.settings.max_tokens * _MAX_CHARACTERS_PER_TOKEN
        logits = encoder.run([(question[:longest], text[:longest]) for text in texts], np.ravel)
        if any(logit.size != 1 for logit in logits):
            raise ModelError(f"The model {self._source.spec!r} is not a reranker: it must give one number for a pair.")
        return np.concatenate(logits, dtype=np.float32)

    def __repr__(self) -> str:
        return f"LocalReranker({self._source.spec!r})"


def check_reranker(candidate: object) -> None:
    """Raise `InvalidInput` unless `candidate` is a reranker. Its model is not loaded."""
    if isinstance(candidate, type):
        raise InvalidInput(f"{candidate.__name__} is a class: pass an instance of it as the reranker.")
    name = getattr(candidate, "name", None)
    if not (isinstance(name, str) and name.strip() and callable(getattr(candidate, "score", None))):
        raise InvalidInput(
            f"This {type(candidate).__name__} is not a reranker: "
            "it needs a non-blank 'name' and a 'score(question, texts)' method."
        )


def rerank(reranker: Reranker, question: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return the reranker's scores for `texts`. Raise `ModelError` unless there is one finite number for each."""
    if not texts:
        return np.empty(0, dtype=np.float32)
    with as_model_error("reranker", reranker.name):
        scores = np.asarray(reranker.score(question, texts), dtype=np.float32)
    return check_output(f"The reranker {reranker.name!r}", scores, (len(texts),))


class Reranking:
    """A handle's reranker, from `Memory(reranker=...)` or REVERIE_RERANKER.

    If neither names one, the default reranker runs only with the default embedder: both are local and read English.
    """

    def __init__(self, choice: object) -> None:
        if choice is None:
            named = os.environ.get("REVERIE_RERANKER") or None
            choice = False if named == "off" else named
        self._by_default = choice is None
        self._warned = False
        self._reranker: Reranker | None = None
        if choice in (None, True, "default"):
            self._reranker = LocalReranker()
        elif isinstance(choice, str | os.PathLike):
            self._reranker = LocalReranker(choice)
        elif choice is not False:
            check_reranker(choice)
            self._reranker = cast(Reranker, choice)

    def score(self, embedder: Embedder, question: str, texts: Sequence[str]) -> NDArray[np.float32] | None:
        """Return a logit for each text, or None if there is no reranker or it fails. The first failure warns."""
        if self._reranker is None or (self._by_default and embedder.name != DEFAULT_EMBEDDER):
            return None
        try:
            return rerank(self._reranker, question, texts)
        except ModelError as error:
            if not self._warned:
                self._warned = True
                warn(f"{error} Recall goes on without the reranker.")
            return None
