"""Reverie with its defaults, on SQLite."""

from pathlib import Path

import numpy as np

from benchmarks.rivals import client
from benchmarks.rivals.systems import DIMENSIONS, TOP
from reverie import Memory
from reverie.embedders import DEFAULT_EMBEDDER


class Served:
    """The default model's vectors, fetched as the rivals fetch them: one for each whole text."""

    name, dimensions = DEFAULT_EMBEDDER, DIMENSIONS

    def split(self, text: str) -> list[str]:
        return [text]

    def embed(self, texts: list[str], *, query: bool = False) -> np.ndarray:
        return np.frombuffer(client.packed_vectors(texts, query=query), dtype=np.float32).reshape(-1, DIMENSIONS)


class System:
    llm: str | None = None

    def __init__(self, folder: Path) -> None:
        self._memory = Memory(folder / "reverie.db", embedder=Served(), llm=self.llm)
        self.searches = {"fast": self._search}

    def load(self, notes: list[dict]) -> None:
        self._memory.remember_many([note["fields"] for note in notes])

    def write(self, text: str) -> None:
        self._memory.remember(text)

    def _search(self, question: dict) -> list[str]:
        found = self._memory.recall(question["text"], now=question["at"], limit=TOP, depth="fast")
        return [f"{match.speaker}: {match.text}" if match.speaker else match.text for match in found]

    def close(self) -> None:
        self._memory.flush()
        self._memory.close()
