"""Where a local model comes from, and what identifies it."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from reverie._models.onnx import download, layout
from reverie.errors import InvalidInput, ModelError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# By the start of the weights' SHA-256. The default model needs prefixes, and nothing in its files says so.
_PUBLISHED_WEIGHTS = {"45bfa60070649aae": "intfloat/e5-small-v2"}
_WAYS_TO_NAME = {
    "embedder": "'default', 'multilingual', 'hash', 'openai:MODEL', a Hugging Face name such as 'intfloat/e5-small-v2'",
    "reranker": "a Hugging Face name such as 'cross-encoder/ms-marco-MiniLM-L6-v2'",
    "entailment": "a Hugging Face name such as 'cross-encoder/nli-MiniLM2-L6-H768'",
}


@dataclass(frozen=True)
class HubModel:
    name: str

    @property
    def spec(self) -> str:
        return self.name

    @property
    def published_as(self) -> str:
        return self.name

    def files(self, role: layout.Role) -> Path:
        return download.fetch(self.name, role)


@dataclass(frozen=True)
class FolderModel:
    """`name` is a digest of the files, so a copy elsewhere is the same model and retrained weights are another."""

    name: str
    folder: Path
    published_as: str | None

    @property
    def spec(self) -> str:
        return str(self.folder)

    def files(self, role: layout.Role) -> Path:
        return self.folder


Source = HubModel | FolderModel


def locate(model: str | os.PathLike[str], role: layout.Role = "embedder") -> Source:
    """Tell a folder from a Hugging Face name, with no network call."""
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InvalidInput(f"A model is named by a Hugging Face name or a folder, not by {model!r}.")
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _folder_model(folder.resolve())
    if isinstance(model, str) and _HUB_NAME.fullmatch(model):
        return HubModel(model)
    if isinstance(model, os.PathLike) or folder.is_absolute() or model.startswith("."):
        raise ModelError(f"There is no model folder at {folder}.")
    raise InvalidInput(f"{model!r} names no {role}. Use {_WAYS_TO_NAME[role]}, or a folder.")


def _folder_model(folder: Path) -> FolderModel:
    try:
        weights = layout.weights_in(folder)
        if not weights or not (folder / layout.TOKENIZER).is_file():
            raise layout.unusable(folder)
        paths = [folder / name for name in (*weights, *layout.DESCRIPTIONS) if (folder / name).is_file()]
        digests = [_file_digest(path, _version(path)) for path in paths]
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"The model folder {folder} cannot be read: {error}") from error
    identity = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    return FolderModel(f"local:{identity}", folder, _PUBLISHED_WEIGHTS.get(digests[0].hex()[:16]))


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=64)
def _file_digest(path: Path, version: tuple[int, ...]) -> bytes:
    """`version` is there to make the cache miss when the file changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
