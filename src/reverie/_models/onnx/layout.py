"""Reading a model folder in the Hugging Face and sentence-transformers layout."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reverie.errors import ModelError

# What a model is loaded for: a vector for each text, a score for a pair of texts, a verdict on one, or claims.
Role = Literal["embedder", "reranker", "judge", "extractor"]

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
SAFETENSORS = "model.safetensors"
POOLING = "1_Pooling/config.json"
SENTENCE_CONFIG = "sentence_bert_config.json"
_MODULES = "modules.json"
_PROMPTS = "config_sentence_transformers.json"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_ONNX_FILES = ("onnx/model.onnx", "model.onnx")

# Every file other than the weights that affects the vectors.
CONFIG_FILES = (CONFIG, TOKENIZER, POOLING, SENTENCE_CONFIG, _MODULES, _PROMPTS, _TOKENIZER_CONFIG)

_ROBERTA_TYPES = ("roberta", "xlm-roberta", "camembert")
# Attention's cost grows with the square of the length, and one vector says little about more text than this.
_MAX_WINDOW = 512
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
# Families that were trained with prefixes but state them only in prose: (name, query prefix, document prefix).
_KNOWN_PREFIXES = (
    (r"(^|/)(multilingual-)?e5-(small|base|large)(-v2)?$", "query: ", "passage: "),
    (r"(^|/)bge-(small|base|large)-en", "Represent this sentence for searching relevant passages: ", ""),
)


@dataclass(frozen=True)
class Settings:
    """How a model's input is truncated and prefixed, and how its output is pooled."""

    max_tokens: int
    lowercase: bool
    pooling: str
    query_prefix: str
    document_prefix: str


def read_json(folder: Path, name: str) -> Any:
    """Return the parsed file `name` in `folder`, or an empty dict if there is no such file."""
    path = folder / name
    return json.loads(path.read_bytes()) if path.is_file() else {}


def first_position(config: Mapping[str, Any]) -> int:
    """Return the position id of a text's first token: just after the padding id for RoBERTa, and zero for BERT."""
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type") in _ROBERTA_TYPES else 0


def choose_weights(config: Mapping[str, Any], files: Collection[str], role: Role) -> list[str]:
    """Return the weights file to use among `files`, followed by its data files. Return nothing if none is usable."""
    if role in ("judge", "extractor"):  # An adapter can be added only to safetensors weights.
        return [SAFETENSORS] if SAFETENSORS in files else []
    buildable = (
        config.get("model_type") in ("bert", *_ROBERTA_TYPES)
        and config.get("hidden_act", "gelu") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )
    if buildable and SAFETENSORS in files:
        return [SAFETENSORS]
    for name in _ONNX_FILES:
        if name in files:
            return [name, *(data for data in (f"{name}_data", f"{name}.data") if data in files)]
    return []


def weights_in(folder: Path, role: Role) -> list[str]:
    """Return the weights files to use in `folder`, as `choose_weights` picks them."""
    files = [path.relative_to(folder).as_posix() for glob in ("model.*", "onnx/model.*") for path in folder.glob(glob)]
    return choose_weights(read_json(folder, CONFIG), files, role)


def unusable_model(model: object) -> ModelError:
    return ModelError(
        f"{model} is not a usable model: it needs {TOKENIZER}, and either {_ONNX_FILES[0]}, {_ONNX_FILES[1]} "
        f"or the {CONFIG} and {SAFETENSORS} of a BERT or RoBERTa."
    )


def read_settings(folder: Path, name: str) -> Settings:
    """Read the settings of the model in `folder`. Raise `ModelError` if it has a module that cannot be run."""
    config, sentence_config = read_json(folder, CONFIG), read_json(folder, SENTENCE_CONFIG)
    for module in read_json(folder, _MODULES):
        if (kind := module["type"].rpartition(".")[2]) not in ("Transformer", "Pooling", "Normalize"):
            raise ModelError(f"The model {name!r} has a {kind} module, which Reverie cannot run.")
    limits = (
        _MAX_WINDOW,
        sentence_config.get("max_seq_length"),
        read_json(folder, _TOKENIZER_CONFIG).get("model_max_length"),
        config.get("max_position_embeddings") and config["max_position_embeddings"] - first_position(config),
    )
    query_prefix, document_prefix = _prefixes(folder, name)
    return Settings(
        max_tokens=int(min(limit for limit in limits if limit)),
        lowercase=bool(sentence_config.get("do_lower_case")),
        pooling=_pooling(folder, name),
        query_prefix=query_prefix,
        document_prefix=document_prefix,
    )


def _pooling(folder: Path, name: str) -> str:
    config = read_json(folder, POOLING)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = str(config.get("pooling_mode") or "+".join(_POOLING_FLAGS.get(flag, flag) for flag in flags) or "mean")
    if mode not in _POOLING_FLAGS.values():
        raise ModelError(f"The model {name!r} pools by {mode}, and Reverie knows only mean, cls and max.")
    return mode


def _prefixes(folder: Path, name: str) -> tuple[str, str]:
    """Return the prefixes for queries and for documents, from the model's files or else from its `name`."""
    prompts = read_json(folder, _PROMPTS).get("prompts") or {}
    stated = prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or ""
    if not any(stated):
        for family, query, document in _KNOWN_PREFIXES:
            if re.search(family, name):
                return query, document
    return stated
