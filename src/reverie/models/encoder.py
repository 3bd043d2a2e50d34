"""Running a prepared transformer on onnxruntime: tokens in, the graph's first output out."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.errors import ModelError
from reverie.models import layout, preparing
from reverie.models.sources import Source

# Padded tokens in one run. Larger batches fall out of the processor's cache and are no faster.
_BATCH_TOKENS = 512
# After a failed load, calls fail at once for this long instead of each waiting for the network again.
RETRY_SECONDS = 60.0


class Encoder:
    """A tokenizer and a graph. It takes texts or pairs of texts, and leaves the meaning of the output to its caller."""

    def __init__(self, folder: Path) -> None:
        self.settings = layout.Settings(**layout.read_json(folder, preparing.SETTINGS))
        self._tokenizer = _open_tokenizer(folder / layout.TOKENIZER, self.settings)
        self._session = _open_session(folder / preparing.GRAPH)
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    def count(self, text: str) -> int:
        """The number of tokens that the model would be given, special ones included."""
        return len(self._tokenizer.encode(text, truncation=None).ids)

    def run(self, inputs: Sequence[str | tuple[str, str]]) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """Each input's position and output, in no set order. An output for each token comes without the padding."""
        encodings = [self._tokenizer.encode(item) for item in inputs]
        lengths = [len(encoding.ids) for encoding in encodings]
        for batch in _batches(lengths):
            outputs = self._session.run([self._output], self._feed([encodings[index] for index in batch]))[0]
            for index, output in zip(batch, outputs, strict=True):
                yield index, output[: lengths[index]] if output.ndim == 2 else output

    def _feed(self, encodings: list[Any]) -> dict[str, NDArray[np.int64]]:
        ids = np.full((len(encodings), len(encodings[-1].ids)), self.settings.pad_id, dtype=np.int64)
        mask, types = np.zeros_like(ids), np.zeros_like(ids)
        for row, encoding in enumerate(encodings):
            tokens = encoding.ids
            ids[row, : len(tokens)] = tokens
            types[row, : len(tokens)] = encoding.type_ids
            mask[row, : len(tokens)] = 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return {name: feed[name] for name in self._inputs}


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Positions in groups of rising length, so that little of a batch is padding."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _open_tokenizer(path: Path, settings: layout.Settings) -> Any:
    from tokenizers import Tokenizer, Truncation, normalizers

    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.padding = None
    tokenizer.truncation = Truncation(settings.max_tokens)
    if settings.lowercase:
        own = [tokenizer.normalizer] if tokenizer.normalizer else []
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])
    return tokenizer.compile()


def _open_session(path: Path) -> Any:
    # Official builds report usage unless this is set before they start. The call covers builds that ignore it.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures arrive as exceptions, and a library must not print.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    encoder: Encoder | None = None
    failure: ModelError | None = None
    failed_at: float = 0.0


_slots: dict[Path, _Slot] = {}


def shared_encoder(source: Source) -> Encoder:
    """The process's one encoder for this model, prepared and loaded by the first thread that asks."""
    folder = preparing.prepared_folder(source)
    slot = _slots.setdefault(folder, _Slot())
    with slot.lock:
        if slot.encoder is None:
            if slot.failure and time.monotonic() - slot.failed_at < RETRY_SECONDS:
                raise ModelError(str(slot.failure)) from slot.failure.__cause__
            try:
                slot.encoder = _load(source, folder)
            except ModelError as error:
                slot.failure, slot.failed_at = error, time.monotonic()
                raise
        return slot.encoder


def _load(source: Source, folder: Path) -> Encoder:
    # The native libraries raise plain Exception, so nothing narrower can be caught here.
    try:
        if not folder.is_dir():
            preparing.prepare(source, folder)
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
