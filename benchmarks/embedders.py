"""Compare embedding models by evidence recall, alone and fused with BM25, and by speed.

    python benchmarks/embedders.py locomo.jsonl.gz musique.jsonl.gz --model default --model intfloat/e5-small-v2

A set is gzipped JSON Lines, one store a line, with `items` and `questions`. Recall is at 10 for messages and at 5 for
passages. The fusion is a plain sum of two z-scores, so that the table is about the models and not about the ranker.
"""

import argparse
import gzip
import json
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import Stemmer

from reverie._models.embedder.protocol import embed_documents, embed_query
from reverie.embedders import CachedEmbedder, Embedder, load_embedder

K1, B = 1.2, 0.75
# BM25's z-scores have a long tail, so an equal sum leans on words and hides some of what a better model finds.
VECTOR_WEIGHTS = (1, 3)
TIMED_TEXTS = 200
STEMMER = Stemmer.Stemmer("english")
# Any word but the commonest English ones.
WORD = re.compile(
    r"\b(?!(?:a|an|and|are|as|at|be|been|but|by|can|did|do|does|for|from|had|has|have|he|her|his|how|i|in|is|it|its|me"
    r"|my|of|on|or|s|she|so|that|the|their|they|this|to|was|we|were|what|when|where|which|who|why|will|with|would|you"
    r"|your)\b)\w+"
)


def read_stores(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def text_of(item: dict) -> str:
    label = item.get("title") or item.get("speaker")
    return f"{label}: {item['text']}" if label else item["text"]


def terms(text: str) -> list[str]:
    return STEMMER.stemWords(WORD.findall(text.lower()))


class BM25:
    def __init__(self, texts: list[str]) -> None:
        counts = [Counter(terms(text)) for text in texts]
        lengths = np.array([count.total() for count in counts])
        self.damping = K1 * (1 - B + B * lengths / lengths.mean())
        self.postings = defaultdict(list)
        for row, count in enumerate(counts):
            for term, times in count.items():
                self.postings[term].append((row, times))

    def scores(self, question: str) -> np.ndarray:
        scores = np.zeros(len(self.damping))
        for term in set(terms(question)) & self.postings.keys():
            rows, times = np.array(self.postings[term]).T
            rarity = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += rarity * times * (K1 + 1) / (times + self.damping[rows])
        return scores


def z_scores(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean()) / (scores.std() or 1)


def recalls(embedder: Embedder, store: dict) -> Iterator[list[float]]:
    """Yield, for each question that has evidence, its recall by BM25, by vectors and by each fusion of the two."""
    items = store["items"]
    k = 5 if items[0]["kind"] == "passage" else 10
    texts = [text_of(item) for item in items]
    keywords = BM25(texts)
    windows = embed_documents(embedder, texts)
    vectors, starts = np.vstack(windows), np.cumsum([0, *map(len, windows[:-1])])
    for question in store["questions"]:
        if evidence := set(question["evidence"]):
            by_word = keywords.scores(question["text"])
            by_meaning = np.maximum.reduceat(vectors @ embed_query(embedder, question["text"]), starts)
            fused = [z_scores(by_word) + weight * z_scores(by_meaning) for weight in VECTOR_WEIGHTS]
            yield [
                len(evidence & {items[row]["id"] for row in np.argsort(-scores, kind="stable")[:k]}) / len(evidence)
                for scores in (by_word, by_meaning, *fused)
            ]


def texts_per_core_second(embedder: Embedder, stores: list[dict]) -> float:
    texts = [text_of(item) for item in stores[0]["items"][:TIMED_TEXTS]]
    embed_query(embedder, "Load the model before the clock starts.")
    started = time.process_time()
    embed_documents(embedder, texts)
    return len(texts) / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--model", action="append", help="an embedder to measure; repeat it to compare")
    parser.add_argument("--cache", type=Path, help="a file that keeps vectors between runs; timing bypasses it")
    parser.add_argument("--stores", type=int, help="use only the first so many stores of each set")
    parser.add_argument("--no-timing", action="store_true", help="report recall only")
    arguments = parser.parse_args()

    print("| Set | Model | BM25 | Vectors | Fused 1:1 | Fused 1:3 | Texts per core-second |")
    print("|---" * 7 + "|")
    for path in arguments.sets:
        stores = read_stores(path)[: arguments.stores]
        for spec in arguments.model or ["default"]:
            model = load_embedder(spec)
            embedder = CachedEmbedder(model, arguments.cache) if arguments.cache else model
            means = np.mean([row for store in stores for row in recalls(embedder, store)], axis=0)
            speed = "" if arguments.no_timing else f"{texts_per_core_second(model, stores):.0f}"
            cells = [path.name.partition(".")[0], model.name, *(f"{mean:.3f}" for mean in means), speed]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
