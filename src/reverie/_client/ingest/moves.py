"""Compares the files on disk with the stored ones, to find those that are new, moved or deleted.

Similar text never counts as a move, since a new file is often another document from the same template, and a wrong move
would change who can read it and what an erasure removes. A new file that resembles a private one is only made private.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from reverie._client.ingest import sync
from reverie._client.ingest.paths import DiskMark, Disks, disk_identity, is_empty, short_hash, surviving_folder
from reverie._client.ingest.walk import Root
from reverie._documents.model import Document, Part
from reverie._documents.redaction import Redactor
from reverie._protocol.ingest import BATCH, Digest, Filing, FindPrivate, KnownFile, ListSources, Sketch, Survey
from reverie._text import similarity
from reverie._transport.handle import Handle

#: Git detects a rename at 0.5. Two one-line notes of the same form reach that, so this is a little higher.
_MIN_SIMILARITY = 0.6
#: Comparing this many pairs of files takes some seconds. Beyond it, only files with the same name are compared.
_MAX_PAIRS = 250_000
#: Matches a source that was escaped, redacted or cut, and so differs from its file's path.
_ALTERED = re.compile(r"\\|~[0-9a-f]{16}$")
_ELSEWHERE = "the file is not here, but it was ingested from another machine, disk or stream"
_EMPTY = "the folder is empty, and may not be mounted"


@dataclass(eq=False)
class _GoneFile:
    """A file that was ingested earlier and is missing from its path on disk."""

    known: KnownFile
    mark: DiskMark
    path: Path
    #: It was in a folder that is being ingested, under this name or an earlier one, or it was given by name.
    is_inside: bool
    #: The reason to doubt that it was deleted, such as an unmounted disk.
    doubt: str | None


@dataclass(eq=False)
class _NewFile:
    """A file on disk that has no current records in the store. Read errors are left for its ingest to report."""

    source: str
    path: Path
    name: str
    encoding: str | None

    def fingerprint(self) -> int | None:
        with suppress(OSError), self.path.open("rb") as stream:
            return sync.content_hash(stream)
        return None

    @cached_property
    def sketch(self) -> list[int]:
        return similarity.sketch(islice(self.texts(), similarity.SKETCHED_PASSAGES))

    def texts(self) -> Iterator[str]:
        with suppress(Exception), self.path.open("rb") as stream:
            parts = sync.parse(Document(stream, self.name, self.encoding), Redactor())
            yield from (part.text for part in parts if isinstance(part, Part))


class FileChanges:
    """Detects which files under `roots` were added, moved or deleted since the last ingest. It writes nothing."""

    def __init__(
        self, handle: Handle, destination: Filing, roots: Sequence[Root], disks: Disks, encoding: str | None
    ) -> None:
        self._handle, self._destination, self._disks = handle, destination, disks
        self._folders = [root for root in roots if root.is_folder]
        self._found = {root.source_of(entry.path): (root, entry) for root in roots for entry in root.entries}
        #: The earlier source of each file that has moved, by its new one.
        self.moved: dict[str, str] = {}
        self._moved_from: set[str] = set()
        #: The sources of the stored files in these folders, current or not, that the walk did not find.
        self.not_found: list[str] = []
        #: The sources of the new files that resemble a private file which is gone.
        self._like_private: set[str] = set()

        known, current = self._list_stored(roots)
        self._new = {
            source: _NewFile(source, entry.path, root.name_of(entry.path), encoding)
            for source, (root, entry) in self._found.items()
            if root.folder and not entry.not_read and source not in current
        }
        self._gone = [gone for file in known if (gone := self._check_stored(file))]
        self._match_new()
        self._match_overwritten(current)
        unmatched = [gone for gone in self._gone if gone.known.source not in self._moved_from]
        #: The current files that are gone, each with the reason to doubt that it was deleted, if there is one.
        self.missing = {gone.known.source: gone.doubt for gone in unmatched if gone.is_inside and gone.known.is_current}
        files = {file.source: file for file in known}
        files |= {new: files.pop(old) for new, old in self.moved.items()}
        self.defaults = FolderDefaults(disks, files, {gone.known.source for gone in unmatched})

    def filing(self, source: str) -> Filing:
        """Return a `Filing` that only identifies the document `source` in this ingest's dataset or session."""
        return self._destination.model_copy(update={"source": source})

    def with_defaults(self, filing: Filing) -> Filing:
        """Return the ingest options `filing`, adding the privacy and scope that a new file inherits."""
        if filing.private is None and filing.source in self._like_private:
            filing = filing.model_copy(update={"private": True})
        return self.defaults.apply(filing) if filing.source in self._new else filing

    def was_moved_or_deleted(self, source: str) -> bool:
        return source in self._moved_from or (source in self.missing and not self.missing[source])

    @cached_property
    def withheld(self) -> set[str]:
        """The sources of the new files to skip, because another user stored them privately under an earlier name."""
        files = [(identity, source) for source, new in self._new.items() if (identity := disk_identity(new.path))]
        batches = (dict(files[start : start + BATCH]) for start in range(0, len(files), BATCH))
        requests = (FindPrivate(filing=self._destination, files=batch) for batch in batches)
        return {source for request in requests for source in self._handle.send(request)}

    def _list_stored(self, roots: Sequence[Root]) -> tuple[list[KnownFile], set[str]]:
        """Return the stored files to compare with `roots`, and the set of sources that have current records."""
        readable = [root.source_of(root.path) for root in roots if not (root.is_folder or root.entries[0].not_read)]
        current = {source for source in readable if self._handle.send(Survey(filing=self.filing(source))).passages}
        if not (self._folders or any(root.folder and root.source_of(root.path) not in current for root in roots)):
            return [], current  # Only single files were given, and none of them can have moved.
        tops = {root.folder if root.is_labelled else Path(root.path.anchor).as_posix() for root in roots}
        requests = (ListSources(filing=self.filing(top)) for top in sorted(filter(None, tops)))
        known = [file for request in requests for file in sync.all_pages(self._handle, request)]
        return known, current | {file.source for file in known if file.is_current}

    def _check_stored(self, file: KnownFile) -> _GoneFile | None:
        """Return a `_GoneFile` if the stored `file` is missing from disk and relevant to this ingest, or else None."""
        root, entry = self._found.get(file.source, (None, None))
        if root and entry:
            if root.is_folder or not entry.not_read or surviving_folder(entry.path) != entry.path.parent:
                return None
            return self._gone_from(entry.path, file, root)
        for root in self._folders:
            if file.source.startswith(prefix := root.source_of(root.path).rstrip("/") + "/"):
                self.not_found.append(file.source)
                if file.source.startswith(self._unreadable_prefixes):
                    return None
                return self._gone_from(root.path / file.source.removeprefix(prefix), file, root)
        is_ours = file.is_own or DiskMark.parse(file.disk).folder in self._walked
        if self._new and is_ours and not _ALTERED.search(file.source):
            return self._gone_from(Path(file.source), file, None)
        return None

    @cached_property
    def _walked(self) -> dict[str, Path]:
        """The path of each folder that this ingest found files in, keyed by its `disk_identity` hash."""
        folders = {entry.path.parent for root in self._folders for entry in root.entries}
        return {identity: folder for folder in folders if (identity := self._disks.folder_identity(folder))}

    @cached_property
    def _unreadable_prefixes(self) -> tuple[str, ...]:
        skipped = ((source, entry.not_read) for source, (_, entry) in self._found.items())
        return tuple(f"{source}/" for source, reason in skipped if reason and reason.outcome == "failed")

    def _gone_from(self, path: Path, file: KnownFile, root: Root | None) -> _GoneFile | None:
        """Return a `_GoneFile` if `path` is missing, or else None. Its `doubt` is set if the disk may be unmounted."""
        if (folder := surviving_folder(path)) is None:
            return None
        mark, doubt = DiskMark.parse(file.disk), None
        is_here = file.is_own if file.disk is None else mark.volume == self._disks.volume(folder)
        if not is_here and root and root.is_labelled:  # `source=` says that this is the same folder, on any machine.
            is_here = bool(mark.volume) and not is_empty(folder)
        if not is_here:
            doubt = _ELSEWHERE
        elif root and folder in (root.path, root.path.parent) and is_empty(folder):
            doubt = None if mark.folder and mark.folder == self._disks.folder_identity(folder) else _EMPTY
        return _GoneFile(file, mark, path, root is not None, doubt)

    def _match_new(self) -> None:
        """Detect moves by pairing new files with missing ones: by content hash, then inode, then text, then folder."""
        if not (self._new and self._candidates()):
            return
        sizes = Counter(folder for gone in self._candidates() if gone.known.is_current for folder in gone.path.parents)
        pairs = self._pair(lambda gone: gone.known.fingerprint, _NewFile.fingerprint)
        pairs += self._pair(lambda gone: gone.mark.file, lambda new: disk_identity(new.path))
        names = {key for new in self._new.values() for key in (new.path.name, new.path.parent)}
        near = {gone for gone in self._gone if gone.known.is_current and names & {gone.path.name, gone.path.parent}}
        # Loaded and format 1 records have no fingerprint or mark, so only their text identifies them.
        unmarked = {gone for gone in near if gone.known.disk is None}
        pairs += self._pair(
            lambda gone: gone in unmarked and self._handle.send(Digest(filing=self.filing(gone.known.source))),
            lambda new: similarity.digest(new.texts()),
        )
        self._follow_folders(pairs, sizes)
        private = [
            gone
            for gone in self._gone
            if gone.known.is_private and gone.known.source not in self._moved_from
            if gone in near or (gone.is_inside and gone.known.is_current)
        ]
        self._like_private = self._similar_to(private)

    def _match_overwritten(self, current: set[str]) -> None:
        """Detect files that were renamed over another stored file, by comparing their `disk_identity` hashes."""
        by_identity = {gone.mark.file: gone for gone in self._candidates() if gone.mark.file and gone.known.is_current}
        for source, (_, entry) in self._found.items() if by_identity else ():
            if source in current and not entry.not_read and (gone := by_identity.pop(disk_identity(entry.path), None)):
                self._record_move(gone, source)

    def _candidates(self) -> list[_GoneFile]:
        """Return the missing files that may have moved: their disk is present, and no move is recorded for them yet."""
        return [gone for gone in self._gone if not gone.doubt and gone.known.source not in self._moved_from]

    def _record_move(self, gone: _GoneFile, source: str) -> None:
        self._new.pop(source, None)
        self._moved_from.add(gone.known.source)
        self.moved[source] = gone.known.source

    def _try_move(self, gone: _GoneFile, new: _NewFile) -> bool:
        """Record that the file `gone` moved to `new` and return True, unless either is already part of a move."""
        if is_free := new.source in self._new and gone.known.source not in self._moved_from:
            self._record_move(gone, new.source)
        return is_free

    def _pair(
        self, gone_key: Callable[[_GoneFile], Hashable], new_key: Callable[[_NewFile], Hashable]
    ) -> list[tuple[_GoneFile, _NewFile]]:
        """Record and return a move for each missing and new file with equal keys, preferring paths that end alike."""
        gone_by_key, new_by_key = defaultdict(list), defaultdict(list)
        for gone in self._candidates():
            if key := gone_key(gone):
                gone_by_key[key].append(gone)
        for new in self._new.values() if gone_by_key else ():
            if (key := new_key(new)) in gone_by_key:
                new_by_key[key].append(new)
        pairs = []
        for key, new_files in new_by_key.items():
            for depth in range(max(len(new.path.parts) for new in new_files), -1, -1):
                by_ending = defaultdict(list)
                for gone in sorted(gone_by_key[key], key=lambda gone: gone.known.is_current):
                    if gone.known.source not in self._moved_from:
                        by_ending[gone.path.parts[::-1][:depth]].append(gone)
                for new in new_files:
                    if (free := by_ending[new.path.parts[::-1][:depth]]) and self._try_move(free[-1], new):
                        pairs.append((free.pop(), new))
        return pairs

    def _follow_folders(self, pairs: list[tuple[_GoneFile, _NewFile]], sizes: Counter[Path]) -> None:
        """Detect renamed folders, and record a move for each unmatched file that has the same path within one.

        A folder counts as renamed if its inode is at a new path, or if `pairs` moves most of its files to one folder.
        """
        votes = Counter(rename for gone, new in pairs for rename in _renames(gone.path.parent, new.path.parent))
        renamed = {old: new for (old, new), count in votes.items() if 2 * count > sizes[old]}
        for gone in self._gone:
            if not gone.doubt and (folder := self._walked.get(gone.mark.folder)):
                renamed.update(_renames(gone.path.parent, folder))
        renamed = {
            old: new
            for old, new in renamed.items()
            if any(new.is_relative_to(root.path) for root in self._folders) and surviving_folder(old)
        }
        by_path = {new.path: new for new in self._new.values()}
        for gone in self._candidates():
            if old := next((folder for folder in gone.path.parents if folder in renamed), None):
                path = renamed[old] / gone.path.relative_to(old)
                if not (path in by_path and self._try_move(gone, by_path[path])):
                    gone.is_inside = gone.is_inside or surviving_folder(path) is not None

    def _similar_to(self, gone_files: list[_GoneFile]) -> set[str]:
        """Return the sources of the new files whose text resembles that of one of `gone_files`."""
        new_files = list(self._new.values())
        if len(gone_files) * len(new_files) <= _MAX_PAIRS:
            pairs = [(gone, new) for gone in gone_files for new in new_files]
        else:
            named = {new.path.parts[-depth:]: new for depth in (2, 1) for new in new_files}
            ends = ((gone, named.get(gone.path.parts[-2:]) or named.get(gone.path.parts[-1:])) for gone in gone_files)
            pairs = [(gone, new) for gone, new in ends if new]
        sketch = cache(lambda gone: self._handle.send(Sketch(filing=self.filing(gone.known.source))))
        return {new.source for gone, new in pairs if similarity.similarity(sketch(gone), new.sketch) >= _MIN_SIMILARITY}


def _renames(old: Path, new: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the pair of folders `old` and `new`, and then pairs of their parents for as long as the names match."""
    yield old, new
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
        yield old, new


class FolderDefaults:
    """The privacy and scope that folders were ingested with, which their new files inherit.

    The store has no row for a folder. Each file's `DiskMark` names the folder whose ingest made it private or gave it
    its scope, so a file that was ingested alone has no effect on its neighbours. `files` are the stored files by their
    present source, and `gone` the sources that are not on disk.
    """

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
            mark = DiskMark.parse(file.disk)
            folder = self._marked_folder(mark.private_by, source) if file.is_private else None
            if folder and (file.is_current or folder not in in_use):
                self._private.add(folder)
            # Deleted files pass on no scope: it adds readers, and their folder may now be used for someone else.
            if file.is_current and source not in gone and (folder := self._marked_folder(mark.scoped_by, source)):
                self._scopes[folder].add(file.scope)
        # Loaded and format 1 records have no marks, so their folder is private if it has several files, all private.
        self._private.update(
            folder
            for folder, own in current.items()
            if len(own) > 1 and all(file.is_private and file.disk is None for file in own)
        )

    def apply(self, filing: Filing) -> Filing:
        """Return a new file's ingest options `filing`, with unset `private` and `scope` inherited from its folders."""
        if filing.private is None and self._private_above(filing.source):
            filing = filing.model_copy(update={"private": True})
        if filing.scope is None and filing.source not in self._files and (folder := self._scoped_above(filing.source)):
            filing = filing.model_copy(update={"scope": next(iter(self._scopes[folder]))})
        return filing

    def mark(self, root: Root, path: Path, given: Filing) -> DiskMark:
        """Return the `DiskMark` for `path`, noting which folders set its privacy and scope. `given` has the options."""
        walked = [PurePosixPath(root.source_of(root.path))] if root.is_folder else []
        private = self._private_above(given.source) + (walked if given.private else [])
        scoped = self._scoped_above(given.source) if given.scope is None else next(iter(walked), None)
        return self._disks.mark(path)._replace(
            private_by="-".join(self._hashes(min(private))) if private else "",
            scoped_by="-".join(self._hashes(scoped)) if scoped else "",
        )

    def _private_above(self, source: str) -> list[PurePosixPath]:
        return [folder for folder in PurePosixPath(source).parents if folder in self._private] if self._private else []

    def _scoped_above(self, source: str) -> PurePosixPath | None:
        """Return the nearest folder above `source` that was given a scope, unless its files have several scopes."""
        above = PurePosixPath(source).parents if self._scopes else ()
        nearest = next((folder for folder in above if folder in self._scopes), None)
        return nearest if nearest and len(self._scopes[nearest]) == 1 else None

    def _hashes(self, folder: PurePosixPath) -> list[str]:
        """Return hashes of the folder's path and of its identity on disk, to recognise it if recreated or renamed."""
        identity = self._disks.folder_identity(Path(folder)) if Path(folder).is_absolute() else ""
        return [short_hash(str(folder)), *([identity] if identity else [])]

    def _marked_folder(self, marked: str, source: str) -> PurePosixPath | None:
        """Return the ancestor folder of `source` whose hash appears in the string `marked`, or None."""
        above = PurePosixPath(source).parents if marked else ()
        return next((folder for folder in above if any(part in marked for part in self._hashes(folder))), None)
