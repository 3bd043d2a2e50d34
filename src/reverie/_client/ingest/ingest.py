"""One call of `Memory.ingest`: checks the arguments, ingests each document in turn, and builds the report."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from reverie._client.ingest import sync, walk
from reverie._client.ingest.moves import FileChanges
from reverie._client.ingest.paths import Disks, printable, real_path, source_name
from reverie._client.ingest.walk import Root
from reverie._documents.model import Document
from reverie._protocol.ingest import Filing, Move, StreamOptions, Survey
from reverie._transport.handle import Handle
from reverie._types.files import as_path
from reverie._types.records import Progress
from reverie._types.reports import Ingested, IngestedFile
from reverie.errors import InvalidInput

_READ_BYTES = 1_000_000
#: Most folders have files that fail for these reasons, so those count as skipped unless they were given by name.
_NOT_DOCUMENTS = ("binary", "unsupported", "export")


class _Options(StreamOptions):
    prune: bool | None = None


def ingest(
    handle: Handle, what: object, progress: Callable[[Progress], object] | None, options: Mapping[str, Any]
) -> Ingested:
    call = _Ingest(handle, _Options.of(**options), progress)
    if _is_file(what):
        what = [what]
    if isinstance(what, bytes | bytearray | Mapping) or not isinstance(what, Iterable):
        raise InvalidInput(f"ingest takes a path, a stream, or a list of paths or messages, not {type(what).__name__}")
    items = list(what)
    if all(map(_is_file, items)):
        return Ingested(list(call.files(items)) if items else [])
    if any(map(_is_file, items)):
        raise InvalidInput('the list mixes paths and messages; a message is a dict with "role" and "content"')
    return Ingested([call.messages(items)])


def _is_file(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(item, "read")


class _Ingest:
    """The options and progress of one `Memory.ingest` call. Its methods return an `IngestedFile` for each document."""

    def __init__(self, handle: Handle, options: _Options, progress: Callable[[Progress], object] | None) -> None:
        if options.dataset and options.session:
            raise InvalidInput("a session is in no dataset, so give dataset or session, not both")
        try:
            "".encode(options.encoding or "utf-8")
        except LookupError:
            raise InvalidInput(f"{options.encoding!r} is not a text encoding, such as utf-8 or cp1252") from None
        if progress is not None and not callable(progress):
            raise InvalidInput(f"progress must be a function, not {type(progress).__name__}")
        self._handle, self._options, self._progress = handle, options, progress
        self._done = self._total = 0
        self._seen: set[str] = set()
        self._disks = Disks()
        self._store_files = {Path(f"{handle.transport}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}
        handle.send(Survey(filing=self._filing("any")))  # Rights are checked before anything is read.

    def _filing(self, source: str) -> Filing:
        shared = {name: value for name, value in self._options if name in Filing.model_fields}
        return Filing.of(**shared | {"source": source})

    def _track_progress(self, size: int) -> sync.Advance:
        """Return a callback that reports progress, given the fraction done of the next `size` bytes or messages."""
        start, self._done = self._done, self._done + size

        def advance(share: float) -> None:
            if self._progress:
                done = start + int(size * share)
                self._progress(Progress(done, self._total - done))

        return advance

    def messages(self, messages: Sequence[Any]) -> IngestedFile:
        name = self._options.source or self._options.name or self._options.thread
        self._total = len(messages)
        filing, advance = self._filing(source_name(name or "messages")), self._track_progress(len(messages))
        return sync.sync_messages(self._handle, filing, messages, advance, is_named=name is not None)

    def files(self, items: Sequence[Any]) -> Iterator[IngestedFile]:
        streams = [item for item in items if hasattr(item, "read")]
        if self._options.thread:
            raise InvalidInput("thread is for a list of messages; a file's thread is named after its source")
        if self._options.source and len(items) > 1:
            raise InvalidInput("source names one file, folder or stream; ingest the others separately")
        if self._options.name and len(streams) != 1:
            raise InvalidInput("name is for one stream; a file has its own")
        roots = [self._list_root(as_path(item)) for item in items if not hasattr(item, "read")]
        self._total = sum(entry.size for root in roots for entry in root.entries)
        destination = Filing.of(source="/", dataset=self._options.dataset, session=self._options.session)
        changes = FileChanges(self._handle, destination, roots, self._disks, self._options.encoding)
        for root in roots:
            yield from filter(None, (self._ingest_entry(root, entry, changes) for entry in root.entries))
        yield from self._prune_missing(changes)
        yield from map(self._ingest_stream, streams)

    def _list_root(self, given: Path) -> Root:
        path = real_path(given)
        is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises where access is denied.
        entries = list(walk.walk(path, self._store_files)) if is_folder else [walk.file_entry(path, self._store_files)]
        return Root(path, self._options.source or path.as_posix(), is_folder, entries, given)

    def _ingest_entry(self, root: Root, entry: walk.Entry, changes: FileChanges) -> IngestedFile | None:
        """Ingest one file under `root`. Return None if it is listed twice, or is reported as moved or deleted."""
        source, advance = root.source_of(entry.path), self._track_progress(entry.size)
        if entry.not_read:
            if changes.was_moved_or_deleted(source) and not root.is_folder and self._options.prune is not False:
                return None
            sync.hide(self._handle, self._filing(source))
            report = IngestedFile(source, *entry.not_read)
            return report if root.is_folder else replace(report, outcome="failed")
        if source in self._seen:
            advance(1)
            return None
        self._seen.add(source)
        filing = self._filing(source)
        if earlier := changes.moved.get(source):
            self._handle.send(Move(filing=changes.filing(earlier), to=source))
        if filing.private is None and source in changes.withheld:
            advance(1)
            return sync.withheld_report(source)
        provenance = sync.Provenance(root.folder, str(changes.defaults.mark(root, entry.path, filing)))
        filing = changes.with_defaults(filing)
        try:
            stream = entry.path.open("rb")
        except OSError as error:
            sync.hide(self._handle, filing)
            report = IngestedFile(source, *walk.failure(error))
        else:
            with stream:
                document = Document(stream, root.name_of(entry.path), self._options.encoding)
                report = sync.sync_file(self._handle, filing, document, provenance, advance)
        advance(1)
        if earlier and report.outcome in ("added", "updated", "unchanged"):
            return replace(report, outcome="moved", message=f"it was {earlier}")
        if root.is_folder and report.reason in _NOT_DOCUMENTS and not report.passages:
            return replace(report, outcome="skipped")
        return report

    def _prune_missing(self, changes: FileChanges) -> Iterator[IngestedFile]:
        """Supersede the passages of deleted files, or only report the files as missing, depending on `prune`."""
        for source in changes.not_found if self._options.private else ():
            sync.hide(self._handle, self._filing(source))
        for source, doubt in changes.missing.items():
            if self._options.prune or (self._options.prune is None and not doubt):
                yield IngestedFile(source, "pruned", retired=sync.retire_all(self._handle, changes.filing(source)))
            else:
                message = f"{doubt or 'the file is gone'}; prune retires its passages"
                yield IngestedFile(source, "missing", "deleted", message)

    def _ingest_stream(self, stream: IO[Any]) -> IngestedFile:
        """Ingest a stream, storing it under the `source` or `name` option, else its path, else a hash of its bytes."""
        opened = getattr(stream, "name", None)
        path = Path(opened) if isinstance(opened, str) and os.path.isfile(opened) else None  # noqa: PTH113
        name, source, encoding = self._options.name, self._options.source, self._options.encoding
        with SpooledTemporaryFile(sync.SPOOL_BYTES) as copy:
            try:
                while block := stream.read(_READ_BYTES):
                    if isinstance(block, str):
                        block, encoding = block.encode(errors="surrogatepass"), "utf-8"
                    copy.write(block)
            except (OSError, ValueError) as error:
                source = source_name(source or name or "stream")
                return IngestedFile(source, "failed", "unreadable", printable(str(error)))
            provenance = sync.Provenance(is_known_by_text=bool(name and not source))
            source = source or name
            if path and not source:
                source = (real := real_path(path)).as_posix()
                provenance = sync.Provenance(source_name(real.parent.as_posix()), str(self._disks.mark(real)))
            name = name or (path.name if path else Path(source).name if source else "stream")
            self._total += copy.tell()
            advance = self._track_progress(copy.tell())
            filing = self._filing(source_name(source or f"stream-{sync.short_digest(copy)}"))
            return sync.sync_file(self._handle, filing, Document(copy, printable(name), encoding), provenance, advance)
