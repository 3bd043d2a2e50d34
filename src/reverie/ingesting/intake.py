"""One call of `ingest`: what it was given, each document in turn, and the report."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from reverie.documents.parts import Document
from reverie.errors import InvalidInput
from reverie.files import as_path
from reverie.handle import Handle
from reverie.ingesting import syncing, walking
from reverie.ingesting.naming import printable, real, source_name
from reverie.records import Progress
from reverie.reports import Ingested, IngestedFile
from reverie.requests.documents import Filing, ListSources, StreamOptions, Survey

_BLOCK = 1_000_000
#: Any folder has such files, so they are failures only when they are asked for by name.
_NOT_DOCUMENTS = ("binary", "unsupported")


class _Options(StreamOptions):
    prune: bool = False


class _Root(NamedTuple):
    """A path that the caller gave, and what the store calls it."""

    path: Path
    name: str
    is_folder: bool
    entries: list[walking.Entry]
    given: Path

    def source_of(self, path: Path) -> str:
        below = path.relative_to(self.path).as_posix()
        return source_name(self.name if below == "." else f"{self.name.rstrip('/')}/{below}")


def ingest(
    handle: Handle, what: object, progress: Callable[[Progress], object] | None, options: Mapping[str, Any]
) -> Ingested:
    intake = _Intake(handle, _checked(options), progress)
    if isinstance(what, str | os.PathLike) or hasattr(what, "read"):
        return Ingested(list(intake.files([what])))
    if isinstance(what, bytes | bytearray | Mapping) or not isinstance(what, Iterable):
        raise InvalidInput(f"ingest takes a path, a stream, or a list of paths or messages, not {type(what).__name__}")
    items = list(what)
    are_files = [isinstance(item, str | os.PathLike) or hasattr(item, "read") for item in items]
    if any(are_files) and not all(are_files):
        raise InvalidInput('the list mixes paths and messages; a message is a dict with "role" and "content"')
    return Ingested([] if not items else list(intake.files(items)) if all(are_files) else [intake.messages(items)])


def _checked(given: Mapping[str, Any]) -> _Options:
    options = _Options.of(**given)
    if options.kind or options.speaker:
        raise InvalidInput("ingest takes no kind or speaker: each passage has its own")
    if options.dataset and options.session:
        raise InvalidInput("a session is in no dataset, so give dataset or session, not both")
    if options.encoding:
        try:
            "".encode(options.encoding)
        except LookupError:
            raise InvalidInput(f"{options.encoding!r} is not a text encoding, such as utf-8 or cp1252") from None
    return options


class _Intake:
    def __init__(self, handle: Handle, options: _Options, progress: Callable[[Progress], object] | None) -> None:
        if progress is not None and not callable(progress):
            raise InvalidInput(f"progress must be a function, not {type(progress).__name__}")
        self._handle, self._options, self._progress = handle, options, progress
        self._done = self._total = 0
        self._seen: set[str] = set()
        self._own = {Path(f"{handle.transport}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}
        handle.send(Survey(filing=self._filing("any")))  # Rights are checked before anything is read.

    def _filing(self, source: str) -> Filing:
        shared = {name: value for name, value in self._options if name in Filing.model_fields}
        return Filing.of(**shared | {"source": source})

    def _advance(self, size: int) -> syncing.Advance:
        """Reports progress through the next `size` bytes."""
        start, self._done = self._done, self._done + size

        def advance(share: float) -> None:
            if self._progress:
                done = start + int(size * share)
                self._progress(Progress(done, self._total - done))

        return advance

    def messages(self, messages: Sequence[Any]) -> IngestedFile:
        name = self._options.source or self._options.name or self._options.thread
        self._total = len(messages)
        filing, advance = self._filing(source_name(name or "messages")), self._advance(len(messages))
        return syncing.sync_messages(self._handle, filing, messages, advance, is_named=name is not None)

    def files(self, items: Sequence[Any]) -> Iterator[IngestedFile]:
        streams = [item for item in items if hasattr(item, "read")]
        if self._options.thread:
            raise InvalidInput("thread is for a list of messages; a file's thread is named after its source")
        if self._options.source and len(items) > 1:
            raise InvalidInput("source names one file, folder or stream; ingest the others separately")
        if self._options.name and len(streams) != 1:
            raise InvalidInput("name is for one stream; a file has its own")
        roots = [self._root(as_path(item)) for item in items if not hasattr(item, "read")]
        self._total = sum(entry.size for root in roots for entry in root.entries)
        for root in roots:
            yield from filter(None, (self._entry(root, entry) for entry in root.entries))
            if root.is_folder:
                yield from self._missing(root)
        yield from map(self._stream, streams)

    def _root(self, given: Path) -> _Root:
        path = real(given)
        is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises where access is denied.
        entries = list(walking.walk(path, self._own)) if is_folder else [walking.examine(path, self._own)]
        return _Root(path, self._options.source or path.as_posix(), is_folder, entries, given)

    def _entry(self, root: _Root, entry: walking.Entry) -> IngestedFile | None:
        source, advance = root.source_of(entry.path), self._advance(entry.size)
        if entry.passed:
            report = IngestedFile(source, *entry.passed)
            return report if root.is_folder else replace(report, outcome="failed")
        if source in self._seen:
            advance(1)
            return None
        self._seen.add(source)
        name = entry.path.name if root.is_folder or entry.path.suffix else root.given.name
        try:
            stream = entry.path.open("rb")
        except OSError as error:
            report = IngestedFile(source, *walking.failure(error))
        else:
            with stream:
                document = Document(stream, printable(name), self._options.encoding)
                report = syncing.sync_file(self._handle, self._filing(source), document, advance)
        advance(1)
        if root.is_folder and report.reason in _NOT_DOCUMENTS and not report.passages:
            return replace(report, outcome="skipped")
        return report

    def _missing(self, root: _Root) -> Iterator[IngestedFile]:
        """Files that the store has and the folder no longer does. One in a folder that was not read may still exist."""
        filing = self._filing(root.source_of(root.path))
        met = {root.source_of(entry.path) for entry in root.entries}
        failed = [entry.path for entry in root.entries if entry.passed and entry.passed.outcome == "failed"]
        closed = tuple(f"{root.source_of(path)}/" for path in failed)
        for source in syncing.pages(lambda skip: self._handle.send(ListSources(filing=filing, skip=skip))):
            path = root.path / source.removeprefix(filing.source).lstrip("/")
            if source in met or source in self._seen or source.startswith(closed) or not _is_gone(path):
                continue
            self._seen.add(source)
            if self._options.prune:
                yield IngestedFile(source, "pruned", retired=syncing.retire(self._handle, self._filing(source), {}))
            else:
                yield IngestedFile(source, "missing", "deleted", "the file is gone; prune retires its passages")

    def _stream(self, stream: IO[Any]) -> IngestedFile:
        own = getattr(stream, "name", None)
        path = Path(own) if isinstance(own, str) and os.path.isfile(own) else None  # noqa: PTH113
        name, source = self._options.name, self._options.source or self._options.name
        encoding = self._options.encoding
        with syncing.spool() as copy:
            digest = hashlib.blake2b(digest_size=8)
            try:
                while block := stream.read(_BLOCK):
                    if isinstance(block, str):
                        block, encoding = block.encode(errors="surrogatepass"), "utf-8"
                    copy.write(block)
                    digest.update(block)
            except (OSError, ValueError) as error:
                return IngestedFile(source_name(source or "stream"), "failed", "unreadable", printable(str(error)))
            # With no name, other text is another document, and not a new version of this one.
            source = source or (real(path).as_posix() if path else f"stream-{digest.hexdigest()}")
            name = name or (path.name if path else Path(source).name if self._options.source else "stream")
            self._total += copy.tell()
            document = Document(copy, printable(name), encoding)
            filing = self._filing(source_name(source))
            return syncing.sync_file(self._handle, filing, document, self._advance(copy.tell()))


def _is_gone(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
