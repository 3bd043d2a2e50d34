"""Where the store is when none is named: in a project it is that project's, and elsewhere the user's.

A project's store is inside git's own folder. Git never tracks, cleans or clones that, and all worktrees share it.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from platformdirs import user_data_path

from reverie._store.sqlite.backend import try_lock
from reverie.errors import StoreError

_FILE = "memory.db"
#: Outside git, a folder with one of these is a project.
_PROJECT_MARKERS = (".hg", ".jj", ".svn", "pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod")


def default_path() -> Path:
    data = user_data_path("reverie", appauthor=False)
    try:
        repository = _repository(Path.cwd())
        return data / _FILE if repository is None else _project_store(repository, data)
    except OSError as error:
        raise StoreError(
            f"cannot tell which project this is ({error}); name a store with url or REVERIE_URL"
        ) from error


def _repository(start: Path) -> Path | None:
    """Return the git folder of the nearest repository around `start`, or else where its project would have it."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (pathlib's raises for a user with no home)
    # A repository of dotfiles is no project.
    folders = list(takewhile(lambda folder: folder != home, (start, *start.parents)))
    for folder in folders:
        marker = folder / ".git"
        if marker.is_file():
            return _linked(marker)
        if marker.is_dir():
            return marker.resolve()
    projects = (folder for folder in folders if any(os.path.lexists(folder / name) for name in _PROJECT_MARKERS))
    return next((folder / ".git" for folder in projects), None)


def _linked(marker: Path) -> Path:
    """Return the git folder that a worktree's or a submodule's `.git` file leads to, or the file if there is none."""
    target = marker.parent / _line(marker).removeprefix("gitdir: ")
    if not os.path.lexists(target / "HEAD"):
        return marker
    common = target / "commondir"
    return (target / _line(common) if common.is_file() else target).resolve()


def _line(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _project_store(repository: Path, data: Path) -> Path:
    """Return the store in the git folder or, if that is missing, someone else's or read-only, in the data folder."""
    inside = repository / "reverie" / _FILE
    outside = data / "projects" / hashlib.blake2b(os.fsencode(repository), digest_size=8).hexdigest() / _FILE
    # Whoever owns the folder could read the store, or fill it with memories beforehand.
    if not repository.is_dir() or (hasattr(os, "geteuid") and repository.stat().st_uid != os.geteuid()):
        return outside
    if inside.is_symlink() or inside.parent.is_symlink():
        raise StoreError(f"{inside} is behind a link, which is not followed; name the store with url or REVERIE_URL")
    return inside if inside.exists() or (os.access(repository, os.W_OK) and not outside.exists()) else outside


class TemporaryFolder:
    """A folder that is removed once this process and every child that it forks have closed it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="reverie-"))
        # A child inherits the descriptor, and the lock lasts until its last copy is closed.
        descriptor = os.open(self.path / "in-use", os.O_RDWR | os.O_CREAT, 0o600)
        try_lock(descriptor)
        self.close = weakref.finalize(self, _release, self.path, descriptor)


def _release(folder: Path, descriptor: int) -> None:
    os.close(descriptor)
    if not _remove_if_unused(folder):
        atexit.register(_remove_if_unused, folder)  # A pool's workers end without closing anything.


def _remove_if_unused(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "in-use").open("rb") as marker:
        if not try_lock(marker.fileno()):
            return False
    shutil.rmtree(folder, ignore_errors=True)  # Another process may be removing it too.
    return True
