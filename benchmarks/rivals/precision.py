"""What int8 costs the default model in recall, against a float32 graph of the same weights."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.embedders import read_stores, recalls
from reverie._models.embedder.providers import LocalEmbedder
from reverie._models.onnx import bert, download, layout
from reverie._models.onnx.download import locate
from reverie._models.onnx.encoder import Encoder
from reverie.embedders import DEFAULT_EMBEDDER, load_embedder


class Float32Graph(bert.BertGraph):
    def _words(self) -> str:
        return self.node("Gather", self.weight("embeddings.word_embeddings.weight"), "input_ids")

    def _product(self, states: str, weights: np.ndarray, bias: np.ndarray) -> str:
        return self.node("Add", self.node("MatMul", states, weights.T), bias)


def float32_embedder() -> LocalEmbedder:
    source, embedder = locate(DEFAULT_EMBEDDER), LocalEmbedder(DEFAULT_EMBEDDER)
    embedder.embed(["Prepare the model's folder."])
    graph = Float32Graph(source.files("embedder"))
    with tempfile.TemporaryDirectory() as folder:
        for name in (download.SETTINGS, layout.TOKENIZER):
            shutil.copy(download.prepared_folder(source, "embedder") / name, folder)
        Path(folder, download.GRAPH).write_bytes(
            graph.serialise(graph.token_states(), ["batch", "tokens", graph.width])
        )
        embedder._loaded = Encoder(Path(folder))
    return embedder


def measure(path: Path) -> dict[str, float]:
    """Recall by vectors alone."""
    stores, embedders = read_stores(path), {"int8": load_embedder("default"), "float32": float32_embedder()}
    return {
        name: float(np.mean([by_vectors for store in stores for _, by_vectors, *_ in recalls(embedder, store)]))
        for name, embedder in embedders.items()
    }
