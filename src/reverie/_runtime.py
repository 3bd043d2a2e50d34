"""What operations work with: the store, and the embedder that goes with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from reverie._asking import Asker
from reverie._models.embedder.closeness import cosine_range
from reverie._models.embedder.endpoint import ENDPOINT_PREFIX
from reverie._models.embedder.loading import load_embedder
from reverie._models.embedder.protocol import Embedder, check_embedder, embed_documents, spec_of
from reverie._models.entailment import Entailment
from reverie._models.reranking import Reranking
from reverie._protocol.keeping import WriteCheck
from reverie._store import settings
from reverie._store.backend import Transaction, Vector
from reverie._store.database import Store
from reverie._types.warnings import warn
from reverie.errors import EmbedderMismatch, InvalidInput, MissingExtra, ModelError


def as_embedder(choice: object) -> Embedder:
    if isinstance(choice, str | os.PathLike):
        return load_embedder(choice)
    check_embedder(choice)
    return choice  # type: ignore[return-value]


def identity(embedder: Embedder) -> dict[str, object]:
    """How a store remembers where its vectors came from."""
    spec = spec_of(embedder)
    known: dict[str, object] = {"name": embedder.name, "dimensions": int(embedder.dimensions), "spec": spec}
    if spec and spec.startswith(ENDPOINT_PREFIX) and os.environ.get("OPENAI_BASE_URL"):
        known["needs_base_url"] = True
    return known


class Embedding:
    """Keeps a handle to its store's embedder, and lets it carry on with keywords while that one is failing."""

    def __init__(self, choice: object) -> None:
        if choice is None:
            choice = os.environ.get("REVERIE_EMBEDDER") or None
        self.chosen = None if choice is None else as_embedder(choice)
        self._loaded: dict[str, Embedder] = {}
        self._warned = False

    def embedder(self, tx: Transaction) -> Embedder:
        """The handle's choice, else the store's own, else the default."""
        recorded = settings.get(tx, "embedder")
        if not self.chosen and recorded and recorded.get("needs_base_url") and not os.environ.get("OPENAI_BASE_URL"):
            raise ModelError(
                f"this store's embedder, {recorded['spec']!r}, was reached through OPENAI_BASE_URL, which is not set; "
                "set it, or name the embedder with embedder= to send texts to OpenAI"
            )
        embedder = self.chosen or self._load((recorded and recorded["spec"]) or "default")
        if recorded and recorded["name"] != embedder.name:
            raise _mismatch(repr(recorded["name"]), repr(embedder.name), embedder)
        return embedder

    def _load(self, spec: str) -> Embedder:
        if spec not in self._loaded:
            try:
                self._loaded[spec] = load_embedder(spec)
            except (ModelError, InvalidInput, MissingExtra) as error:
                advice = "name it again with embedder=, or change it with `reverie reembed MODEL`"
                raise ModelError(f"cannot load this store's embedder, {spec!r} ({error}); {advice}") from error
        return self._loaded[spec]

    def confirm(self, tx: Transaction, embedder: Embedder, *, claim: bool = False) -> None:
        """Check, where vectors meet the store, that they belong there. A store's first vectors `claim` it."""
        recorded = settings.get(tx, "embedder")
        if recorded is None and claim:
            settings.put(tx, "embedder", identity(embedder), replace=False)
            recorded = settings.get(tx, "embedder")
        if recorded and (recorded["name"], recorded["dimensions"]) != (embedder.name, embedder.dimensions):
            theirs = f"{recorded['name']!r} ({recorded['dimensions']} dimensions)"
            raise _mismatch(theirs, f"{embedder.name!r} ({embedder.dimensions} dimensions)", embedder)

    def documents(self, embedder: Embedder, texts: Sequence[str]) -> Sequence[Vector] | None:
        try:
            return embed_documents(embedder, texts)
        except ModelError as error:
            self.warn(error)
            return None

    def cosines(self, embedder: Embedder) -> tuple[float, float] | None:
        try:
            return cosine_range(embedder)
        except ModelError as error:
            self.warn(error)
            return None

    def warn(self, error: ModelError) -> None:
        if not self._warned:
            self._warned = True
            message = f"{error} Writes are kept and recall uses keywords alone; vectors are filled in once it works."
            warn(message)


def _mismatch(theirs: str, ours: str, embedder: Embedder) -> EmbedderMismatch:
    return EmbedderMismatch(
        f"this store's vectors come from the embedder {theirs}, not {ours}; open it with that one, "
        f"or change it with `reverie reembed {spec_of(embedder) or 'MODEL'}` or memory.reembed(embedder)"
    )


@dataclass(frozen=True)
class Runtime:
    store: Store
    embedding: Embedding
    reranking: Reranking
    llm: Asker | None
    entailment: Entailment = field(default_factory=Entailment)
    #: Callers' own write checks, by a dataset's owner and name. They are code, so they are not in the store.
    checks: dict[tuple[str, str], WriteCheck] = field(default_factory=dict)

    def embedder(self) -> Embedder:
        """For a caller with no transaction open."""
        with self.store.read() as tx:
            return self.embedding.embedder(tx)
