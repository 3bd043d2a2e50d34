"""Which stored files have been moved, and which deleted.

A move decides who reads a file and what an erasure takes, and a deleted file's successor is often another document
from the same template. So similar words never make a move. They only keep a new file private.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from reverie._client.ingest import paths, sync
from reverie._client.ingest.paths import Disks, Mark
from reverie._client.ingest.walk import Folders, Root
from reverie._documents.model import Document, Part
from reverie._documents.redaction import Redactor
from reverie._protocol.ingest import BATCH, Digest, Filing, FindPrivate, KnownFile, ListSources, Sketch, Survey
from reverie._text import similarity
from reverie._transport.handle import Handle

#: Git takes a half for a rename. Two one-line notes of the same form reach that, so this is a little more.
_ALIKE = 0.6
#: Likeness is tried for at most this many pairs of files, which takes some seconds.
_MOST_PAIRS = 250_000
#: A source that was escaped, redacted or cut is no longer its file's path.
_ALTERED = re.compile(r"\\|~[0-9a-f]{16}$")
_ELSEWHERE = "the file is not here, but it was ingested from another machine, disk or stream"
_EMPTY = "the folder is empty, and may not be mounted"


@dataclass(eq=False)
class _Gone:
    """A stored file that is no longer at its path."""

    known: KnownFile
    path: Path
    #: It was in a folder that is being read, under this name or an earlier one, or it was asked for by name.
    is_inside: bool
    doubt: str | None

    @property
    def mark(self) -> Mark:
        return Mark.parse(self.known.disk or "")


@dataclass(eq=False)
class _New:
    """A file that the store has nothing current of."""

    root: Root
    path: Path
    encoding: str | None

    @cached_property
    def fingerprint(self) -> int | None:
        try:
            with self.path.open("rb") as stream:
                return sync.content_hash(stream)
        except OSError:
            return None  # It is reported when its turn comes.

    @cached_property
    def sketch(self) -> list[int]:
        return similarity.sketch(islice(self._texts(), similarity.PASSAGES))

    def digest(self) -> str:
        return similarity.digest(self._texts())

    def _texts(self) -> Iterator[str]:
        with suppress(Exception), self.path.open("rb") as stream:  # A failure is reported when its turn comes.
            parts = sync.parts(Document(stream, self.root.name_of(self.path), self.encoding), Redactor())
            yield from (one.text for one in parts if isinstance(one, Part))


class Whereabouts:
    """Compares the paths that an ingest was given with the files that the store has. It changes nothing."""

    def __init__(
        self, handle: Handle, place: Filing, roots: Sequence[Root], disks: Disks, encoding: str | None
    ) -> None:
        self._handle, self._place, self._roots, self._disks = handle, place, roots, disks
        #: The earlier source of each file that has moved, by its new one.
        self.moved: dict[str, str] = {}
        #: New files that resemble a private one which has gone.
        self._like_private: set[str] = set()
        #: The stored files in these folders, current or not, that the walk did not meet.
        self.unmet: list[str] = []
        self._met = {root.source_of(one.path): (root, one) for root in roots for one in root.entries}
        self._stored = {root.source_of(root.path) for root in roots if not root.is_folder and self._is_as_stored(root)}
        known = self._known()
        current = {file.source for file in known if file.is_current} | self._stored
        self._new = {
            source: _New(root, entry.path, encoding)
            for source, (root, entry) in self._met.items()
            if root.folder and not entry.passed and source not in current
        }
        self._gone = [gone for file in known if (gone := self._examine(file))]
        self._sketches: dict[str, list[int]] = {}
        self._taken: set[str] = set()
        self._match()
        self._match_overwritten(current)
        self._gone = [gone for gone in self._gone if gone.known.source not in self._taken]
        #: The current files that are gone, each with the reason to doubt that it was deleted, if there is one.
        self.missing = {one.known.source: one.doubt for one in self._gone if one.is_inside and one.known.is_current}
        files = {file.source: file for file in known}
        files |= {new: files.pop(old) for new, old in self.moved.items()}
        self.folders = Folders(disks, files, {one.known.source for one in self._gone})

    def filing(self, source: str) -> Filing:
        return self._place.model_copy(update={"source": source})

    def with_readers(self, filing: Filing) -> Filing:
        """Return a new file's filing with the privacy and scope that it inherits, and any other as it is."""
        if filing.private is None and filing.source in self._like_private:
            filing = filing.model_copy(update={"private": True})
        return self.folders.for_new_file(filing) if filing.source in self._new else filing

    def is_accounted_for(self, source: str) -> bool:
        """Return whether a file that was not found has been moved, or surely deleted."""
        return self.missing.get(source, "") is None or source in self._taken

    @cached_property
    def withheld(self) -> set[str]:
        """The new files that another user keeps private under an earlier name, however they were edited since."""
        files = [(mark, source) for source, new in self._new.items() if (mark := paths.identity(new.path))]
        batches = (dict(files[start : start + BATCH]) for start in range(0, len(files), BATCH))
        return {
            source for batch in batches for source in self._handle.send(FindPrivate(filing=self._place, files=batch))
        }

    def _known(self) -> list[KnownFile]:
        """Return the stored files that these may have been. Named files that are all stored need none."""
        if not any(
            root.is_folder or (root.folder and root.source_of(root.path) not in self._stored) for root in self._roots
        ):
            return []
        tops = {root.folder if root.is_labelled else Path(root.path.anchor).as_posix() for root in self._roots}
        return [file for top in sorted(filter(None, tops)) for file in self._listing(top)]

    def _listing(self, folder: str) -> list[KnownFile]:
        return sync.pages(lambda skip: self._handle.send(ListSources(filing=self.filing(folder), skip=skip)))

    def _is_as_stored(self, root: Root) -> bool:
        filing = self.filing(root.source_of(root.path))
        return not root.entries[0].passed and self._handle.send(Survey(filing=filing)).passages > 0

    def _examine(self, file: KnownFile) -> _Gone | None:
        root, entry = self._met.get(file.source, (None, None))
        if root and entry:
            if root.is_folder or not entry.passed or paths.nearest_folder(entry.path) != entry.path.parent:
                return None
            return self._gone_from(entry.path, file, root)
        for root in self._folders:
            if file.source.startswith(prefix := root.source_of(root.path).rstrip("/") + "/"):
                self.unmet.append(file.source)
                if file.source.startswith(self._closed):
                    return None
                return self._gone_from(root.path / file.source.removeprefix(prefix), file, root)
        is_ours = file.is_own or Mark.parse(file.disk or "").folder in self._walked
        if self._new and is_ours and not _ALTERED.search(file.source):
            return self._gone_from(Path(file.source), file, None)
        return None

    @cached_property
    def _folders(self) -> list[Root]:
        return [root for root in self._roots if root.is_folder]

    @cached_property
    def _walked(self) -> dict[str, Path]:
        """The folders that were read, by their identity on disk."""
        folders = {entry.path.parent for root in self._folders for entry in root.entries}
        return {identity: folder for folder in folders if (identity := self._disks.folder_identity(folder))}

    @cached_property
    def _closed(self) -> tuple[str, ...]:
        """The folders that could not be read."""
        failed = (
            source for source, (_, entry) in self._met.items() if entry.passed and entry.passed.outcome == "failed"
        )
        return tuple(f"{source}/" for source in failed)

    def _gone_from(self, path: Path, file: KnownFile, root: Root | None) -> _Gone | None:
        if (folder := paths.nearest_folder(path)) is None:
            return None
        mark, doubt = Mark.parse(file.disk or ""), None
        if file.disk is None:
            is_here = file.is_own
        elif root and root.is_labelled:  # The label says that this is the folder, on whatever machine.
            is_here = mark.volume == self._disks.volume(folder) or bool(mark.volume and not paths.is_empty(folder))
        else:
            is_here = mark.volume == self._disks.volume(folder)
        if not is_here:
            doubt = _ELSEWHERE
        elif root and folder in (root.path, root.path.parent) and paths.is_empty(folder):
            doubt = None if mark.folder and mark.folder == self._disks.folder_identity(folder) else _EMPTY
        return _Gone(file, path, root is not None, doubt)

    def _match(self) -> None:
        """Pair new files with gone ones, by the strongest evidence first."""
        if not (self._new and self._candidates()):
            return
        sizes = Counter(folder for gone in self._candidates() if gone.known.is_current for folder in gone.path.parents)
        pairs = self._pair(lambda gone: gone.known.fingerprint, lambda new: new.fingerprint)
        pairs += self._pair(lambda gone: gone.mark.file, lambda new: paths.identity(new.path))
        # Records that were loaded, or stored by an earlier release, are known only by their words.
        names = {key for new in self._new.values() for key in (new.path.name, new.path.parent)}
        near = {gone for gone in self._gone if gone.known.is_current and names & {gone.path.name, gone.path.parent}}
        pairs += self._pair(lambda gone: gone in near and gone.known.disk is None and self._digest(gone), _New.digest)
        self._follow_folders(pairs, sizes)
        private = [
            gone
            for gone in self._gone
            if gone.known.is_private and gone.known.source not in self._taken
            if gone in near or (gone.is_inside and gone.known.is_current)
        ]
        self._like_private = {new.root.source_of(new.path) for new in self._alike(private)}

    def _match_overwritten(self, current: set[str]) -> None:
        """Follow files that were renamed onto others, which only the disk can tell."""
        gones = {one.mark.file: one for one in self._candidates() if one.mark.file and one.known.is_current}
        for source, (_, entry) in self._met.items() if gones else ():
            if source in current and not entry.passed and (gone := gones.pop(paths.identity(entry.path), None)):
                self._taken.add(gone.known.source)
                self.moved[source] = gone.known.source

    def _candidates(self) -> list[_Gone]:
        return [gone for gone in self._gone if not gone.doubt and gone.known.source not in self._taken]

    def _take(self, gone: _Gone, new: _New) -> bool:
        source = new.root.source_of(new.path)
        if source not in self._new or gone.known.source in self._taken:
            return False
        del self._new[source]
        self._taken.add(gone.known.source)
        self.moved[source] = gone.known.source
        return True

    def _pair(
        self, of_gone: Callable[[_Gone], Hashable], of_new: Callable[[_New], Hashable]
    ) -> list[tuple[_Gone, _New]]:
        """Pair the files that agree in a key. Among identical files, those whose paths end alike go together."""
        gones, news = defaultdict(list), defaultdict(list)
        for gone in self._candidates():
            if key := of_gone(gone):
                gones[key].append(gone)
        for new in self._new.values() if gones else ():
            if (key := of_new(new)) in gones:
                news[key].append(new)
        pairs = []
        for key, own in news.items():
            for depth in range(max(len(new.path.parts) for new in own), -1, -1):
                by_end = defaultdict(list)
                for gone in sorted(gones[key], key=lambda gone: gone.known.is_current):
                    if gone.known.source not in self._taken:
                        by_end[gone.path.parts[::-1][:depth]].append(gone)
                for new in own:
                    if (free := by_end[new.path.parts[::-1][:depth]]) and self._take(free[-1], new):
                        pairs.append((free.pop(), new))
        return pairs

    def _follow_folders(self, pairs: list[tuple[_Gone, _New]], sizes: Counter[Path]) -> None:
        """Treat the files of a renamed folder as if they had been in it under its new name all along.

        A folder was renamed if the disk says so, or if most of its files have turned up under another.
        """
        votes = Counter(folders for gone, new in pairs for folders in _ancestors(gone.path.parent, new.path.parent))
        renamed = {old: new for (old, new), count in votes.items() if 2 * count > sizes[old]}
        for gone in self._gone:
            if not gone.doubt and (folder := self._walked.get(gone.mark.folder)):
                renamed.update(_ancestors(gone.path.parent, folder))
        renamed = {
            old: new
            for old, new in renamed.items()
            if any(new.is_relative_to(root.path) for root in self._folders) and paths.nearest_folder(old)
        }
        by_path = {new.path: new for new in self._new.values()}
        for gone in self._candidates():
            if old := next((folder for folder in gone.path.parents if folder in renamed), None):
                path = renamed[old] / gone.path.relative_to(old)
                if not (path in by_path and self._take(gone, by_path[path])):
                    gone.is_inside = gone.is_inside or paths.nearest_folder(path) is not None

    def _alike(self, gones: list[_Gone]) -> list[_New]:
        """Return the new files that resemble one of these."""
        news = list(self._new.values())
        if len(gones) * len(news) <= _MOST_PAIRS:
            pairs = [(gone, new) for gone in gones for new in news]
        else:
            named = {new.path.parts[-2:]: new for new in news} | {new.path.parts[-1:]: new for new in news}
            ends = ((gone, named.get(gone.path.parts[-2:]) or named.get(gone.path.parts[-1:])) for gone in gones)
            pairs = [(gone, new) for gone, new in ends if new]
        return [new for gone, new in pairs if similarity.similarity(self._sketch(gone), new.sketch) >= _ALIKE]

    def _digest(self, gone: _Gone) -> str:
        return self._handle.send(Digest(filing=self.filing(gone.known.source)))

    def _sketch(self, gone: _Gone) -> list[int]:
        if (source := gone.known.source) not in self._sketches:
            self._sketches[source] = self._handle.send(Sketch(filing=self.filing(source)))
        return self._sketches[source]


def _shared_end(first: Path, second: Path) -> int:
    return len(
        list(takewhile(lambda names: names[0] == names[1], zip(first.parts[::-1], second.parts[::-1], strict=False)))
    )


def _ancestors(old: Path, new: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a folder and its new path, then their parents for as long as the names below those are the same."""
    yield from islice(zip((old, *old.parents), (new, *new.parents), strict=False), _shared_end(old, new) + 1)
