"""One call of `ingest`: what it was given, each document in turn, and the report."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from reverie._client.ingest import sync, walk
from reverie._client.ingest.moves import Whereabouts
from reverie._client.ingest.paths import Disks, printable, real, source_name
from reverie._client.ingest.walk import Root
from reverie._documents.model import Document
from reverie._protocol.ingest import Filing, Move, StreamOptions, Survey
from reverie._transport.handle import Handle
from reverie._types.files import as_path
from reverie._types.records import Progress
from reverie._types.reports import Ingested, IngestedFile
from reverie.errors import InvalidInput

_BLOCK = 1_000_000
#: Any folder has such files, so they are failures only when they are asked for by name.
_NOT_DOCUMENTS = ("binary", "unsupported", "export")


class _Options(StreamOptions):
    prune: bool | None = None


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
        self._disks = Disks()
        self._own = {Path(f"{handle.transport}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")}
        handle.send(Survey(filing=self._filing("any")))  # Rights are checked before anything is read.

    def _filing(self, source: str) -> Filing:
        shared = {name: value for name, value in self._options if name in Filing.model_fields}
        return Filing.of(**shared | {"source": source})

    def _advance(self, size: int) -> sync.Advance:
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
        return sync.sync_messages(self._handle, filing, messages, advance, is_named=name is not None)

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
        anywhere = Filing.of(source="/", dataset=self._options.dataset, session=self._options.session)
        files = Whereabouts(self._handle, anywhere, roots, self._disks, self._options.encoding)
        for root in roots:
            yield from filter(None, (self._entry(root, entry, files) for entry in root.entries))
        yield from self._missing(files)
        yield from map(self._stream, streams)

    def _root(self, given: Path) -> Root:
        path = real(given)
        is_folder = os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises where access is denied.
        entries = list(walk.walk(path, self._own)) if is_folder else [walk.examine(path, self._own)]
        return Root(path, self._options.source or path.as_posix(), is_folder, entries, given)

    def _entry(self, root: Root, entry: walk.Entry, files: Whereabouts) -> IngestedFile | None:
        source, advance = root.source_of(entry.path), self._advance(entry.size)
        if entry.passed:
            if files.is_accounted_for(source) and not root.is_folder and self._options.prune is not False:
                return None
            sync.hide(self._handle, self._filing(source))
            report = IngestedFile(source, *entry.passed)
            return report if root.is_folder else replace(report, outcome="failed")
        if source in self._seen:
            advance(1)
            return None
        self._seen.add(source)
        filing = self._filing(source)
        if earlier := files.moved.get(source):
            self._handle.send(Move(filing=files.filing(earlier), to=source))
        if filing.private is None and source in files.withheld:
            advance(1)
            return sync.withheld(source)
        origin = sync.Provenance(root.folder, str(files.folders.mark(root, entry.path, filing)))
        filing = files.with_readers(filing)
        try:
            stream = entry.path.open("rb")
        except OSError as error:
            sync.hide(self._handle, filing)
            report = IngestedFile(source, *walk.failure(error))
        else:
            with stream:
                document = Document(stream, root.name_of(entry.path), self._options.encoding)
                report = sync.sync_file(self._handle, filing, document, origin, advance)
        advance(1)
        if earlier and report.outcome in ("added", "updated", "unchanged"):
            return replace(report, outcome="moved", message=f"it was {earlier}")
        if root.is_folder and report.reason in _NOT_DOCUMENTS and not report.passages:
            return replace(report, outcome="skipped")
        return report

    def _missing(self, files: Whereabouts) -> Iterator[IngestedFile]:
        """Retire or report the files that the store has and their folders no longer do."""
        for source in files.unmet if self._options.private else ():
            sync.hide(self._handle, self._filing(source))
        for source, doubt in files.missing.items():
            if self._options.prune or (self._options.prune is None and not doubt):
                yield IngestedFile(source, "pruned", retired=sync.retire_all(self._handle, files.filing(source)))
            else:
                message = f"{doubt or 'the file is gone'}; prune retires its passages"
                yield IngestedFile(source, "missing", "deleted", message)

    def _stream(self, stream: IO[Any]) -> IngestedFile:
        own = getattr(stream, "name", None)
        path = Path(own) if isinstance(own, str) and os.path.isfile(own) else None  # noqa: PTH113
        name, source, encoding = self._options.name, self._options.source, self._options.encoding
        with sync.spool() as copy:
            digest = hashlib.blake2b(digest_size=8)
            try:
                while block := stream.read(_BLOCK):
                    if isinstance(block, str):
                        block, encoding = block.encode(errors="surrogatepass"), "utf-8"
                    copy.write(block)
                    digest.update(block)
            except (OSError, ValueError) as error:
                return IngestedFile(
                    source_name(source or name or "stream"), "failed", "unreadable", printable(str(error))
                )
            origin = sync.Provenance(is_known_by_text=bool(name and not source))
            source = source or name
            if path and not source:
                source = real(path).as_posix()
                origin = sync.Provenance(source_name(real(path).parent.as_posix()), str(self._disks.mark(real(path))))
            name = name or (path.name if path else Path(source).name if source else "stream")
            self._total += copy.tell()
            filing = self._filing(source_name(source or f"stream-{digest.hexdigest()}"))
            document, advance = Document(copy, printable(name), encoding), self._advance(copy.tell())
            return sync.sync_file(self._handle, filing, document, origin, advance)
