"""The client's side of `export` and `load`: writes and reads the file, and exchanges its pages with the store."""

import codecs
import gzip
import io
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from reverie._protocol import transfer as m
from reverie._transport.handle import Handle, path_outside_store
from reverie._types import files
from reverie._types.files import json_lines, open_file
from reverie._types.records import Progress
from reverie._types.reports import Loaded
from reverie._types.validation import json_text
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, StoreError

File = str | os.PathLike[str] | IO[str] | IO[bytes]
OnProgress = Callable[[Progress], object] | None
NumberedLines = Iterator[tuple[int, m.Place | m.Content]]

_log = logging.getLogger("reverie")

#: An export restarts at most this often, so that it finishes even if something is always being erased.
_MAX_RESTARTS = 2
#: How many pages one `recheck` request asks about.
_RECHECK_PAGES = 100
_SQLITE_HEADER = b"SQLite format 3\0"
# Legal inside a JSON string, but some readers end a line at them.
_SEPARATORS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class _Outdated(Exception):
    """Raised to restart an export, because data that it has already written was erased from the store meanwhile."""


def export(handle: Handle, file: File, dataset: str | None, progress: OnProgress, *, secrets: bool = False) -> int:
    """Write an export to `file`, and return its number of records. Restart if exported data is erased meanwhile."""
    request = m.Export.of(dataset=dataset, secrets=secrets)
    buffer = file if isinstance(file, io.StringIO | io.BytesIO) and not file.closed else None
    start = buffer.tell() if buffer else 0
    for _ in range(_MAX_RESTARTS):
        try:
            return _export(handle, file, request, progress, may_restart=True)
        except _Outdated:
            if buffer:
                buffer.truncate(buffer.seek(start))
    return _export(handle, file, request, progress, may_restart=False)


def _export(handle: Handle, file: File, request: m.Export, progress: OnProgress, *, may_restart: bool) -> int:
    """Make one attempt at an export. Raise `_Outdated` if it holds erased data and can be restarted."""
    pages = handle.pages(request)
    first = next(pages)  # Before the file is touched, so that a refusal leaves none.
    total, records, lines, is_redacted, tallies = first.total or 0, 0, 0, False, list[m.Tally]()
    with _output(handle, file) as (write, can_restart):
        write(_encode_line(m.Header(format="reverie", version=m.VERSION)))
        for page in chain([first], pages):
            write("".join(map(_encode_line, page.lines)))
            lines += len(page.lines)
            records += sum(isinstance(line, m.RecordLine) for line in page.lines)
            is_redacted |= any(isinstance(line, m.JournalLine) and line.redacted for line in page.lines)
            tallies += [page.tally] if page.tally else []
            if progress:
                progress(Progress(records, max(total - records, 0)))
        groups = (tuple(tallies[start : start + _RECHECK_PAGES]) for start in range(0, len(tallies), _RECHECK_PAGES))
        is_outdated = any(handle.send(m.Export(recheck=group)).outdated for group in groups)
        if is_outdated and may_restart and can_restart:
            raise _Outdated
        write(_encode_line(m.End(lines=lines)))
    if is_outdated:
        warn("this export holds something that was erased or made private while it ran; export again to leave that out")
    if is_redacted:
        _log.warning(
            "credentials in other users' runs, checkpoints or histories were redacted; "
            "to move those exactly, the store's owner exports with secrets=True (--secrets)"
        )
    return records


def _encode_line(line: m.Line) -> str:
    def plain(value: datetime | m.Link | m.SourceSupport | m.EditedSpan | m.JournalEntry) -> object:
        return value.isoformat() if isinstance(value, datetime) else dict(value)

    optional = "redacted", "is_estimate", "by_source", "claim_edits"
    fields = {name: value for name, value in line if value or name not in optional}
    text = json_text(fields, default=plain)
    return (text if text.isascii() else text.translate(_SEPARATORS)) + "\n"


