"""A disk cache in front of an embedder, so that repeated evaluations pay for each text once."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.protocol import Embedder, check_embedder, embed_checked, spec_of, windows_of
from reverie.errors import ModelError

# Vectors are saved this many at a time, so that an interrupted run keeps most of its work.
_CHUNK = 512
_BUSY_SECONDS = 60.0
_STORED_TYPE = np.dtype("<f4")


class CachedEmbedder:
    """An embedder that caches the vectors of `inner` in the SQLite file at `path`, which processes can share.

    The file is outside any store, so `forget` does not reach it. It holds vectors and hashes, never text.
    """

    def __init__(self, inner: Embedder, path: str | os.PathLike[str]) -> None:
        check_embedder(inner)
        self._inner = inner
        self._path = Path(path).expanduser().absolute()

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def dimensions(self) -> int:
        return self._inner.dimensions

    @property
    def spec(self) -> str | None:
        return spec_of(self._inner)

    def split(self, text: str) -> list[str]:
        return windows_of(self._inner, text)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, self.dimensions), dtype=np.float32)
        keys = [self._key(text, query) for text in texts]
        found = self._read(keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in found}
        pending = list(missing)
        for start in range(0, len(pending), _CHUNK):
            chunk = pending[start : start + _CHUNK]
            vectors = embed_checked(self._inner, [missing[key] for key in chunk], query=query)
            fresh = {key: vector.astype(_STORED_TYPE).tobytes() for key, vector in zip(chunk, vectors, strict=True)}
            with self._connection() as connection:
                connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", fresh.items())
            found |= fresh
        return np.array([np.frombuffer(found[key], dtype=_STORED_TYPE) for key in keys], dtype=np.float32)

    def __repr__(self) -> str:
        return f"CachedEmbedder({self._inner!r}, {str(self._path)!r})"

    def _key(self, text: str, query: bool) -> bytes:
        content = f"{self.name}\0{'query' if query else 'document'}\0{text}"
        return hashlib.blake2b(content.encode("utf-8", "surrogatepass"), digest_size=16).digest()

    def _read(self, keys: list[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._connection() as connection:
            for start in range(0, len(keys), _CHUNK):
                chunk = keys[start : start + _CHUNK]
                marks = ",".join("?" * len(chunk))
                found.update(connection.execute(f"SELECT key, vector FROM vectors WHERE key IN ({marks})", chunk))
        return found

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        # Each use opens its own connection, so that none needs closing or is shared by threads or across a fork.
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
            with closing(connection), connection:
                connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
                yield connection
        except (OSError, sqlite3.Error) as error:
            raise ModelError(f"The embedding cache {self._path} cannot be used: {error}") from error
