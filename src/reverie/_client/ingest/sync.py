"""Updates one document in the store: parses it, writes its passages, supersedes the old ones, and marks it complete."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import PurePath
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, TypeVar, cast

from reverie._client.ingest.paths import NO_DISK, DiskMark, printable, short_hash
from reverie._client.ingest.walk import failure
from reverie._documents.model import Document, Flaw, Part, Place, Unreadable
from reverie._documents.reader import read, read_messages
from reverie._documents.redaction import Redactor
from reverie._protocol import ingest as d
from reverie._protocol.base import Request
from reverie._protocol.write import Details
from reverie._transport.handle import Handle
from reverie._types.records import describe_place
from reverie._types.reports import IngestedFile, Problem
from reverie._types.validation import MAX_LABEL, MAX_NAME
from reverie.errors import InvalidInput, MissingExtra

T = TypeVar("T")
#: Called with the fraction of a document that has been stored.
Advance = Callable[[float], None]

#: A temporary buffer moves to disk once it holds this many bytes.
SPOOL_BYTES = 1_000_000
#: A batch ends early at this many bytes, so that long passages take no more memory than short ones.
_BATCH_BYTES = 1_000_000
#: Any further flaws in a file are only counted.
_MAX_FLAWS = 100
#: A concurrent ingest of another version of the file can undo this one's writes, which are then retried.
_MAX_ATTEMPTS = 3
_PLACE_FIELDS = [field.name for field in fields(Place)]


class Provenance(NamedTuple):
    """Where an ingested document came from: its folder and location on disk, or a named stream."""

    #: For a file on disk: the source of the folder that is being ingested, and the file's `DiskMark`.
    folder: str | None = None
    disk: str = NO_DISK
    #: True for a stream that has only a name. Many documents are called "contract.txt", so its text identifies it too.
    is_known_by_text: bool = False


class _Staged:
    """A document's passages, buffered in `spool` until all are parsed, so that a failure halfway changes nothing."""

    def __init__(self, parts: Iterable[Part | Flaw], spool: IO[bytes]) -> None:
        self._spool = spool
        #: The last turn of each branch.
        self.turns: Counter[str | None] = Counter()
        self.flaws: list[Problem] = []
        self.flaw_count = 0
        for part in parts:
            if isinstance(part, Flaw):
                self._add_flaw(part)
            else:
                self._add_part(part)

    def _add_part(self, part: Part) -> None:
        branch = None if part.conversation is None else short_hash(part.conversation)
        try:
            passage = d.Passage.of(
                text=part.text,
                turn=self.turns[branch] + 1,
                branch=branch,
                kind=part.kind,
                title=_label(part.title, MAX_LABEL),
                speaker=_label(part.speaker, MAX_NAME),
                origin=part.origin,
                at=part.at,
                place=_place_json(part.place) | ({"shape": part.shape} if part.shape else {}),
            )
        except InvalidInput as error:
            self._add_flaw(Flaw(str(error), part.place))
            return
        self.turns[branch] += 1
        # Pydantic warns wrongly about each time that a plain validator made.
        self._spool.write(passage.model_dump_json(exclude_none=True, warnings=False).encode() + b"\n")

    def _add_flaw(self, flaw: Flaw) -> None:
        self.flaw_count += 1
        if len(self.flaws) < _MAX_FLAWS:
            place = _place_json(flaw.place)
            self.flaws.append(Problem(printable(flaw.message), printable(describe_place(place)), place))

    def batches(self) -> Iterator[tuple[d.Passage, ...]]:
        self._spool.seek(0)
        batch, size = [], 0
        for line in self._spool:
            batch.append(d.Passage.model_validate_json(line))
            size += len(line)
            if len(batch) == d.BATCH or size >= _BATCH_BYTES:
                yield tuple(batch)
                batch, size = [], 0
        if batch:
            yield tuple(batch)


class _Parsed(NamedTuple):
    #: None if the file has not changed since it was stored, and so was not parsed.
    staged: _Staged | None
    content_hash: int
    edition: int
    stamp: int
    redacted: frozenset[str]