@contextmanager
def _output(handle: Handle, file: Any) -> Iterator[tuple[Callable[[str], object], bool]]:
    """Open `file`, and yield `(write, can_restart)`: a function that writes text, and whether that can be undone."""
    if hasattr(file, "write"):
        yield _text_writer(file), isinstance(file, io.StringIO | io.BytesIO)
        if hasattr(file, "flush"):
            file.flush()
        return
    path = path_outside_store(handle, file)
    try:
        if path.is_file() and _is_a_database(path):
            raise InvalidInput(f"{path} is a SQLite database, which an export would destroy; choose another name")
        is_stream = path.exists() and not path.is_file() and not path.is_dir()  # A pipe or a device.
        with (
            nullcontext(path) if is_stream else files.atomic_write(path, overwrite=True) as draft,
            draft.open("wb") as raw,
            gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix.lower() == ".gz" else nullcontext(raw) as stream,
        ):
            yield lambda text: stream.write(text.encode()), not is_stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}") from error


def _text_writer(file: Any) -> Callable[[str], object]:
    """Return a function that writes JSON text to an open `file`, whether that is binary or in any text encoding."""
    try:
        file.write("")
    except TypeError:
        return lambda text: file.write(text.encode())
    except ValueError as error:
        raise InvalidInput(f"the file is not open for writing ({error})") from error
    if codecs.lookup(getattr(file, "encoding", None) or "utf-8").name.startswith("utf"):
        return cast(Callable[[str], object], file.write)
    return lambda text: file.write("".join(char if char.isascii() else json.dumps(char)[1:-1] for char in text))


def _is_a_database(path: Path) -> bool:
    if Path(f"{path}-wal").exists():
        return True
    with path.open("rb") as stream:
        return stream.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def load(handle: Handle, file: File, dataset: str | None, progress: OnProgress, *, erased: bool = False) -> Loaded:
    request = m.Load.of(dataset=dataset, erased=erased)
    handle.send(request)  # An empty page, so that a caller with no right to load is refused before the file is read.
    if hasattr(file, "read"):
        name = getattr(file, "name", None)
        lines = _read_lines(_as_bytes(file), name if isinstance(name, str) else "the file")
        return _send_pages(handle, request, lines, progress)
    path = path_outside_store(handle, file)
    with open_file(path) as stream:
        total = 0
        if stream.seekable():  # Validating first is cheap next to embedding, and a bad file then changes nothing.
            total = sum(isinstance(line, m.RecordLine) for _, line in _read_lines(stream, str(path)))
            stream.seek(0)
        return _send_pages(handle, request, _read_lines(stream, str(path)), progress, total)


def _send_pages(handle: Handle, request: m.Load, lines: NumberedLines, progress: OnProgress, total: int = 0) -> Loaded:
    report, done = Loaded(), 0
    for place, page in _pages(_with_estimates(lines)):
        report += handle.send(request.model_copy(update={"place": place, "lines": tuple(page)}))
        done += sum(isinstance(line, m.RecordLine) for _, line in page)
        if progress:
            progress(Progress(done, max(total - done, 0)))
    if report.erased:
        _log.warning(
            "left out what was erased since the export (%d); erased=True (--erased) restores it", report.erased
        )
    if report.redacted:
        _log.warning("credentials were redacted in %d of the loaded records and journals", report.redacted)
    if report.refused:
        _log.warning("left out the records that their dataset's write policy refuses (%d)", report.refused)
    return report


def _with_estimates(lines: NumberedLines) -> NumberedLines:
    """Yield `lines`, adding an estimated lifetime to each session from a version 1 export, which recorded none."""
    session: list[tuple[int, m.Place | m.Content]] = []
    for number, line in lines:
        if session and isinstance(line, m.Place | m.StoreLine):
            yield from _estimate_lifetime(session)
            session = []
        if session or (isinstance(line, m.SessionLine) and line.is_estimate):
            session.append((number, line))
        else:
            yield number, line
    yield from _estimate_lifetime(session)


def _estimate_lifetime(session: list[tuple[int, m.Place | m.Content]]) -> NumberedLines:
    """Yield a version 1 session's lines, estimating its lifetime as the time from its last record to its expiry."""
    records = [line for _, line in session if isinstance(line, m.RecordLine)]
    has_history = any(isinstance(line, m.JournalLine) for _, line in session) or any(
        record.pinned or record.kind == "message" for record in records
    )
    for number, line in session:
        if isinstance(line, m.SessionLine) and line.idle_until and records:
            idle = (line.idle_until - max(record.recorded_at for record in records)).total_seconds()
            line = line.model_copy(update={"idle": max(idle, 0.0), "idle_is_own": has_history})
        yield number, line


