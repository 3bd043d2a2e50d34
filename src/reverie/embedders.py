"""The embedders and the reranker that ship with Reverie, and the protocols for writing others."""

from reverie._models.embedder.cache import CachedEmbedder
from reverie._models.embedder.endpoint import EndpointEmbedder
from reverie._models.embedder.protocol import Embedder
from reverie._models.embedder.providers import DEFAULT_EMBEDDER, HashEmbedder, LocalEmbedder, load_embedder
from reverie._models.reranker import LocalReranker, Reranker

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
