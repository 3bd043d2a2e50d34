"""The files in a folder that are worth reading, in a stable order.

The privacy and scope that folders were ingested with, which their new files take.

The store has no row for a folder. Each file's mark names the folder whose ingest made it private or gave it its scope,
so a file that was named by itself says nothing about its neighbours.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec

from reverie._client.ingest.paths import Disks, Mark, printable, real, short_hash, source_name
from reverie._documents.redaction import is_credential_file
from reverie._protocol.ingest import Filing, KnownFile

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]


class Passed(NamedTuple):
    """Why a path is not read."""

    outcome: Literal["skipped", "failed"]
    reason: str
    message: str


class Entry(NamedTuple):
    path: Path
    size: int = 0
    passed: Passed | None = None


class Root(NamedTuple):
    """A path that the caller gave, and what the store calls it."""

    path: Path
    name: str
    is_folder: bool
    entries: list[Entry]
    given: Path

    @property
    def is_labelled(self) -> bool:
        """Whether the caller gave it a source other than its path."""
        return self.name != self.path.as_posix()

    @property
    def folder(self) -> str | None:
        """The source of the folder that is read, or that a named file is in. A labelled file is in none."""
        if self.is_folder:
            return self.source_of(self.path)
        return None if self.is_labelled else source_name(self.path.parent.as_posix())

    def source_of(self, path: Path) -> str:
        below = path.relative_to(self.path).as_posix()
        return source_name(self.name if below == "." else f"{self.name.rstrip('/')}/{below}")

    def name_of(self, path: Path) -> str:
        """Return the file name that gives an entry's format. A link may have the extension that its target lacks."""
        return printable(path.name if self.is_folder or path.suffix else self.given.name)


def failure(error: OSError) -> Passed:
    reason = "not_found" if isinstance(error, FileNotFoundError) else "unreadable"
    return Passed("failed", reason, error.strerror or str(error))


def examine(path: Path, own: Collection[Path]) -> Entry:
    """A path that is no folder. `own` are the store's files: even to open one would drop SQLite's locks on it."""
    if path in own:
        return Entry(path, passed=Passed("skipped", "store", "it is part of the store itself"))
    try:
        status = path.stat()
    except OSError as error:
        return Entry(path, passed=failure(error))
    if not stat.S_ISREG(status.st_mode):
        return Entry(path, passed=Passed("skipped", "special", "it is a pipe, socket or device, not a file"))
    return Entry(path, status.st_size)


def walk(root: Path, own: Collection[Path]) -> Iterator[Entry]:
    """Everything in a real folder. A folder that is passed over is one entry."""
    try:
        rules = tuple(rule for parent in _repository_parents(root) for rule in _rules_of(parent))
    except OSError as error:
        yield Entry(root, passed=_closed(error))
        return
    waiting: list[tuple[Path, Rules]] = [(root, rules)]  # A stack, since folders can nest deeper than calls can.
    while waiting:
        path, rules = waiting.pop()
        try:
            mode = path.lstat().st_mode
            if path != root and (passed := _passed(path, mode, root, rules)):
                yield Entry(path, passed=passed)
            elif stat.S_ISDIR(mode):
                children, rules = sorted(path.iterdir(), reverse=True), rules + _rules_of(path)
                waiting += [(child, rules) for child in children]
            elif is_credential_file(path.name):
                yield Entry(path, passed=Passed("skipped", "credentials", "it holds credentials, to judge by its name"))
            else:
                yield examine(path, own)
        except OSError as error:
            yield Entry(path, passed=_closed(error))


def _closed(error: OSError) -> Passed:
    """Without its rules a folder is not read at all, since they may be what keeps its secrets out."""
    passed = failure(error)
    is_rules = str(error.filename).endswith(".gitignore")
    return passed._replace(message=f"cannot read {error.filename}: {passed.message}") if is_rules else passed


def _passed(path: Path, mode: int, root: Path, rules: Rules) -> Passed | None:
    if path.name.startswith("."):
        return Passed("skipped", "hidden", "it is hidden")
    for folder, spec in reversed(rules):  # The nearest file that has a say decides.
        ignored = spec.check_file(path.relative_to(folder).as_posix() + "/" * stat.S_ISDIR(mode)).include
        if ignored:
            return Passed("skipped", "ignored", "a .gitignore file excludes it")
        if ignored is False:
            break
    if stat.S_ISLNK(mode):
        # What a link inside the folder leads to is met under its own name, so none is followed and none can loop.
        where = "to another place in" if real(path).is_relative_to(root) else "that leads outside"
        return Passed("skipped", "link", f"it is a link {where} the folder")
    return None