def sync_file(
    handle: Handle, filing: d.Filing, document: Document, provenance: Provenance, advance: Advance
) -> IngestedFile:
    """Ingest one file or stream. Errors in reading it go in the report, and errors of the store are raised."""
    hidden = 0 if provenance.is_known_by_text else hide(handle, filing)
    state = handle.send(d.Survey(filing=filing))
    with SpooledTemporaryFile(SPOOL_BYTES) as spool:
        try:
            file = _parse_if_changed(document, filing, state, spool)
        except Exception as error:  # noqa: BLE001 - a parser can fail in any way, and one file must not stop the rest.
            return IngestedFile(filing.source, "failed", *_describe_failure(error), state.passages)
        if file.staged and provenance.is_known_by_text and not _is_stored(handle, filing, state, file.staged):
            # The passages are hashed, and not the bytes, so that the same text in another encoding is the same thread.
            filing = filing.model_copy(update={"thread": f"{filing.source}@{short_digest(spool)}"})
            hidden, state = hide(handle, filing), handle.send(d.Survey(filing=filing))
        elif provenance.is_known_by_text:
            hidden = hide(handle, filing)
        report = _write_file(handle, filing, file, state, provenance, advance)
    return replace(report, outcome="updated") if hidden and report.outcome == "unchanged" else report


def sync_messages(
    handle: Handle, filing: d.Filing, messages: Sequence[Any], advance: Advance, *, is_named: bool
) -> IngestedFile:
    """Add `messages` to a stored conversation. Stored messages are kept, since the list may be only its latest part."""
    redactor = Redactor() if handle.send(d.Survey(filing=filing)).redact else None
    with SpooledTemporaryFile(SPOOL_BYTES) as spool:
        staged = _Staged(map(_without_place, read_messages(messages, redactor)), spool)
        if (head := next(staged.batches(), None)) is None:
            return _report(filing, staged, d.PutCounts())
        for candidate in [filing] if is_named else _unnamed_filings(filing, head):
            filing, before = candidate, handle.send(d.Align(filing=candidate, passages=head))
            if not before:
                break
        hide(handle, filing)
        state = handle.send(d.Survey(filing=filing))
        filing, options = next(_copies(filing, handle.send(d.Inherit(filing=filing))))
        placed, refusal = _put_batches(handle, filing, staged, advance, before, inherited=options)
    placed += d.PutCounts(redacted=frozenset(redactor.kinds if redactor else ()))
    return _report(filing, staged, placed, is_new=not state.passages, refusal=refusal)


def hide(handle: Handle, filing: d.Filing) -> int:
    """Make a document's stored versions private if `filing.private` is set, and return how many records changed."""
    return handle.send(d.Hide(filing=filing)) if filing.private else 0


def retire_all(handle: Handle, filing: d.Filing) -> int:
    """Supersede all of a document's passages, and return their number."""
    # The stamp is cleared first, or an interrupted call would leave some passages that look like the whole document.
    handle.send(d.Seal(filing=filing, checksum=handle.send(d.Survey(filing=filing)).checksum))
    return _retire_outside(handle, filing, None)


def withheld_report(source: str) -> IngestedFile:
    message = "another user keeps it private; to store it all the same, say whether it is to be private or shared"
    return IngestedFile(source, "skipped", "private", message)


def parse(document: Document, redactor: Redactor | None) -> Iterator[Part | Flaw]:
    """Rewind `document` and yield its parsed parts. An empty document yields nothing and raises no error."""
    document.stream.seek(0)
    try:
        yield from read(document, redactor)
    except Unreadable as error:
        if error.reason != "empty":
            raise


def all_pages(handle: Handle, request: Request[list[T]]) -> list[T]:
    """Fetch every page of a paginated `request`, and return all the items."""
    items: list[T] = []
    while page := handle.send(request.model_copy(update={"skip": len(items)})):
        items += page
    return items


def content_hash(stream: IO[bytes]) -> int:
    stream.seek(0)
    return int.from_bytes(hashlib.file_digest(cast(Any, stream), "sha256").digest()[:8], signed=True)


def short_digest(stream: IO[bytes]) -> str:
    stream.seek(0)
    return hashlib.file_digest(cast(Any, stream), lambda: hashlib.blake2b(digest_size=8)).hexdigest()


def _parse_if_changed(document: Document, filing: d.Filing, state: d.DocumentState, spool: IO[bytes]) -> _Parsed:
    """Parse `document` into the buffer `spool`, unless the file and the options are unchanged since the last ingest."""
    last_write, redactor = _last_write(document.stream), Redactor()
    # A new file is hashed only after it is parsed, so that one which cannot be parsed fails at once.
    content = None if state.stamp is None else content_hash(document.stream)
    is_unchanged = content is not None and state.stamp == _stamp(content, document, filing)
    staged = None if is_unchanged else _Staged(parse(document, redactor if state.redact else None), spool)
    content = content_hash(document.stream) if content is None else content
    # A file with flaws gets no stamp, so that each ingest parses it and reports them.
    is_clean = not (staged and staged.flaw_count) and last_write == _last_write(document.stream)
    edition = _hash(content, _release(), PurePath(document.name).suffix, document.encoding, state.redact)
    stamp = _stamp(content, document, filing) if is_clean else 0
    return _Parsed(staged, content, edition, stamp, frozenset(redactor.kinds))


