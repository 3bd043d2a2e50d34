"""Which reranker a handle uses, if any."""

import os
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.loading import DEFAULT_EMBEDDER
from reverie._models.embedder.protocol import Embedder
from reverie._models.reranker import LocalReranker, Reranker, check_reranker, rerank
from reverie._types.warnings import warn
from reverie.errors import ModelError


class Reranking:
    """With no choice, the default reranker goes with the default embedder: both are local and read English."""

    def __init__(self, choice: object) -> None:
        if choice is None:
            named = os.environ.get("REVERIE_RERANKER") or None
            choice = False if named == "off" else named
        self._by_default = choice is None
        self._warned = False
        self._reranker: Reranker | None
        if choice is False:
            self._reranker = None
        elif choice in (None, True, "default"):
            self._reranker = LocalReranker()
        elif isinstance(choice, str | os.PathLike):
            self._reranker = LocalReranker(choice)
        else:
            check_reranker(choice)
            self._reranker = cast(Reranker, choice)

    def score(self, embedder: Embedder, question: str, texts: Sequence[str]) -> NDArray[np.float32] | None:
        """None if there is no reranker, or if it fails, which is warned of once."""
        if self._reranker is None or (self._by_default and embedder.name != DEFAULT_EMBEDDER):
            return None
        try:
            return rerank(self._reranker, question, texts)
        except ModelError as error:
            if not self._warned:
                self._warned = True
                warn(f"{error} Recall goes on without the reranker.")
            return None
