"""What a record is found by: its terms and its vectors."""

from collections.abc import Sequence
from itertools import repeat

from reverie.models.embedder import Embedder
from reverie.records import Record
from reverie.requests import Note
from reverie.runtime import Runtime
from reverie.store import keywords
from reverie.store.appending import Indexed
from reverie.text.traits import traits


def searchable(entry: Note | Record) -> str:
    """The text with its title or speaker, which often say what it is about."""
    return ": ".join(part for part in (entry.title, entry.speaker, entry.text) if part)


def index(runtime: Runtime, embedder: Embedder, notes: Sequence[Note | Record]) -> list[Indexed]:
    vectors = runtime.embedding.documents(embedder, [searchable(note) for note in notes]) or repeat(None)
    with runtime.store.read() as tx:
        now = tx.time
    terms = (traits(note.text, title=note.title, speaker=note.speaker, said=(note.at or now).date()) for note in notes)
    return [Indexed(keywords.pack(counts), own) for counts, own in zip(terms, vectors, strict=False)]
