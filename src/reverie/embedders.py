"""The embedders that ship with Reverie, and the protocol for writing another."""

from reverie.models.cached import CachedEmbedder
from reverie.models.embedder import Embedder
from reverie.models.endpoint import EndpointEmbedder
from reverie.models.hashing import HashEmbedder
from reverie.models.loading import DEFAULT_EMBEDDER, load_embedder
from reverie.models.local import LocalEmbedder

__all__ = [
    "DEFAULT_EMBEDDER",
    "CachedEmbedder",
    "Embedder",
    "EndpointEmbedder",
    "HashEmbedder",
    "LocalEmbedder",
    "load_embedder",
]
