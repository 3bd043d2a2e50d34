"""Running a converted transformer on onnxruntime, with one loaded copy of each model for the whole process."""

import copy
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie._models.onnx import download, layout
from reverie._models.onnx.download import Source
from reverie._types import forks
from reverie.errors import ModelError

Input = str | tuple[str, str]
Output = NDArray[np.float32]

# A bulk write should not take every core of a large, shared machine.
_MAX_THREADS = 8
# After a failed load, calls fail at once for this long instead of each waiting for the network again.
RETRY_SECONDS = 60.0


class Encoder:
    """A model's tokenizer and ONNX graph. It runs on texts or pairs of texts, and the caller interprets the output."""

    def __init__(self, folder: Path) -> None:
        self.settings = layout.Settings(**layout.read_json(folder, download.SETTINGS))
        self._encode, self._encode_whole = _open_tokenizer(folder / layout.TOKENIZER, self.settings)
        self._session = _open_session(folder / download.GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    def count(self, text: str) -> int:
        """Return the number of tokens in `text`, including the special tokens that the model adds."""
        return len(self._encode_whole(text).ids)

    def run(self, inputs: Sequence[Input], reduce: Callable[[Output], Output]) -> list[Output]:
        """Run the graph on each of `inputs`, on several threads, and return `reduce(output)` for each in order.

        Inputs are never batched. The int8 operators scale by the largest value in a batch, so a text's output would
        depend on the other texts. This also avoids padding.
        """

        def run_one(item: Input) -> Output:
            with forks.postponed:  # A child could never take a lock that onnxruntime held at the fork.
                return reduce(self._session.run([self._output], self._feed(item))[0][0])

        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(len(inputs), cores, _MAX_THREADS)
        if threads < 2:
            return [run_one(item) for item in inputs]
        with ThreadPoolExecutor(threads, thread_name_prefix="reverie-model") as pool:
            try:
                outputs = pool.map(run_one, inputs)
            except RuntimeError:  # No thread can start, as while the interpreter exits.
                outputs = map(run_one, inputs)
            return list(outputs)

    def _feed(self, item: Input) -> dict[str, NDArray[np.int64]]:
        encoding = self._encode(item)
        feed = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        return {name: np.array([feed[name]], dtype=np.int64) for name in self._inputs}


def _open_tokenizer(path: Path, settings: layout.Settings) -> tuple[Callable[[Input], Any], Callable[[str], Any]]:
    """Return two functions that tokenize: the first truncates to the model's length, and the second does not."""
    import tokenizers
    from tokenizers import normalizers

    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    if settings.lowercase:
        own = [tokenizer.normalizer] if tokenizer.normalizer else []
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    if hasattr(tokenizers, "Truncation"):
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(settings.max_tokens)
        compiled = tokenizer.compile()
        return compiled.encode, lambda text: compiled.encode(text, truncation=None)
    # CrewAI pins tokenizers below 1.0, which has this other interface.
    truncating: Any = tokenizer
    truncating.no_padding()
    truncating.no_truncation()
    whole = copy.deepcopy(truncating)
    truncating.enable_truncation(settings.max_tokens)
    return lambda item: truncating.encode(*item) if isinstance(item, tuple) else truncating.encode(item), whole.encode


def _open_session(path: Path) -> Any:
    # Official builds report usage unless this is set before they start. The call covers builds that ignore it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures arrive as exceptions, and a library must not print.
    options.intra_op_num_threads = 1  # With no pool of its own, onnxruntime has no thread to spin between runs.
    # The fused operator measured several times slower than the addition and normalisation that it would replace.
    return onnxruntime.InferenceSession(
        str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


@dataclass
class _Slot:
    """A cache entry for one model: its loaded encoder, or its latest failure to load."""

    lock: forks.Lock = field(default_factory=forks.Lock)
    encoder: Encoder | None = None
    failure: ModelError | None = None
    failed_at: float = 0.0


_slots: dict[Path, _Slot] = {}


def shared_encoder(source: Source, role: layout.Role = "embedder") -> Encoder:
    """Return the process's one encoder for `source`. The first thread that asks converts and loads the model."""
    folder = download.prepared_folder(source, role)
    slot = _slots.setdefault(folder, _Slot())
    with slot.lock:
        if slot.encoder is None:
            if slot.failure and time.monotonic() - slot.failed_at < RETRY_SECONDS:
                raise ModelError(str(slot.failure)) from slot.failure.__cause__
            try:
                slot.encoder = _load(source, role, folder)
            except ModelError as error:
                slot.failure, slot.failed_at = error, time.monotonic()
                raise
        return slot.encoder


def _load(source: Source, role: layout.Role, folder: Path) -> Encoder:
    # The native libraries raise plain Exception, so nothing narrower can be caught here.
    try:
        if not folder.is_dir():
            download.prepare(source, role, folder)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"The model {source.spec!r} could not be prepared in {folder.parent}: {error}. "
            "Check its files, or set REVERIE_MODEL_CACHE to a writable folder."
        ) from error
    try:
        return Encoder(folder)
    except Exception as error:
        raise ModelError(
            f"The model {source.spec!r} could not be loaded: {error}. Delete {folder} to have it prepared again."
        ) from error