def _pages(lines: NumberedLines) -> Iterator[tuple[tuple[int, m.Place] | None, list[tuple[int, m.Content]]]]:
    """Group `lines` into pages of bounded size, each with the dataset or session line that it belongs to."""
    place: tuple[int, m.Place] | None = None
    page: list[tuple[int, m.Content]] = []
    size = 0
    for number, line in lines:
        # Grants are accepted only on the page that creates their dataset, so they never start a new page.
        is_full = (len(page) >= m.PAGE_LINES or size >= m.PAGE_CHARACTERS) and not isinstance(line, m.GrantLine)
        if is_full or isinstance(line, m.Place) or (place and isinstance(line, m.StoreLine)):
            if place or page:
                yield place, page
            page, size = [], 0
        if isinstance(line, m.Place):
            place = number, line
            continue
        if isinstance(line, m.StoreLine):
            place = None
        page.append((number, line))
        size += len(line.text) + len(str(line.metadata)) if isinstance(line, m.RecordLine) else 0
        size += sum(len(str(entry.body)) for entry in line.entries) if isinstance(line, m.JournalLine) else 0
    if place or page:
        yield place, page


def _read_lines(stream: IO[bytes], name: str) -> NumberedLines:
    """Yield an export's validated, numbered lines, without its header and end line. Exports may be concatenated."""
    count: int | None = None  # The lines since the header, or None outside an export.
    place: m.Place | None = None
    number = version = 0
    for number, value in json_lines(stream, name):
        try:
            if count is None and not (isinstance(value, dict) and value.get("type") == "header"):
                raise InvalidInput("an export starts with a header; for plain notes, use `reverie remember --jsonl`")
            line = m.parse(value)
            _check_order(line, count, place)
        except InvalidInput as error:
            raise InvalidInput(f"{name}, line {number}: {error}") from None
        if isinstance(line, m.Header):
            count, version = 0, line.version
        elif isinstance(line, m.End):
            count, place = None, None
        else:
            count = (count or 0) + 1
            if isinstance(line, m.SessionLine):
                line = line.model_copy(update={"is_estimate": version == 1})
            place = line if isinstance(line, m.Place) else None if isinstance(line, m.StoreLine) else place
            yield number, line
    if not number:
        raise InvalidInput(f"{name} is empty, so it is not an export")
    if count is not None:
        raise InvalidInput(f"{name} is cut off after line {number}: it has no end line; export it again")


def _check_order(line: m.AnyLine, count: int | None, place: m.Place | None) -> None:
    """Raise `InvalidInput` if `line` is out of order. It follows `count` lines, in the dataset or session `place`."""
    if isinstance(line, m.Header) and count is not None:
        raise InvalidInput("a new export starts, so the one before it is cut off")
    if isinstance(line, m.End) and line.lines not in (None, count):
        raise InvalidInput(f'the export had {line.lines:,} lines and now has {count:,}; if you meant it, drop "lines"')
    if isinstance(line, m.RecordLine) and place is None:
        raise InvalidInput("a record must follow its dataset or session")
    if isinstance(line, m.JournalLine) and line.kind == "conversation":
        if not isinstance(place, m.SessionLine):
            raise InvalidInput("a conversation must follow its session")
    elif isinstance(line, m.GrantLine | m.JournalLine) and not isinstance(place, m.DatasetLine):
        raise InvalidInput(f"a {line.type} must follow its dataset")


def _as_bytes(file: Any) -> IO[bytes]:
    try:
        is_text = isinstance(file.read(0), str)
    except ValueError as error:
        raise InvalidInput(f"the file is not open for reading ({error})") from error
    return io.BufferedReader(_Utf8Reader(file)) if is_text else file


class _Utf8Reader(io.RawIOBase):
    """Presents a text file as a stream of UTF-8 bytes."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._unread = file, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        waiting = self._unread or self._file.read(io.DEFAULT_BUFFER_SIZE).encode(errors="surrogatepass")
        data, self._unread = waiting[: len(buffer)], waiting[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
