"""Fetching a model's files from Hugging Face."""

import os
from pathlib import Path

from reverie._models.onnx import layout
from reverie.errors import ModelError

# The first request lists the files. It is small and never retried, so that a machine with no network learns so quickly.
_LISTING_SECONDS = 8.0


def fetch(name: str, role: layout.Role = "embedder") -> Path:
    """The folder in Hugging Face's cache that holds the model, downloaded first if need be."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read once, when the library is imported.
    try:
        return _cached(name, role) or _download(name)
    except ModelError:
        raise
    except Exception as error:  # The client's errors have no common root, and differ between its versions.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The model {name!r} is not on this machine and could not be downloaded ({reason}). "
            "Check the name and the network, or name a folder that holds the model."
        ) from error


def _cached(name: str, role: layout.Role) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, layout.CONFIG)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    # Another program may have fetched the weights without the files that say how to pool them.
    pooling = (layout.POOLING, layout.SENTENCE_CONFIG) if role == "embedder" else ()
    described = all((folder / file).is_file() for file in (layout.TOKENIZER, *pooling))
    return folder if described and layout.weights_in(folder) else None


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, model_info, snapshot_download

    listing = model_info(name, revision="main", timeout=_LISTING_SECONDS)
    files = {file.rfilename for file in listing.siblings or ()}
    if not {layout.CONFIG, layout.TOKENIZER} <= files:
        raise layout.unusable(repr(name))
    folder = Path(hf_hub_download(name, layout.CONFIG)).parent
    weights = layout.choose_weights(layout.read_json(folder, layout.CONFIG), files)
    if not weights:
        raise layout.unusable(repr(name))
    return Path(snapshot_download(name, allow_patterns=[*layout.DESCRIPTIONS, *weights]))
