"""Building a fused, int8 ONNX graph from the safetensors weights of a BERT or RoBERTa."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from reverie._models.onnx import layout
from reverie.errors import ModelError

CONTRIB_DOMAIN = "com.microsoft"
_INPUTS = ("input_ids", "token_type_ids")
# Seven bits: x86 processors without VNNI add pairs of products in 16 bits, which full-range weights overflow.
_WEIGHT_PEAK = 63
_MIN_PEAK = 1e-12
# The two layers of a classification head, as BERT and as RoBERTa name them.
_HEADS = (("pooler.dense", "classifier"), ("classifier.dense", "classifier.out_proj"))


def build_graph(folder: Path, role: layout.Role, name: str) -> bytes:
    """Return a serialised graph that runs the model in `folder` on unpadded token ids.

    Its output depends on `role`: a vector for each token, or a reranker's one logit.
    """
    graph = BertGraph(folder)
    if role == "embedder":
        return graph.serialise(graph.token_states(), ["batch", "tokens", graph.width])
    if logit := graph.logit():
        return graph.serialise(logit, ["batch", 1])
    raise ModelError(f"The model {name!r} is not a reranker: it needs a classification head with one output.")


class BertGraph:
    """A builder of the ONNX graph for the model in `folder`. Methods add nodes and return their output's name."""

    def __init__(self, folder: Path) -> None:
        self._config = layout.read_json(folder, layout.CONFIG)
        self._weights = {
            name.removeprefix("bert.").removeprefix("roberta.").removeprefix("deberta."): tensor
            for name, tensor in load_file(folder / layout.SAFETENSORS).items()
        }
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        self.width = int(self._config["hidden_size"])

    def token_states(self) -> str:
        states = self._embeddings()
        for layer in range(self._config["num_hidden_layers"]):
            states = self._layer(states, f"encoder.layer.{layer}")
        return states

    def logit(self) -> str | None:
        """Add the whole model with its classification head. Return None if it has no head with one output."""
        for hidden, last in _HEADS:
            has_head = f"{hidden}.weight" in self._weights and f"{last}.bias" in self._weights
            if has_head and self.weight(f"{last}.bias").size == 1:
                first_token = self.node("Gather", self.token_states(), np.array([0], np.int64), axis=1)
                return self.dense(self.node("Tanh", self.dense(self.node("Flatten", first_token), hidden)), last)
        return None

    def serialise(self, output: str, shape: list[str | int]) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"]) for name in _INPUTS],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)],
            self._constants,
        )
        # Fixed versions, because the onnx package defaults to newer ones than onnxruntime reads.
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
        return serialised

    def node(self, operator: str, *inputs: str | NDArray[Any], domain: str = "", **attributes: Any) -> str:
        """Add an operation, storing array inputs as constants, and return the name of its output."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def dense(self, rows: str, name: str) -> str:
        """Add the linear layer `name` in full precision."""
        return self.node("Add", self.node("MatMul", rows, self.weight(f"{name}.weight").T), self.weight(f"{name}.bias"))

    def weight(self, name: str) -> NDArray[np.float32]:
        return self._weights[name].astype(np.float32, copy=False)

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name

    def _words(self) -> str:
        # The vocabulary is most of a small model's bytes, so it too is kept as int8.
        table, scales = _quantise(self.weight("embeddings.word_embeddings.weight"), 127)
        words = self.node("Cast", self.node("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        return self.node("Mul", words, self.node("Gather", scales[:, None], "input_ids"))

    def _embeddings(self) -> str:
        words = self._words()
        positions = self.weight("embeddings.position_embeddings.weight")[layout.first_position(self._config) :]
        length = self.node("Shape", "input_ids", start=1)
        placed = self.node("Add", words, self.node("Slice", positions, np.zeros(1, np.int64), length))
        types = self.node("Gather", self.weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
        return self._normalise(self.node("Add", placed, types), "embeddings.LayerNorm")

    def _attention(self, states: str, name: str) -> str:
        parts = [self._linear(states, f"{name}.{part}") for part in ("query", "key")]
        # Of all the layers, this one in int8 would lose the most accuracy for the time that it saves.
        parts.append(self.dense(states, f"{name}.value"))
        heads = self._config["num_attention_heads"]
        return self.node("MultiHeadAttention", *parts, domain=CONTRIB_DOMAIN, num_heads=heads)

    def _layer(self, states: str, layer: str) -> str:
        attended = self._attention(states, f"{layer}.attention.self")
        mixed = self._linear(attended, f"{layer}.attention.output.dense")
        states = self._normalise(self.node("Add", mixed, states), f"{layer}.attention.output.LayerNorm")
        widened = self.node("Gelu", self._scaled_linear(states, f"{layer}.intermediate.dense"), domain=CONTRIB_DOMAIN)
        narrowed = self._scaled_linear(widened, f"{layer}.output.dense")
        return self._normalise(self.node("Add", narrowed, states), f"{layer}.output.LayerNorm")

    def _linear(self, states: str, name: str) -> str:
        return self._product(states, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def _scaled_linear(self, states: str, name: str) -> str:
        """Add an int8 linear layer with a scale for each token, so that one outlier does not blur the other tokens."""
        peaks = self.node("ReduceMax", self.node("Abs", states), axes=[-1])
        peaks = self.node("Max", peaks, np.array([_MIN_PEAK], np.float32))
        bias = self.weight(f"{name}.bias")
        product = self._product(self.node("Div", states, peaks), self.weight(f"{name}.weight"), np.zeros_like(bias))
        return self.node("Add", self.node("Mul", product, peaks), bias)

    def _product(self, states: str, weights: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        matrix, scales = _quantise(weights, _WEIGHT_PEAK)
        return self.node("DynamicQuantizeMatMul", states, matrix.T, scales, "", bias, domain=CONTRIB_DOMAIN)

    def _normalise(self, states: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", states, scale, shift, epsilon=self._epsilon)


def _quantise(matrix: NDArray[np.float32], peak: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return `matrix` as integers from `-peak` to `peak`, and for each row the scale that restores its values."""
    scales = (np.abs(matrix).max(axis=1) / peak).clip(min=_MIN_PEAK).astype(np.float32)
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales
