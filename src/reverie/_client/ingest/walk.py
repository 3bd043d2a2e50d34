"""The files in a folder that are worth reading, in a stable order."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec

from reverie._client.ingest.naming import printable, real, source_name
from reverie._documents.credential_files import is_credential_file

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
