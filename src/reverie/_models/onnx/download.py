"""Getting a local model ready: locating it, downloading it, and converting it once into a folder that loads quickly."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reverie._models.onnx import layout
from reverie.errors import InvalidInput, ModelError

GRAPH = "model.onnx"
SETTINGS = "settings.json"
# Raise this when the graph or the settings change, so that folders prepared by an older version are left alone.
_FORMAT = 2
# The first request lists the files. It is small and never retried, so that a machine with no network learns so quickly.
_LISTING_SECONDS = 8.0
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# Models by the start of their weights' SHA-256. The default model needs prefixes, and nothing in its files says so.
_PUBLISHED_WEIGHTS = {"45bfa60070649aae": "intfloat/e5-small-v2"}
_WAYS_TO_NAME = {
    "embedder": "'default', 'multilingual', 'hash', 'openai:MODEL', a Hugging Face name such as 'intfloat/e5-small-v2'",
    "reranker": "a Hugging Face name such as 'cross-encoder/ms-marco-MiniLM-L6-v2'",
}


class Adapter(NamedTuple):
    """A file of trained changes to a model's weights, and the SHA-256 of the weights that they were trained on."""

    path: Path
    base_sha256: str


@dataclass(frozen=True)
class Source:
    """Where a model's files are: in `folder` if that is set, and otherwise on Hugging Face under `name`."""

    #: For a folder, a digest of the files: a copy elsewhere is the same model, and retrained weights are another.
    name: str
    folder: Path | None = None
    #: The Hugging Face name of a folder's weights, if they are recognised.
    published_as: str | None = None
    adapter: Adapter | None = None

    @property
    def spec(self) -> str:
        return str(self.folder or self.name)

    def files(self, role: layout.Role) -> Path:
        return self.folder or fetch(self.name, role)


def locate(model: str | os.PathLike[str], role: layout.Role = "embedder") -> Source:
    """Return the source for `model`, which is a folder or a Hugging Face name. This makes no network call."""
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InvalidInput(f"A model is named by a Hugging Face name or a folder, not by {model!r}.")
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _folder_source(folder.resolve(), role)
    if isinstance(model, str) and _HUB_NAME.fullmatch(model):
        return Source(model)
    if isinstance(model, os.PathLike) or folder.is_absolute() or model.startswith("."):
        raise ModelError(f"There is no model folder at {folder}.")
    raise InvalidInput(f"{model!r} names no {role}. Use {_WAYS_TO_NAME[role]}, or a folder.")


def _folder_source(folder: Path, role: layout.Role) -> Source:
    try:
        weights = layout.weights_in(folder, role)
        if not weights or not (folder / layout.TOKENIZER).is_file():
            raise layout.unusable_model(folder)
        paths = [folder / name for name in (*weights, *layout.CONFIG_FILES) if (folder / name).is_file()]
        digests = [_digest(path) for path in paths]
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"The model folder {folder} cannot be read: {error}") from error
    identity = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    return Source(f"local:{identity}", folder, _PUBLISHED_WEIGHTS.get(digests[0].hex()[:16]))


def _digest(path: Path) -> bytes:
    status = path.stat()
    return _file_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _file_digest(path: Path, version: tuple[int, ...]) -> bytes:
    """Return the SHA-256 of a file. `version` only makes the cache miss when the file changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def fetch(name: str, role: layout.Role = "embedder") -> Path:
    """Return the model's folder in Hugging Face's cache, downloading the model first if it is not there."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Read once, when the library is imported.
    try:
        return _find_in_hub_cache(name, role) or _download(name, role)
    except ModelError:
        raise
    except Exception as error:  # The client's errors have no common root, and differ between its versions.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The model {name!r} is not on this machine and could not be downloaded ({reason}). "
            "Check the name and the network, or name a folder that holds the model."
        ) from error


def _find_in_hub_cache(name: str, role: layout.Role) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, layout.CONFIG)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    # Another program may have fetched the weights without the files that say how to pool them.
    pooling = (layout.POOLING, layout.SENTENCE_CONFIG) if role == "embedder" else ()
    is_complete = all((folder / file).is_file() for file in (layout.TOKENIZER, *pooling))
    return folder if is_complete and layout.weights_in(folder, role) else None


def _download(name: str, role: layout.Role) -> Path:
    from huggingface_hub import hf_hub_download, model_info, snapshot_download

    listing = model_info(name, revision="main", timeout=_LISTING_SECONDS)
    files = {file.rfilename for file in listing.siblings or ()}
    if not {layout.CONFIG, layout.TOKENIZER} <= files:
        raise layout.unusable_model(repr(name))
    folder = Path(hf_hub_download(name, layout.CONFIG)).parent
    weights = layout.choose_weights(layout.read_json(folder, layout.CONFIG), files, role)
    if not weights:
        raise layout.unusable_model(repr(name))
    return Path(snapshot_download(name, allow_patterns=[*layout.CONFIG_FILES, *weights]))


def prepared_folder(source: Source, role: layout.Role) -> Path:
    """Return the cache folder for the model's converted files, which may not exist yet."""
    if configured := os.environ.get("REVERIE_MODEL_CACHE"):
        cache = Path(configured).expanduser()
    else:
        from platformdirs import user_cache_path

        cache = user_cache_path("reverie", appauthor=False) / "models"
    suffix = "" if role == "embedder" else f".{role}"
    if source.adapter:
        suffix += f"-{_digest(source.adapter.path).hex()[:16]}"
    return cache / f"{source.name.replace('/', '--').replace(':', '-')}{suffix}.v{_FORMAT}"


def prepare(source: Source, role: layout.Role, target: Path) -> None:
    """Convert the model into the folder `target`, which appears atomically, so concurrent calls are safe."""
    files = source.files(role)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".preparing-") as scratch:
        draft = Path(scratch) / target.name
        draft.mkdir()
        _convert(files, source, role, draft)
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():
                raise


def _convert(files: Path, source: Source, role: layout.Role, draft: Path) -> None:
    from reverie._models.onnx import bert, deberta

    name, weights = source.published_as or source.name, layout.weights_in(files, role)
    settings = layout.read_settings(files, name)
    shutil.copyfile(files / layout.TOKENIZER, draft / layout.TOKENIZER)
    if source.adapter:
        if _digest(files / layout.SAFETENSORS).hex() != source.adapter.base_sha256:
            raise ModelError(f"The weights of {source.spec!r} are not those that the {role} was trained on.")
        settings = replace(settings, max_tokens=deberta.MAX_TOKENS)
        (draft / GRAPH).write_bytes(deberta.build_graph(files, source.adapter.path, role))
    elif weights == [layout.SAFETENSORS]:
        (draft / GRAPH).write_bytes(bert.build_graph(files, role, name))
    else:
        for file in weights:
            shutil.copyfile(files / file, draft / Path(file).name)
    (draft / SETTINGS).write_text(json.dumps(asdict(settings)), encoding="utf-8")
    for path in draft.iterdir():
        with path.open("rb+") as written:
            os.fsync(written.fileno())  # Otherwise a power cut can leave the rename without the contents.
