"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reverie.errors import InvalidInput


def as_path(file: object) -> Path:
    name = os.fspath(file) if isinstance(file, os.PathLike) else file
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise InvalidInput(f"{file!r:.80} is not a file's path")
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises for a name such as "~draft".


@contextmanager
def whole(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """An empty file that only its owner can read, and that becomes `path` if the block ends well."""
    path = Path(os.path.realpath(path))
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder; name a file in it")
    if path.exists() and not overwrite:
        raise _exists(path)
    descriptor, name = tempfile.mkstemp(prefix=".reverie-", suffix=".partial", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as held:
            yield draft
            os.fsync(held)
        if not overwrite:
            try:
                path.touch(mode=0o600, exist_ok=False)  # Takes the name, which another process may want too.
            except FileExistsError:
                raise _exists(path) from None
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _exists(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} already exists; choose another name, or pass overwrite=True (--overwrite)")