def _describe_failure(error: Exception) -> tuple[str, str]:
    """Return the reason and the message to report for a file that could not be read."""
    if isinstance(error, MissingExtra | InvalidInput):
        return error.reason if isinstance(error, Unreadable) else error.code, printable(str(error))
    if isinstance(error, OSError):
        return failure(error)[1:]
    return "error", printable(f"reading it failed with {type(error).__name__}: {error}")


def _is_stored(handle: Handle, filing: d.Filing, state: d.DocumentState, staged: _Staged) -> bool:
    """Return whether the stored document has exactly the passages in `staged`. False if they exceed one batch."""
    head = next(staged.batches(), ())
    is_as_long = 0 < state.passages == len(head) == staged.turns.total()
    return is_as_long and not handle.send(d.Align(filing=filing, passages=head))


def _write_file(
    handle: Handle, filing: d.Filing, file: _Parsed, state: d.DocumentState, provenance: Provenance, advance: Advance
) -> IngestedFile:
    """Write the parsed `file` to the store, updating its copy in each scope that has one, and return the report."""
    # A stream's fingerprint is its name, so a later stream of that name, perhaps its next version, inherits privacy.
    fingerprint = _hash(filing.source) if provenance.is_known_by_text else file.content_hash
    disk = _merged_mark(provenance.disk, state.disk, filing)
    seal = d.Seal(filing=filing, checksum=state.checksum, stamp=file.stamp, fingerprint=fingerprint, disk=disk)
    if (staged := file.staged) is None:
        if disk not in (state.disk, NO_DISK):
            handle.send(seal)
        return IngestedFile(filing.source, "unchanged", passages=state.passages)
    if staged.flaw_count and not staged.turns:
        return _report(filing, staged, d.PutCounts())
    inherited = handle.send(d.Inherit(filing=filing, fingerprint=fingerprint, folder=provenance.folder, disk=disk))
    if inherited.is_withheld:
        return withheld_report(filing.source)
    total, refusal = d.PutCounts(redacted=file.redacted), None
    for copy, options in _copies(filing, inherited):
        stored = state if copy == filing else handle.send(d.Survey(filing=copy))
        put = {"edition": file.edition, "inherited": options, "was_stored": stored.edition == file.edition}
        placed, refusal = _write_copy(handle, seal.model_copy(update={"filing": copy}), staged, advance, stored, put)
        total += placed
        if refusal:
            break
    return _report(filing, staged, total, is_new=not state.passages, refusal=refusal)


def _merged_mark(disk: str, stored_disk: str | None, filing: d.Filing) -> str:
    """Return the `DiskMark` `disk`, with the folder settings of `stored_disk` that this ingest does not override."""
    if disk == NO_DISK:
        return disk
    new, old = DiskMark.parse(disk), DiskMark.parse(stored_disk)
    private_by = "" if filing.private is False else new.private_by or old.private_by
    scoped_by = old.scoped_by if filing.scope is None else new.scoped_by
    return str(new._replace(private_by=private_by, scoped_by=scoped_by))


def _copies(filing: d.Filing, inherited: d.Inherited) -> Iterator[tuple[d.Filing, Details]]:
    """Yield a `Filing` and inherited options for each scope that stores the document, or just one if `scope` is set."""
    copies = inherited.copies if filing.scope is None else inherited.copies[:1]
    for options in copies:
        which = {"own_copy": inherited.own_copy, "copy_in": options["scope"] if len(copies) > 1 else None}
        yield filing.model_copy(update=which), Details.of(**options)


