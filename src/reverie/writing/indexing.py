"""What a record is found by: its terms and its vectors."""

from collections.abc import Sequence
from itertools import repeat

from reverie.models.embedder import Embedder
from reverie.records import Record
from reverie.requests import Note
from reverie.runtime import Runtime
from reverie.store import keywords
from reverie.store.appending import Indexed
from reverie.text.terms import terms


def searchable(entry: Note | Record) -> str:
    """The text with its title or speaker, which often say what it is about."""
    return ": ".join(part for part in (entry.title, entry.speaker, entry.text) if part)


def index(runtime: Runtime, embedder: Embedder, notes: Sequence[Note]) -> list[Indexed]:
    texts = [searchable(note) for note in notes]
    vectors = runtime.embedding.documents(embedder, texts) or repeat(None)
    return [Indexed(keywords.pack(terms(text)), own) for text, own in zip(texts, vectors, strict=False)]
