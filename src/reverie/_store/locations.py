"""Finds the file of a SQLite store: at a given path, in a temporary folder, or at the default location.

Inside a project the default is in git's own folder, which git never tracks, cleans or clones, and which all worktrees
share. Elsewhere it is in the user's data folder.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import weakref
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path

from reverie._store.sqlite.backend import try_lock
from reverie._types.urls import Location
from reverie.errors import StoreError

_FILE = "memory.db"
#: Outside git, a folder that contains one of these counts as a project.
_PROJECT_MARKERS = (".hg", ".jj", ".svn", "pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod")


def file_path(location: Location, cleanup: ExitStack) -> Path:
    """Return the path of the file at `location`. Closing `cleanup` removes a temporary store."""
    if location.kind == "default":
        return _default_path()
    if location.kind == "temporary":  # SQLite's ":memory:" is private to one connection, and a handle has several.
        folder = _TemporaryFolder()
        cleanup.callback(lambda: folder.close())  # Collecting `folder` removes it, so the callback keeps it alive.
        return folder.path / _FILE
    return Path(location.address).expanduser()


def _default_path() -> Path:
    from platformdirs import user_data_path

    data = user_data_path("reverie", appauthor=False)
    try:
        repository = _git_folder(Path.cwd())
        return data / _FILE if repository is None else _project_store(repository, data)
    except OSError as error:
        message = f"cannot tell which project this is ({error}); name a store with url or REVERIE_URL"
        raise StoreError(message) from error


def _git_folder(start: Path) -> Path | None:
    """Return the git folder of the project around `start`, even if it does not exist, or None outside a project."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (pathlib's raises for a user with no home)
    # Stop below the home folder, where a repository would hold dotfiles and not a project.
    folders = list(takewhile(lambda folder: folder != home, (start, *start.parents)))
    for folder in folders:
        marker = folder / ".git"
        if marker.is_file():
            return _linked_git_folder(marker)
        if marker.is_dir():
            return marker.resolve()
    projects = (folder for folder in folders if any(os.path.lexists(folder / name) for name in _PROJECT_MARKERS))
    return next((folder / ".git" for folder in projects), None)


def _linked_git_folder(marker: Path) -> Path:
    """Follow a worktree's or submodule's `.git` file to the git folder. Return `marker` if the link is broken."""
    target = marker.parent / _read_stripped(marker).removeprefix("gitdir: ")
    if not os.path.lexists(target / "HEAD"):
        return marker
    common = target / "commondir"
    return (target / _read_stripped(common) if common.is_file() else target).resolve()


def _read_stripped(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _project_store(repository: Path, data: Path) -> Path:
    """Return the path of a project's store: in its git folder if this user owns and can write it, or under `data`."""
    inside = repository / "reverie" / _FILE
    outside = data / "projects" / hashlib.blake2b(os.fsencode(repository), digest_size=8).hexdigest() / _FILE
    # Whoever owns the folder could read the store, or fill it with memories beforehand.
    if not repository.is_dir() or (hasattr(os, "geteuid") and repository.stat().st_uid != os.geteuid()):
        return outside
    if inside.is_symlink() or inside.parent.is_symlink():
        raise StoreError(f"{inside} is behind a link, which is not followed; name the store with url or REVERIE_URL")
    return inside if inside.exists() or (os.access(repository, os.W_OK) and not outside.exists()) else outside


class _TemporaryFolder:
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
        atexit.register(_remove_if_unused, folder)  # Try again later: a pool's workers exit without closing anything.


def _remove_if_unused(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / "in-use").open("rb") as marker:
        if not try_lock(marker.fileno()):
            return False
    shutil.rmtree(folder, ignore_errors=True)  # Another process may be removing it too.
    return True
