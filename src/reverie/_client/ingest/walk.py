"""Lists the files of a folder in a stable order, giving a reason for each file that must be skipped."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec

from reverie._client.ingest.paths import printable, real_path, source_name
from reverie._documents.redaction import is_credential_file

_IgnoreRules = tuple[tuple[Path, GitIgnoreSpec], ...]


class NotRead(NamedTuple):
    """Why a path was skipped or could not be read, as reported in its `IngestedFile`."""

    outcome: Literal["skipped", "failed"]
    reason: str
    message: str


class Entry(NamedTuple):
    path: Path
    size: int = 0
    not_read: NotRead | None = None


class Root(NamedTuple):
    """A file or folder passed to `ingest`. `path` is `given` with links resolved, and `name` is its stored name."""

    path: Path
    name: str
    is_folder: bool
    entries: list[Entry]
    given: Path

    @property
    def is_labelled(self) -> bool:
        """Whether the caller passed `source=`, to store this file or folder under a name other than its path."""
        return self.name != self.path.as_posix()

    @property
    def folder(self) -> str | None:
        """The stored name of this folder, or of this file's parent folder. None for a file given with `source=`."""
        if self.is_folder:
            return self.source_of(self.path)
        return None if self.is_labelled else source_name(self.path.parent.as_posix())

    def source_of(self, path: Path) -> str:
        below = path.relative_to(self.path).as_posix()
        return source_name(self.name if below == "." else f"{self.name.rstrip('/')}/{below}")

    def name_of(self, path: Path) -> str:
        """Return the file name to detect the format of `path` from: a link's name, if its target has no extension."""
        return printable(path.name if self.is_folder or path.suffix else self.given.name)


def failure(error: OSError) -> NotRead:
    reason = "not_found" if isinstance(error, FileNotFoundError) else "unreadable"
    return NotRead("failed", reason, error.strerror or str(error))


def file_entry(path: Path, store_files: Collection[Path]) -> Entry:
    """Return the `Entry` for a file. The store's own files are skipped, since opening one would drop SQLite's locks."""
    if path in store_files:
        return Entry(path, not_read=NotRead("skipped", "store", "it is part of the store itself"))
    try:
        status = path.stat()
    except OSError as error:
        return Entry(path, not_read=failure(error))
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, not_read=NotRead("skipped", "special", "it is a pipe, socket or device, not a file"))
    return Entry(path, status.st_size)


def walk(root: Path, store_files: Collection[Path]) -> Iterator[Entry]:
    """Yield an entry for each file under `root`, and a single entry for each folder that is skipped or unreadable."""
    try:
        rules = tuple(rule for parent in _repository_parents(root) for rule in _read_gitignore(parent))
    except OSError as error:
        yield Entry(root, not_read=_unreadable(error))
        return
    stack: list[tuple[Path, _IgnoreRules]] = [(root, rules)]  # Folders can nest deeper than recursion could.
    while stack:
        path, rules = stack.pop()
        try:
            mode = path.lstat().st_mode
            if path != root and (not_read := _exclusion(path, mode, root, rules)):
                yield Entry(path, not_read=not_read)
            elif stat.S_ISDIR(mode):
                children, rules = sorted(path.iterdir(), reverse=True), rules + _read_gitignore(path)
                stack += [(child, rules) for child in children]
            else:
                yield file_entry(path, store_files)
        except OSError as error:
            yield Entry(path, not_read=_unreadable(error))


def _unreadable(error: OSError) -> NotRead:
    """Convert a walk's `error` to a `NotRead`. An unreadable .gitignore fails its folder, as it may exclude secrets."""
    not_read = failure(error)
    is_rules = str(error.filename).endswith(".gitignore")
    return not_read._replace(message=f"cannot read {error.filename}: {not_read.message}") if is_rules else not_read


def _exclusion(path: Path, mode: int, root: Path, rules: _IgnoreRules) -> NotRead | None:
    """Return the reason to skip `path`, if it is hidden, ignored, a link or a file of credentials."""
    if path.name.startswith("."):
        return NotRead("skipped", "hidden", "it is hidden")
    for folder, spec in reversed(rules):  # The nearest .gitignore with a matching pattern decides.
        ignored = spec.check_file(path.relative_to(folder).as_posix() + "/" * stat.S_ISDIR(mode)).include
        if ignored:
            return NotRead("skipped", "ignored", "a .gitignore file excludes it")
        if ignored is False:
            break
    if stat.S_ISLNK(mode):
        # A target inside the folder is found under its own name, so no link is followed and none can loop.
        where = "to another place in" if real_path(path).is_relative_to(root) else "that leads outside"
        return NotRead("skipped", "link", f"it is a link {where} the folder")
    if not stat.S_ISDIR(mode) and is_credential_file(path.name):
        return NotRead("skipped", "credentials", "it holds credentials, to judge by its name")
    return None


def _repository_parents(root: Path) -> list[Path]:
    """Return the folders above `root` in its Git repository, outermost first."""
    folders = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[top:0:-1]


def _read_gitignore(folder: Path) -> _IgnoreRules:
    file = folder / ".gitignore"
    if not file.is_file():
        return ()
    lines = os.fsdecode(file.read_bytes()).removeprefix("\ufeff").splitlines()
    # In Git "a/**" does not match the folder itself, so that "!a/b" can work. "a/*" has the same effect here.
    patterns = [line.removesuffix("*") if line.endswith("/**") and line[0] != "!" else line for line in lines]
    return ((folder, GitIgnoreSpec.from_lines(filter(_is_pattern, patterns))),)


def _is_pattern(line: str) -> bool:
    """Return whether `line` is a valid .gitignore pattern. Git treats a malformed pattern as matching nothing."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
