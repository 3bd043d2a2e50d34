"""Measure what reading chats adds to a write, what a profile costs beside a recall, and a context's overhead.

python benchmarks/claims.py locomo.jsonl.gz memora.jsonl.gz
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

from huggingface_hub import hf_hub_download
from speed import median_times, ratio, timed
from tokenizers import Tokenizer

from reverie import Memory
from reverie._claims import upkeep
from reverie._models.extractor import Extractor
from reverie._types.claims import Span
from reverie.embedders import CachedEmbedder, load_embedder
from reverie.evals.sets import read_set

sys.path.append(str(Path(__file__).parents[1] / "training"))
from chats import Message, read_lives

WRITES, CALLS, QUESTIONS = 300, 100, 50
#: GPT-2's vocabulary, which this model's is.
TOKENIZER = "cross-encoder/nli-MiniLM2-L6-H768"
#: Everything in a context but the stored words and their dates.
OVERHEAD = re.compile(r"^</?memory>$|^[^>\n]*>|^[^>\n]*:$|\(see [a-z]+\)|\[[0-9a-f]{6,}\]", re.MULTILINE)


def writes(folder: Path, texts: Sequence[str]) -> None:
    """Store turns one at a time, with the models off and then with the thread reading them."""
    times = {}
    for judge in "off", "on":
        with patch.dict(os.environ, REVERIE_JUDGE=judge), Memory(folder / f"{judge}.db") as memory:
            memory.remember(texts[-1], kind="message")
            memory.flush()
            times[judge] = [timed(memory.remember, text, kind="message", speaker="user") for text in texts[:WRITES]]
    print(*ratio("Storing a turn, against the models off: median", median(times["on"]), median(times["off"])), sep=": ")
    print(*ratio("The same: mean", sum(times["on"]) / WRITES, sum(times["off"]) / WRITES), sep=": ")
    with Memory(folder / "read.db", background=False) as memory:
        memory.remember_many(texts[:WRITES], kind="message", speaker="user")
        start = time.perf_counter()
        memory.flush()
        print(f"Reading and linking a turn: {(time.perf_counter() - start) / WRITES * 1000:.0f} ms")


def profiles(folder: Path, messages: Sequence[Message], size: int) -> None:
    """Time a profile of one person's `size` turns. Their claims are the training labels, and none is linked."""
    labels = {text: [Span(*mark[:4]) for mark in marks if mark.topic != "correction"] for text, marks in messages}
    notes = [{"text": text, "thread": f"t{n // 20}"} for n, (text, _) in enumerate(islice(cycle(messages), size))]
    url, embedder = folder / f"{size}.db", CachedEmbedder(load_embedder("default"), folder / "vectors.db")
    with (
        patch.object(Extractor, "claims", lambda _, texts: [labels.get(text, []) for text in texts]),
        patch.multiple(upkeep, link_page=lambda *_: set(), _PAGE=2_000),
        Memory(url, embedder=embedder, background=False) as memory,
    ):
        for start in range(0, size, 5_000):
            memory.remember_many(notes[start : start + 5_000], kind="message", speaker="user")
        memory.flush()
    with patch.object(upkeep, "behind", lambda *_: []), Memory(url) as memory:
        calls = {"profile": lambda _: memory.profile(), "recall": lambda text: memory.recall(text, depth="fast")}
        times = median_times(calls, [f"What about {text[:40]}?" for text, _ in messages[:CALLS]])
    print(*ratio(f"A profile against a fast recall, {size:,} turns", times["profile"], times["recall"]), sep=": ")


def overhead(folder: Path, path: Path) -> None:
    """Print the share of a context's tokens that is citations, labels and frame, on the first store of a set."""
    store = next(read_set(path))
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    with Memory(folder / f"{path.name}.db", background=False) as memory:
        memory.remember_many([item.note for item in store.items])
        memory.flush()
        texts = [memory.context(question.text, now=question.at) for question in store.questions[:QUESTIONS]]
    for unit, count in ("tokens", lambda text: len(tokenizer.encode(text, truncation=None).ids)), ("characters", len):
        whole, rest = sum(map(count, texts)), sum(count(OVERHEAD.sub("", text)) for text in texts)
        print(f"Overhead of a context on {path.name}: {1 - rest / whole:.1%} of {whole // len(texts):,} {unit}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="*")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 100_000])
    arguments = parser.parse_args()
    messages = [message for life in read_lives() for message in life.messages]
    with tempfile.TemporaryDirectory() as folder:
        writes(Path(folder), [message.text for message in messages])
        for size in arguments.sizes:
            profiles(Path(folder), messages, size)
        for path in arguments.sets:
            overhead(Path(folder), path)


if __name__ == "__main__":
    main()