def _write_copy(
    handle: Handle, seal: d.Seal, staged: _Staged, advance: Advance, state: d.DocumentState, put: dict[str, Any]
) -> tuple[d.PutCounts, InvalidInput | None]:
    """Replace the passages of one stored copy of a document with `staged`. `put` has fields for each `Put` request."""
    filing, added, retired = seal.filing, 0, 0
    if not staged.turns:
        return d.PutCounts(retired=retire_all(handle, filing)), None
    for attempt in range(_MAX_ATTEMPTS):
        placed, refusal = _put_batches(handle, filing, staged, advance, reuse=state.is_known or attempt > 0, **put)
        added, retired = added + placed.added, retired + placed.retired
        seal = seal.model_copy(update={"checksum": placed.checksum})
        if refusal or handle.send(seal):
            break
        retired += _retire_outside(handle, filing, put["edition"])
        if handle.send(seal):
            break
    return replace(placed, added=added, kept=max(placed.added + placed.kept - added, 0), retired=retired), refusal


def _put_batches(
    handle: Handle, filing: d.Filing, staged: _Staged, advance: Advance, before: int = 0, **put: Any
) -> tuple[d.PutCounts, InvalidInput | None]:
    """Store the `staged` passages in batches, numbered from `before + 1`. Return the counts and any refusal's error."""
    placed, done, total = d.PutCounts(), 0, staged.turns.total()
    for batch in staged.batches():
        passages = tuple(one.model_copy(update={"turn": before + one.turn}) for one in batch) if before else batch
        try:
            placed += handle.send(d.Put(filing=filing, passages=passages, **put))
        except InvalidInput as refusal:
            return placed, refusal
        done += len(batch)
        advance(done / total)
    return placed, None


def _retire_outside(handle: Handle, filing: d.Filing, edition: int | None) -> int:
    """Supersede the stored passages that are not in `edition`, a version of the file, and return how many."""
    return sum(
        handle.send(d.Retire(filing=filing, branch=branch, after=after, edition=edition))
        for branch, last in all_pages(handle, d.ListBranches(filing=filing, edition=edition))
        for after in range(0, last, d.BATCH)
    )


def _report(
    filing: d.Filing, staged: _Staged, placed: d.PutCounts, *, is_new: bool = True, refusal: InvalidInput | None = None
) -> IngestedFile:
    report = IngestedFile(
        filing.source,
        "updated" if placed.added or placed.retired or placed.changed else "unchanged",
        passages=placed.added + placed.kept,
        added=placed.added,
        retired=placed.retired,
        flaws=staged.flaws,
        flaw_count=staged.flaw_count,
        redacted=sorted(placed.redacted),
    )
    if refusal:
        return replace(report, outcome="failed", reason=refusal.code, message=printable(str(refusal)))
    if staged.turns:
        return replace(report, outcome="added") if is_new and placed.added else report
    if staged.flaw_count:
        return replace(report, outcome="failed", reason="damaged", message="no part of it can be read")
    return replace(report, outcome="updated" if placed.retired else "skipped", reason="empty", message="it is empty")


def _without_place(part: Part | Flaw) -> Part | Flaw:
    """Return a message without its conversation id and list position, which may differ from one ingest to the next."""
    return part if isinstance(part, Flaw) else replace(part, conversation=None, place=Place())


def _unnamed_filings(filing: d.Filing, head: Sequence[d.Passage]) -> Iterator[d.Filing]:
    """Yield `filing` with each candidate name for an unnamed chat: a hash of its first messages, then -2, -3 ..."""
    opening = short_hash(repr([(passage.speaker, passage.text) for passage in head[:2]]))
    for number in count(1):
        yield filing.model_copy(update={"source": f"messages-{opening}" + (f"-{number}" if number > 1 else "")})


def _label(text: str | None, limit: int) -> str | None:
    return printable(text or "")[:limit].strip() or None


def _place_json(place: Place) -> dict[str, Any]:
    given = {name: value for name in _PLACE_FIELDS if (value := getattr(place, name))}
    return given | ({"headings": list(place.headings)} if place.headings else {})


def _last_write(stream: IO[bytes]) -> tuple[int, int] | None:
    """Return a file's modification time and size, which show whether it was written to while it was read."""
    if isinstance(stream, SpooledTemporaryFile):
        return None
    status = os.fstat(stream.fileno())
    return status.st_mtime_ns, status.st_size


@cache
def _release() -> str:
    """Return Reverie's version, which is hashed with each file so that a new release parses the file again."""
    with suppress(PackageNotFoundError):
        return version("reverie")
    return ""


def _hash(*values: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(values).encode()).digest()[:8], signed=True)


def _stamp(content: int, document: Document, filing: d.Filing) -> int:
    """Return the hash that shows whether a file needs parsing again. It omits the folder, so a move keeps it valid."""
    options = filing.model_copy(update={"dataset": None, "source": ""})
    return _hash(content, _release(), document.name, document.encoding, options)
