"""cognee on its embedded stores, with the session cache and access control off, which makes recall faster."""

import asyncio
from functools import partial
from pathlib import Path

import cognee
from cognee import SearchType
from cognee.infrastructure.databases.vector.compact_vector_store import compact_vector_store
from cognee.modules.chunking.models import DocumentChunk
from cognee.modules.data.processing.document_types import TextDocument
from cognee.modules.pipelines import Task
from cognee.tasks.storage import add_data_points

from benchmarks.rivals.systems import TOP

_run = asyncio.new_event_loop().run_until_complete


class System:
    def __init__(self, folder: Path) -> None:
        cognee.config.system_root_directory(str(folder / "system"))
        cognee.config.data_root_directory(str(folder / "data"))
        kinds = (SearchType.CHUNKS, SearchType.CHUNKS_LEXICAL)
        self.searches = {kind.name: partial(self._search, kind) for kind in kinds}

    def load(self, notes: list[dict]) -> None:
        """A chunk for each note, by a pipeline of its storage step alone. `remember` would take hours."""
        document = TextDocument(name="notes", raw_data_location="", external_metadata=None, mime_type="text/plain")
        shared = {"cut_type": "sentence_end", "is_part_of": document, "contains": []}
        chunks = [
            DocumentChunk(text=text, chunk_size=len(text), chunk_index=n, **shared)
            for n, text in enumerate(note["text"] for note in notes)
        ]

        async def store(_: object) -> None:
            await add_data_points(chunks, index_edges=False)
            await compact_vector_store()  # As `remember` does when it ends.

        _run(cognee.run_custom_pipeline([Task(store)], data=["notes"]))

    def write(self, text: str) -> None:
        _run(cognee.remember(text))

    def _search(self, kind: SearchType, question: dict) -> list[str]:
        return [result.text for result in _run(cognee.recall(question["text"], kind, top_k=TOP))]

    def close(self) -> None:
        pass
