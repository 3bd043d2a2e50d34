"""The embedders and the reranker that ship with Reverie, and the protocols for writing others."""

from reverie.models.cached import CachedEmbedder
from reverie.models.embedder import Embedder
from reverie.models.endpoint import EndpointEmbedder
from reverie.models.hashing import HashEmbedder
from reverie.models.loading import DEFAULT_EMBEDDER, load_embedder
from reverie.models.local import LocalEmbedder
from reverie.models.reranker import LocalReranker, Reranker

__all__ = [
    "DEFAULT_EMBEDDER",
    "CachedEmbedder",
    "Embedder",
    "EndpointEmbedder",
    "HashEmbedder",
    "LocalEmbedder",
    "LocalReranker",
    "Reranker",
    "load_embedder",
]
