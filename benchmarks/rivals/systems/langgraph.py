"""LangGraph's SQLite store, with its vector index."""

import sqlite3
from pathlib import Path
from uuid import uuid4

from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

from benchmarks.rivals import client
from benchmarks.rivals.systems import DIMENSIONS, TOP

NAMESPACE = ("memories",)
BATCH = 500


class System:
    def __init__(self, folder: Path) -> None:
        self._connection = sqlite3.connect(folder / "store.db", check_same_thread=False, isolation_level=None)
        index = {"dims": DIMENSIONS, "embed": client.vectors, "text_fields": ["text"]}
        self._store = SqliteStore(self._connection, index=index)
        self._store.setup()
        self.searches = {"vectors": self._search}

    def load(self, notes: list[dict]) -> None:
        puts = [PutOp(NAMESPACE, uuid4().hex, {"text": note["text"], "at": note["at"]}) for note in notes]
        for start in range(0, len(puts), BATCH):
            self._store.batch(puts[start : start + BATCH])

    def write(self, text: str) -> None:
        self._store.put(NAMESPACE, uuid4().hex, {"text": text})

    def _search(self, question: dict) -> list[str]:
        return [item.value["text"] for item in self._store.search(NAMESPACE, query=question["text"], limit=TOP)]

    def close(self) -> None:
        self._connection.close()
