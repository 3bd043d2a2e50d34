"""How much of the exact top ten the quantised search keeps, with a real model."""

from pathlib import Path

import numpy as np
from stores import built

from reverie._models.embedder.protocol import embed_documents, embed_query
from reverie._protocol.base import DEFAULT_DATASET
from reverie._protocol.write import Note
from reverie._store import schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Search, Selection
from reverie._store.sqlite.backend import SQLite
from reverie._write.prepare import text_to_embed
from reverie.embedders import CachedEmbedder, load_embedder
from reverie.evals.sets import read_set

TOP = 10
#: The set repeats some texts, and either of two that tie is right. This allows for float32's rounding alone.
_TIE = 1e-6


def kept(path: Path, work: Path, cache: Path) -> tuple[float, int]:
    """Put all the set's items in one dataset. Return the share of the exact top ten found, and the vector count."""
    embedder = CachedEmbedder(load_embedder("default"), cache)
    stores = list(read_set(path))
    notes = [{**item.note, "kind": "message"} for store in stores for item in store.items]
    windows = embed_documents(embedder, [text_to_embed(Note.of(**note)) for note in notes])
    exact, starts = np.concatenate(windows), np.cumsum([0, *map(len, windows[:-1])])

    # The index is asked directly, so that the ranker has no part in the figure.
    backend = SQLite(built(work / "real.db", notes, embedder).absolute(), read_only=True)
    shares = []
    with backend.transaction(write=False) as connection:
        tx = Transaction(backend, connection, lambda: 0)
        (row,) = tx.rows(schema.datasets.select().where(schema.datasets.c.name == DEFAULT_DATASET))
        search = Search(tx, DatasetRow(*row), Selection(None, "/"))
        assert search.dataset.last_seq == len(notes), "records are numbered in the order of the notes"
        for question in (question for store in stores for question in store.questions):
            query = embed_query(embedder, question.text)
            scores = np.maximum.reduceat(exact @ query, starts)
            found = np.array(backend.vectors.nearest(search, query, TOP)) - 1
            shares.append(np.sum(scores[found] >= np.sort(scores)[-TOP] - _TIE) / TOP)
    backend.close()
    return float(np.mean(shares)), len(exact)
