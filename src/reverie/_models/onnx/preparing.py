"""Turning a published model, once, into a folder that loads quickly and needs no network."""

import dataclasses
import json
import os
import shutil
import tempfile
from pathlib import Path

from reverie._models.onnx import layout
from reverie._models.onnx.sources import Source

GRAPH = "model.onnx"
SETTINGS = "settings.json"

# Raise this when the graph or the settings change, so that folders prepared by an older version are left alone.
_FORMAT = 2


def prepared_folder(source: Source, role: layout.Role) -> Path:
    """Where the model's prepared files are, or will be."""
    if configured := os.environ.get("REVERIE_MODEL_CACHE"):
        cache = Path(configured).expanduser()
    else:
        from platformdirs import user_cache_path

        cache = user_cache_path("reverie", appauthor=False) / "models"
    suffix = "" if role == "embedder" else f".{role}"
    return cache / f"{source.name.replace('/', '--').replace(':', '-')}{suffix}.v{_FORMAT}"


def prepare(source: Source, role: layout.Role, target: Path) -> None:
    """Fill `target`. It appears whole, by a rename, so of several processes one wins and the others use its work."""
    files = source.files(role)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".preparing-") as scratch:
        draft = Path(scratch) / target.name
        draft.mkdir()
        _write(files, source.published_as or source.name, role, draft)
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():
                raise


def _write(files: Path, name: str, role: layout.Role, draft: Path) -> None:
    settings = layout.read_settings(files, name)
    (draft / SETTINGS).write_text(json.dumps(dataclasses.asdict(settings)), encoding="utf-8")
    shutil.copyfile(files / layout.TOKENIZER, draft / layout.TOKENIZER)
    weights = layout.weights_in(files)
    if weights == [layout.SAFETENSORS]:
        from reverie._models.onnx.bert import build_encoder, build_entailment, build_scorer

        build_head = build_scorer if role == "reranker" else build_entailment
        (draft / GRAPH).write_bytes(build_encoder(files) if role == "embedder" else build_head(files, name))
    else:
        for file in weights:
            shutil.copyfile(files / file, draft / Path(file).name)
    for path in draft.iterdir():
        with path.open("rb+") as written:
            os.fsync(written.fileno())  # Otherwise a power cut can leave the rename without the contents.
