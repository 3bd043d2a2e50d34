"""Building the int8 ONNX graph of the judge or the extractor: a DeBERTa-v3 plus a low-rank adapter."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from reverie._models.onnx.bert import CONTRIB_DOMAIN, BertGraph
from reverie._models.onnx.layout import Role

#: The graph reads at most this many tokens, which bounds its tables of relative positions.
MAX_TOKENS = 256


def build_graph(folder: Path, adapter: Path, role: Role) -> bytes:
    """Return a serialised graph of the model in `folder` with `adapter`.

    The judge's gives the probability of each class, and the extractor's gives a row of logits for each token.
    """
    graph = DebertaGraph(folder, adapter)
    if role == "extractor":
        hidden = graph.node("Gelu", graph.dense(graph.token_states(), "pooler.dense"), domain=CONTRIB_DOMAIN)
        return graph.serialise(graph.dense(hidden, "classifier"), ["batch", "tokens", "outputs"])
    first_token = graph.node("Flatten", graph.node("Gather", graph.token_states(), _ints(0), axis=1))
    pooled = graph.node("Gelu", graph.dense(first_token, "pooler.dense"), domain=CONTRIB_DOMAIN)
    return graph.serialise(graph.node("Softmax", graph.dense(pooled, "classifier")), ["batch", "classes"])


class DebertaGraph(BertGraph):
    """A builder of the graph for a DeBERTa-v3, which attends to relative positions and embeds no absolute ones."""

    def __init__(self, folder: Path, adapter: Path) -> None:
        super().__init__(folder)
        self._heads = int(self._config["num_attention_heads"])
        self._scale = float((3 * self.width / self._heads) ** -0.5)
        self._unadapted = dict(self._weights)
        trained = {name: tensor.astype(np.float32) for name, tensor in load_file(adapter).items()}
        for name, tensor in trained.items():
            layer, _, part = name.rpartition(".")
            if part == "up":
                self._weights[f"{layer}.weight"] = self.weight(f"{layer}.weight") + tensor @ trained[f"{layer}.down"]
            elif part != "down":
                self._weights[name] = tensor
        self._positions = self._relative_positions()

        # A text of n tokens needs only the 2n - 1 distances in the middle of each table.
        length = self.node("Shape", "input_ids", start=1)
        self._first = self.node("Sub", _ints(MAX_TOKENS), length)
        self._last = self.node("Add", _ints(MAX_TOKENS - 1), length)
        tokens = np.arange(MAX_TOKENS, dtype=np.int64)
        square = self.node("Concat", length, length, axis=0)
        distances = self.node("Slice", tokens[:, None] - tokens[None, :], _ints(0, 0), square)
        middle, shape = self.node("Sub", length, _ints(1)), self.node("Concat", _ints(1, self._heads), square, axis=0)
        self._by_query = self.node("Expand", self.node("Add", middle, distances), shape)
        self._by_key = self.node("Expand", self.node("Sub", middle, distances), shape)

    def _relative_positions(self) -> NDArray[np.float32]:
        """Return an embedding for each distance between two tokens. Long distances share logarithmic buckets."""
        buckets, farthest = self._config["position_buckets"], self._config["max_position_embeddings"] - 1
        distances, exact = np.arange(1 - MAX_TOKENS, MAX_TOKENS), buckets // 2
        sizes = np.abs(distances)
        far = exact + np.ceil(np.log(sizes.clip(exact) / exact) / np.log(farthest / exact) * (exact - 1)).astype(int)
        rows = self.weight("encoder.rel_embeddings.weight")[buckets + np.sign(distances) * np.minimum(sizes, far)]
        rows = (rows - rows.mean(axis=1, keepdims=True)) / np.sqrt(rows.var(axis=1, keepdims=True) + self._epsilon)
        return np.asarray(rows * self.weight("encoder.LayerNorm.weight") + self.weight("encoder.LayerNorm.bias"))

    def _embeddings(self) -> str:
        return self._normalise(self._words(), "embeddings.LayerNorm")

    def _attention(self, states: str, name: str) -> str:
        queries, keys, values = (self._linear(states, f"{name}.{part}_proj") for part in ("query", "key", "value"))
        to_positions = self._position_scores(queries, f"{name}.key_proj", self._by_query)
        from_positions = self._position_scores(keys, f"{name}.query_proj", self._by_key)
        bias = self.node("Add", to_positions, self.node("Transpose", from_positions, perm=[0, 1, 3, 2]))
        inputs = queries, keys, values, "", "", bias
        return self.node("MultiHeadAttention", *inputs, domain=CONTRIB_DOMAIN, num_heads=self._heads, scale=self._scale)

    def _position_scores(self, states: str, projection: str, distances: str) -> str:
        """Add the scores between each of `states` and each token's position. The adapter leaves positions alone."""
        projected = self._positions @ self._unadapted[f"{projection}.weight"].T + self._unadapted[f"{projection}.bias"]
        table = (projected * self._scale).reshape(len(projected), self._heads, -1).transpose(1, 2, 0)
        near = self.node("Slice", table.astype(np.float32), self._first, self._last, _ints(2))
        by_head = self.node("Transpose", self.node("Reshape", states, _ints(1, 0, self._heads, -1)), perm=[0, 2, 1, 3])
        return self.node("GatherElements", self.node("MatMul", by_head, near), distances, axis=3)


def _ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)
