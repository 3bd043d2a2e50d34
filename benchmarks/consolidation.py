"""What consolidation adds to a write: a fact with no close neighbour against the same text kept verbatim.

python benchmarks/consolidation.py longmemeval.jsonl.gz
"""

import argparse
import random
import time
from pathlib import Path
from statistics import median

from corpus import Corpus

from reverie import Memory

STORED, WRITES = 2_000, 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    sentences = [note["text"] for note in Corpus.read(parser.parse_args().set).notes(0, 100_000)]
    texts = random.Random(0).sample([text for text in sentences if len(text) < 150], STORED + WRITES)
    for embedder in ("default", "hash"):
        with Memory(":memory:", embedder=embedder) as memory:
            memory.remember_many(texts[:STORED], dataset="fact")
            memory.remember_many(texts[:STORED], dataset="message", kind="message")
            seconds = {"fact": [], "message": []}
            for text in texts[STORED:]:
                for kind, own in seconds.items():
                    start = time.perf_counter()
                    if memory.remember(text, kind=kind, dataset=kind).outcome == "added":
                        own.append(time.perf_counter() - start)
        fact, message = map(median, seconds.values())
        print(f"{embedder}: {fact / message:.2f}× ({fact * 1e3:.1f} / {message * 1e3:.1f} ms)")


if __name__ == "__main__":
    main()
