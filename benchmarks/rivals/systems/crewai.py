"""CrewAI's memory on LanceDB, with its default weights."""

from datetime import datetime
from pathlib import Path

from crewai import LLM as Model
from crewai import Memory
from crewai.events.event_listener import event_listener
from crewai.memory.storage.lancedb_storage import LanceDBStorage
from crewai.memory.types import MemoryRecord

from benchmarks.rivals import client
from benchmarks.rivals.systems import LLM, TOP


class System:
    # Otherwise each recall also writes its results' access times, which takes longer than the search.
    read_only = True

    def __init__(self, folder: Path) -> None:
        event_listener.formatter.verbose = False  # It would draw two panels for each call.
        self._storage = LanceDBStorage(folder)
        options = {"storage": self._storage, "embedder": client.vectors, "llm": Model(LLM, base_url=client.URL)}
        self._writer = Memory(**options)
        self._reader = Memory(**options, read_only=self.read_only)
        self.searches = {"shallow": self._search}

    def load(self, notes: list[dict]) -> None:
        """Straight into its storage: `remember_many` takes no dates, and compares every pair of a batch in Python."""
        vectors = client.vectors([note["text"] for note in notes])
        times = [datetime.fromisoformat(note["at"]).replace(tzinfo=None) for note in notes]
        self._storage.save(
            [
                MemoryRecord(content=note["text"], embedding=vector, created_at=at)
                for note, vector, at in zip(notes, vectors, times, strict=True)
            ]
        )

    def write(self, text: str) -> None:
        self._writer.remember(text)

    def _search(self, question: dict) -> list[str]:
        return [match.record.content for match in self._reader.recall(question["text"], limit=TOP, depth="shallow")]

    def close(self) -> None:
        self._writer.close()
        self._reader.close()
