"""The speed benchmark's stores, which are built once and then kept."""

import sys
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from corpus import Corpus, Note

from reverie import Memory
from reverie.embedders import Embedder, HashEmbedder

SMALL_RECORDS, NEIGHBOURS = 100, 1_000
_BATCH = 20_000


def opened(path: Path, embedder: Embedder | None = None) -> Memory:
    return Memory(path, embedder=embedder or HashEmbedder())


def built(path: Path, notes: Iterable[Note], embedder: Embedder | None = None) -> Path:
    """The store at `path`, written first if there is none. A build that was stopped carries on."""
    if path.exists():
        return path
    partial = path.with_suffix(".partial")
    start, processor, written = time.perf_counter(), time.process_time(), 0
    with opened(partial, embedder) as memory:
        waiting = islice(notes, sum(dataset.records for dataset in memory.datasets()), None)
        while batch := list(islice(waiting, _BATCH)):
            written += len(memory.remember_many(batch))
    seconds = f"{time.perf_counter() - start:.0f} s ({time.process_time() - processor:.0f} s of CPU)"
    print(f"{path.name}: wrote {written:,} records in {seconds}, {partial.stat().st_size // 10**6} MB", file=sys.stderr)
    return partial.rename(path)


def of_size(work: Path, corpus: Corpus, size: int) -> Path:
    return built(work / f"{size}.db", corpus.notes(0, size))


def crowded(work: Path, corpus: Corpus) -> Path:
    """A store of many small datasets, written in turns. Its default one is the same as in `of_size(SMALL_RECORDS)`."""

    def notes() -> Iterable[Note]:
        others = corpus.notes(SMALL_RECORDS, SMALL_RECORDS * NEIGHBOURS)
        for own in corpus.notes(0, SMALL_RECORDS):
            yield own
            for number, note in enumerate(islice(others, NEIGHBOURS - 1)):
                yield {**note, "dataset": f"tenant-{number}"}

    return built(work / "crowded.db", notes())
