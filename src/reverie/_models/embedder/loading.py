"""From the text that names an embedder to the embedder."""

import os

from reverie._models.embedder.endpoint import ENDPOINT_PREFIX, EndpointEmbedder
from reverie._models.embedder.hashing import HASH_SPEC, HashEmbedder
from reverie._models.embedder.protocol import Embedder
from reverie._models.embedder.providers import LocalEmbedder
from reverie.errors import InvalidInput

# Chosen by benchmarks/embedders.py. The figures are in docs/benchmarks.md.
DEFAULT_EMBEDDER = "intfloat/e5-small-v2"

_ALIASES = {
    "default": DEFAULT_EMBEDDER,
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


def load_embedder(spec: str | os.PathLike[str]) -> Embedder:
    """The embedder for "default", "multilingual", "hash", "openai:MODEL", a Hugging Face name or a folder.

    Nothing is downloaded or loaded until it is first asked for a vector.
    """
    if isinstance(spec, os.PathLike):
        return LocalEmbedder(spec)
    if not isinstance(spec, str):
        raise InvalidInput(f"An embedder is named by a text or a path, not by {type(spec).__name__}.")
    if spec == HASH_SPEC:
        return HashEmbedder()
    if spec.startswith(ENDPOINT_PREFIX):
        return EndpointEmbedder(spec.removeprefix(ENDPOINT_PREFIX))
    return LocalEmbedder(_ALIASES.get(spec, spec))
