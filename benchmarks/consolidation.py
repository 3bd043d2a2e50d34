"""Measure what judging adds to a write, how long a large batch holds the lock, and a second `improve`.

python benchmarks/consolidation.py longmemeval.jsonl.gz
"""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest.mock import patch

from corpus import Corpus
from speed import ratio, timed

from reverie import Memory
from reverie._models.judge import Judge

STORED, WRITES = 2_000, 300


def single_writes(memory: Memory, texts: list[str]) -> None:
    """Write each text as a fact and as a message, in turns, and group the times by whether the judge ran."""
    memory.remember_many(texts[:STORED], dataset="fact")
    memory.remember_many(texts[:STORED], dataset="message", kind="message")
    times = defaultdict(list)
    with patch.object(Judge, "probabilities", autospec=True, side_effect=Judge.probabilities) as judged:
        for text in texts[STORED : STORED + WRITES]:
            judged.reset_mock()
            fact = timed(memory.remember, text, dataset="fact")
            has_neighbours = any(call.args[1] for call in judged.call_args_list)
            times[has_neighbours].append((fact, timed(memory.remember, text, kind="message", dataset="message")))
    for has_neighbours, own in sorted(times.items()):
        name = f"A fact with {'' if has_neighbours else 'no '}close neighbours against a message, {len(own)} writes"
        print(*ratio(name, *map(median, zip(*own, strict=True))), sep=": ")


def large_batch(memory: Memory, size: int) -> None:
    """Write `size` facts in one batch, a quarter of them updates, while another thread writes to the same dataset."""
    chance, items = random.Random(0), size * 3 // 4
    facts = [f"Item {number % items} costs {chance.randint(5, 900)} euros." for number in range(size)]
    waits = []
    with ThreadPoolExecutor(1) as pool:
        batch = pool.submit(timed, memory.remember_many, facts)
        while not batch.done():
            waits.append(timed(memory.remember, "Still here.", kind="message"))
            time.sleep(0.5)
    print(f"A batch of {size:,} facts: {batch.result():.0f} s, and another writer waited at most {max(waits):.1f} s")
    print(f"improve(): {timed(memory.improve):.2f} s, and then {timed(memory.improve):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--batch", type=int, default=20_000, help="the number of facts in the large batch, or 0")
    arguments = parser.parse_args()
    sentences = [note["text"] for note in Corpus.read(arguments.set).notes(0, 100_000)]
    texts = random.Random(0).sample([text for text in sentences if len(text) < 150], STORED + WRITES)
    with tempfile.TemporaryDirectory() as folder, Memory(Path(folder, "store.db")) as memory:
        single_writes(memory, texts)
        if arguments.batch:
            large_batch(memory, arguments.batch)


if __name__ == "__main__":
    main()