def _repository_parents(root: Path) -> list[Path]:
    """The folders above this one in its repository, outermost first."""
    line = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(line) if os.path.lexists(folder / ".git")), 0)
    return line[top:0:-1]


def _rules_of(folder: Path) -> Rules:
    file = folder / ".gitignore"
    if not file.is_file():
        return ()
    lines = os.fsdecode(file.read_bytes()).removeprefix("\ufeff").splitlines()
    # In Git "a/**" leaves the folder itself alone, so that "!a/b" can work. "a/*" does too, and reaches as far.
    patterns = [line.removesuffix("*") if line.endswith("/**") and line[0] != "!" else line for line in lines]
    return ((folder, GitIgnoreSpec.from_lines(filter(_is_pattern, patterns))),)


def _is_pattern(line: str) -> bool:
    """Git takes a malformed line to match nothing."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


class Folders:
    """`files` are the stored files by their present source, and `gone` the sources that are no longer on disk."""

    def __init__(self, disks: Disks, files: Mapping[str, KnownFile], gone: Collection[str]) -> None:
        self._disks, self._files = disks, files
        self._private: set[PurePosixPath] = set()
        self._scopes: dict[PurePosixPath, set[str]] = defaultdict(set)
        current = defaultdict(list)
        for source, file in files.items():
            if file.is_current:
                current[PurePosixPath(source).parent].append(file)
        in_use = {above for folder in current for above in (folder, *folder.parents)}
        for source, file in files.items():
            mark = Mark.parse(file.disk or "")
            folder = self._find(mark.private_by, source) if file.is_private else None
            if folder and (file.is_current or folder not in in_use):
                self._private.add(folder)
            # A scope gives a file more readers, and a folder that was emptied may be in use for someone else now.
            if file.is_current and source not in gone and (folder := self._find(mark.scoped_by, source)):
                self._scopes[folder].add(file.scope)
        # Loaded and older records have no marks, so only their number suggests that the whole folder was meant.
        self._private.update(
            folder
            for folder, own in current.items()
            if len(own) > 1 and all(file.is_private and file.disk is None for file in own)
        )

    def for_new_file(self, filing: Filing) -> Filing:
        """Return the filing with the options that it leaves out taken from the file's folders."""
        if filing.private is None and self._private_above(filing.source):
            filing = filing.model_copy(update={"private": True})
        if filing.scope is None and filing.source not in self._files and (folder := self._scoped_above(filing.source)):
            filing = filing.model_copy(update={"scope": next(iter(self._scopes[folder]))})
        return filing

    def mark(self, root: Root, path: Path, given: Filing) -> Mark:
        """Return a file's mark, for an ingest with the options that the caller gave."""
        walked = [PurePosixPath(root.source_of(root.path))] if root.is_folder else []
        private = self._private_above(given.source) + (walked if given.private else [])
        scoped = self._scoped_above(given.source) if given.scope is None else next(iter(walked), None)
        return self._disks.mark(path)._replace(
            private_by="-".join(self._names(min(private))) if private else "",
            scoped_by="-".join(self._names(scoped)) if scoped else "",
        )

    def _private_above(self, source: str) -> list[PurePosixPath]:
        return [folder for folder in PurePosixPath(source).parents if folder in self._private] if self._private else []

    def _scoped_above(self, source: str) -> PurePosixPath | None:
        """Return the nearest folder that was given a scope, unless its files disagree about which."""
        above = PurePosixPath(source).parents if self._scopes else ()
        nearest = next((folder for folder in above if folder in self._scopes), None)
        return nearest if nearest and len(self._scopes[nearest]) == 1 else None

    def _names(self, folder: PurePosixPath) -> list[str]:
        """Return a folder's hashes: one lasts when the folder is made again, and one when it is renamed."""
        identity = self._disks.folder_identity(Path(folder)) if Path(folder).is_absolute() else ""
        return [short_hash(str(folder)), *([identity] if identity else [])]

    def _find(self, names: str, source: str) -> PurePosixPath | None:
        """Return the folder that a mark names, if the file is still in it."""
        above = PurePosixPath(source).parents if names else ()
        return next((folder for folder in above if any(name in names for name in self._names(folder))), None)
