"""Reverie's embedding in bulk against the same model's published float32 ONNX file."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.embedders import read_stores, recalls, text_of
from reverie._models.embedder.protocol import embed_documents
from reverie.embedders import load_embedder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
EXPORT = "Xenova/all-MiniLM-L6-v2"
BATCH = 32


class Plain:
    """onnxruntime with its defaults, which use every core. Each batch is padded to its longest text."""

    def __init__(self) -> None:
        # By now Reverie has loaded its model, and so has turned off these libraries' telemetry.
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        self._session = InferenceSession(hf_hub_download(EXPORT, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(EXPORT, "tokenizer.json"))
        tokenizer.padding = tokenizer.truncation = None
        self._tokenizer = tokenizer.compile()

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.vstack([self._batch(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)])

    def embed_sorted(self, texts: Sequence[str]) -> np.ndarray:
        order = np.argsort([len(text) for text in texts])
        return self.embed([texts[n] for n in order])[np.argsort(order)]

    def _batch(self, texts: Sequence[str]) -> np.ndarray:
        rows = [self._tokenizer.encode(text).ids for text in texts]
        ids, mask, types = np.zeros((3, len(rows), max(map(len, rows))), dtype=np.int64)
        for n, row in enumerate(rows):
            ids[n, : len(row)], mask[n, : len(row)] = row, 1
        states = self._session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})[0]
        return np.einsum("btd,bt->bd", states, mask.astype(np.float32))


class Known:
    """Vectors that are already made, as an embedder."""

    name = MODEL

    def __init__(self, texts: list[str], vectors: np.ndarray) -> None:
        self._vectors, self.dimensions = dict(zip(texts, vectors, strict=True)), vectors.shape[1]

    def split(self, text: str) -> list[str]:
        return [text]

    def embed(self, texts: Sequence[str], *, query: bool = False) -> np.ndarray:
        return np.array([self._vectors[text] for text in texts])


def measure(path: Path) -> dict[str, dict[str, float]]:
    """For each way, texts a second by the wall clock, and recall by vectors alone. They take turns, store by store."""
    model = load_embedder(MODEL)
    model.embed(["Load the model before the clock starts."])
    plain = Plain()
    ways: dict[str, Callable[[list[str]], np.ndarray]] = {
        "reverie": lambda texts: np.array([windows[0] for windows in embed_documents(model, texts)]),
        "plain": plain.embed,
        "sorted": plain.embed_sorted,
    }
    stores = read_stores(path)
    seconds, shares = dict.fromkeys(ways, 0.0), {way: [] for way in ways}
    for store in stores:
        texts, questions = [text_of(item) for item in store["items"]], [asked["text"] for asked in store["questions"]]
        for way, embed in ways.items():
            asked = embed(questions)
            started = time.perf_counter()
            stored = embed(texts)
            seconds[way] += time.perf_counter() - started
            known = Known(texts + questions, np.vstack([stored, asked]))
            shares[way] += [by_vectors for _, by_vectors, *_ in recalls(known, store)]
    count = sum(len(store["items"]) for store in stores)
    return {way: {"rate": count / seconds[way], "recall": float(np.mean(shares[way]))} for way in ways}
