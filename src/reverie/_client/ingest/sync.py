"""Bringing the store's copy of one document up to date.

A document's passages, held aside until all of it is read. One that fails halfway then changes nothing.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import PurePath
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, TypeVar

from reverie._client.ingest.paths import NO_DISK, Mark, printable, short_hash
from reverie._client.ingest.walk import failure
from reverie._documents.model import Document, Flaw, Part, Place, Unreadable
from reverie._documents.reader import read, read_messages
from reverie._documents.redaction import Redactor
from reverie._protocol import ingest as d
from reverie._protocol.ingest import BATCH, Passage
from reverie._protocol.write import Details
from reverie._transport.handle import Handle
from reverie._types.records import describe_place
from reverie._types.reports import IngestedFile, Problem
from reverie._types.validation import MAX_LABEL, MAX_NAME
from reverie.errors import InvalidInput, MissingExtra

#: A batch ends early at this many bytes, so that long passages take no more memory than short ones.
_BATCH_BYTES = 1_000_000
#: Further flaws in a file are only counted.
_MOST_FLAWS = 100
_PLACE = [field.name for field in fields(Place)]


class Staged:
    def __init__(self, parts: Iterable[Part | Flaw], spool: IO[bytes]) -> None:
        self._spool = spool
        #: The last turn of each thread.
        self.turns: Counter[str | None] = Counter()
        self.flaws: list[Problem] = []
        self.flaw_count = 0
        for part in parts:
            if isinstance(part, Flaw):
                self._note(part)
            else:
                self._add(part)

    def _add(self, part: Part) -> None:
        branch = None if part.conversation is None else short_hash(part.conversation)
        try:
            passage = Passage.of(
                text=part.text,
                turn=self.turns[branch] + 1,
                branch=branch,
                kind=part.kind,
                title=_label(part.title, MAX_LABEL),
                speaker=_label(part.speaker, MAX_NAME),
                origin=part.origin,
                at=part.at,
                place=_plain(part.place) | ({"shape": part.shape} if part.shape else {}),
            )
        except InvalidInput as error:
            self._note(Flaw(str(error), part.place))
            return
        self.turns[branch] += 1
        self._spool.write(passage.model_dump_json(exclude_none=True).encode() + b"\n")

    def _note(self, flaw: Flaw) -> None:
        self.flaw_count += 1
        if len(self.flaws) < _MOST_FLAWS:
            place = _plain(flaw.place)
            self.flaws.append(Problem(printable(flaw.message), printable(describe_place(place)), place))

    @property
    def digest(self) -> str:
        """A hash of the passages, which is the same in any encoding of their file."""
        self._spool.seek(0)
        digest = hashlib.blake2b(digest_size=8)
        for line in self._spool:
            digest.update(line)
        return digest.hexdigest()

    def batches(self) -> Iterator[tuple[Passage, ...]]:
        self._spool.seek(0)
        batch, size = [], 0
        for line in self._spool:
            batch.append(Passage.model_validate_json(line))
            size += len(line)
            if len(batch) == BATCH or size >= _BATCH_BYTES:
                yield tuple(batch)
                batch, size = [], 0
        if batch:
            yield tuple(batch)


def _label(text: str | None, limit: int) -> str | None:
    return printable(text or "")[:limit].strip() or None


def _plain(place: Place) -> dict[str, Any]:
    given = {name: value for name in _PLACE if (value := getattr(place, name))}
    return given | ({"headings": list(place.headings)} if place.headings else {})


T = TypeVar("T")
#: Told what share of a document has been stored.
Advance = Callable[[float], None]

_SPOOL_MEMORY = 1_000_000
#: An ingest of another version of the file can undo this one's work, which is then done again, this often at most.
_TRIES = 3


@dataclass(frozen=True, slots=True)
class Provenance:
    """Where a document came from, beyond its source."""

    #: For a file on disk: the source of the folder that is being read, and the file's `disks.Mark`.
    folder: str | None = None
    disk: str = NO_DISK
    #: For a stream that has only a name. Many documents are called "contract.txt", so its text tells it apart.
    is_known_by_text: bool = False


def spool() -> IO[bytes]:
    return SpooledTemporaryFile(_SPOOL_MEMORY)


def pages(fetch: Callable[[int], list[T]]) -> list[T]:
    found: list[T] = []
    while page := fetch(len(found)):
        found += page
    return found


def sync_file(
    handle: Handle, filing: d.Filing, document: Document, provenance: Provenance, advance: Advance
) -> IngestedFile:
    """Only a failure of the store is raised."""
    hidden = 0 if provenance.is_known_by_text else hide(handle, filing)
    held = handle.send(d.Survey(filing=filing))
    with spool() as aside:
        try:
            file = _read(document, filing, held, aside)
        except Exception as error:  # noqa: BLE001 - a parser can fail in any way, and one file must not stop the rest.
            return IngestedFile(filing.source, "failed", *_cause(error), held.passages)
        if file.staged and provenance.is_known_by_text and not _is_stored(handle, filing, held, file.staged):
            filing = filing.model_copy(update={"thread": f"{filing.source}@{file.staged.digest}"})
            hidden, held = hide(handle, filing), handle.send(d.Survey(filing=filing))
        elif provenance.is_known_by_text:
            hidden = hide(handle, filing)
        report = _update(handle, filing, file, held, provenance, advance)
    return replace(report, outcome="updated") if hidden and report.outcome == "unchanged" else report


def hide(handle: Handle, filing: d.Filing) -> int:
    """Make a document's stored versions private if that was asked, and count the records that changed."""
    return handle.send(d.Hide(filing=filing)) if filing.private else 0


def withheld(source: str) -> IngestedFile:
    message = "another user keeps it private; to store it all the same, say whether it is to be private or shared"
    return IngestedFile(source, "skipped", "private", message)


class _File(NamedTuple):
    """A file that has been read. `staged` is None if it is as it was stored."""

    staged: Staged | None
    content: int
    edition: int
    stamp: int
    redacted: frozenset[str]


def _read(document: Document, filing: d.Filing, held: d.Held, aside: IO[bytes]) -> _File:
    written, redactor = _last_write(document.stream), Redactor()
    # A new file is hashed only once it has been read, so that one which is refused is refused at once.
    content = None if held.stamp is None else content_hash(document.stream)
    is_unchanged = content is not None and held.stamp == _stamp(content, document, filing)
    staged = None if is_unchanged else Staged(parts(document, redactor if held.redact else None), aside)
    content = content_hash(document.stream) if content is None else content
    # A file with flaws is read every time, so that they are reported every time.
    is_sound = not (staged and staged.flaw_count) and written == _last_write(document.stream)
    edition = _hash(content, _release(), PurePath(document.name).suffix, document.encoding, held.redact)
    stamp = _stamp(content, document, filing) if is_sound else 0
    return _File(staged, content, edition, stamp, frozenset(redactor.kinds))


def _cause(error: Exception) -> tuple[str, str]:
    """Return the reason and the message for a file that could not be read."""
    if isinstance(error, MissingExtra | InvalidInput):
        return error.reason if isinstance(error, Unreadable) else error.code, printable(str(error))
    if isinstance(error, OSError):
        return failure(error)[1:]
    return "error", printable(f"reading it failed with {type(error).__name__}: {error}")


def _is_stored(handle: Handle, filing: d.Filing, held: d.Held, staged: Staged) -> bool:
    """Return whether the document whose source is a stream's name has just the stream's passages."""
    head = next(staged.batches(), ())
    is_as_long = 0 < held.passages == len(head) == staged.turns.total()
    return is_as_long and not handle.send(d.Align(filing=filing, passages=head))


def _update(
    handle: Handle, filing: d.Filing, file: _File, held: d.Held, provenance: Provenance, advance: Advance
) -> IngestedFile:
    # Another stream of the same name may well be the next version of a private one, so it is private too.
    fingerprint = _hash(filing.source) if provenance.is_known_by_text else file.content
    disk = _mark(provenance.disk, held, filing)
    seal = d.Seal(filing=filing, checksum=held.checksum, stamp=file.stamp, fingerprint=fingerprint, disk=disk)
    if (staged := file.staged) is None:
        if held.disk != seal.disk and seal.disk != NO_DISK:
            handle.send(seal)
        return IngestedFile(filing.source, "unchanged", passages=held.passages)
    if staged.flaw_count and not staged.turns:
        return replace(_report(filing, staged, d.Placed(), is_new=True), outcome="failed", **_ALL_FLAWED)
    inherited = handle.send(d.Inherit(filing=filing, fingerprint=fingerprint, folder=provenance.folder, disk=seal.disk))
    if inherited.is_withheld:
        return withheld(filing.source)
    placed, refusal = d.Placed(redacted=file.redacted), None
    for copy, options in _copies(filing, inherited):
        state = held if copy == filing else handle.send(d.Survey(filing=copy))
        steps = {"edition": file.edition, "inherited": options, "was_stored": state.edition == file.edition}
        own, refusal = _store(handle, seal.model_copy(update={"filing": copy}), staged, advance, state, steps)
        placed += own
        if refusal:
            break
    return _report(filing, staged, placed, is_new=not held.passages, refusal=refusal)


def _mark(disk: str, held: d.Held, filing: d.Filing) -> str:
    """Return a file's new mark, which keeps the folders of its old one for the options that are left out."""
    if disk == NO_DISK:
        return disk
    new, old = Mark.parse(disk), Mark.parse(held.disk or "")
    private_by = "" if filing.private is False else new.private_by or old.private_by
    scoped_by = old.scoped_by if filing.scope is None else new.scoped_by
    return str(new._replace(private_by=private_by, scoped_by=scoped_by))


def _copies(filing: d.Filing, inherited: d.Inherited) -> Iterator[tuple[d.Filing, Details]]:
    """Yield a filing and the inherited options for each copy to update. A scope that is given makes them one."""
    copies = inherited.copies if filing.scope is None else inherited.copies[:1]
    for options in copies:
        which = {"own_copy": inherited.own_copy, "copy_in": options["scope"] if len(copies) > 1 else None}
        yield filing.model_copy(update=which), Details.of(**options)


def _store(
    handle: Handle, seal: d.Seal, staged: Staged, advance: Advance, held: d.Held, steps: dict[str, Any]
) -> tuple[d.Placed, InvalidInput | None]:
    """Make one copy of a document hold the staged passages and no others. `steps` are the fields of each `Put`."""
    filing, added, retired = seal.filing, 0, 0
    if not staged.turns:
        return d.Placed(retired=retire_all(handle, filing)), None
    for attempt in range(_TRIES):
        placed, refusal = _put(handle, filing, staged, advance, reuse=held.is_known or attempt > 0, **steps)
        added, retired = added + placed.added, retired + placed.retired
        seal = seal.model_copy(update={"checksum": placed.checksum})
        if refusal or handle.send(seal):
            break
        retired += _retire(handle, filing, steps["edition"])
        if handle.send(seal):
            break
    return replace(placed, added=added, kept=max(placed.added + placed.kept - added, 0), retired=retired), refusal


_ALL_FLAWED: dict[str, Any] = {"reason": "damaged", "message": "no part of it can be read"}


def sync_messages(
    handle: Handle, filing: d.Filing, messages: Sequence[Any], advance: Advance, *, is_named: bool
) -> IngestedFile:
    """A list may be only the latest part of its conversation, so it adds to the thread and ends nothing."""
    redactor = Redactor() if handle.send(d.Survey(filing=filing)).redact else None
    with spool() as aside:
        staged = Staged((_in_one_thread(part) for part in read_messages(messages, redactor)), aside)
        if (head := next(staged.batches(), None)) is None:
            report = _report(filing, staged, d.Placed(), is_new=True)
            return replace(report, outcome="failed", **_ALL_FLAWED) if staged.flaw_count else report
        for candidate in [filing] if is_named else _names(filing, head):
            filing, before = candidate, handle.send(d.Align(filing=candidate, passages=head))
            if not before:
                break
        hide(handle, filing)
        held = handle.send(d.Survey(filing=filing))
        filing, options = next(_copies(filing, handle.send(d.Inherit(filing=filing))))
        placed, refusal = _put(handle, filing, staged, advance, before, inherited=options)
    placed += d.Placed(redacted=frozenset(redactor.kinds if redactor else ()))
    return _report(filing, staged, placed, is_new=not held.passages, refusal=refusal)


def retire_all(handle: Handle, filing: d.Filing) -> int:
    """Supersede all of a document's passages, and count them."""
    # Or a run that stopped half-way would leave a part that passes for the whole.
    handle.send(d.Seal(filing=filing, checksum=handle.send(d.Survey(filing=filing)).checksum))
    return _retire(handle, filing, None)


def _retire(handle: Handle, filing: d.Filing, edition: int | None) -> int:
    return sum(
        handle.send(d.Retire(filing=filing, branch=branch, after=after, edition=edition))
        for branch, last in pages(lambda skip: handle.send(d.ListBranches(filing=filing, skip=skip, edition=edition)))
        for after in range(0, last, d.BATCH)
    )


def _in_one_thread(part: Part | Flaw) -> Part | Flaw:
    """A message's position in a list is no place to cite, and would differ in the next list."""
    return part if isinstance(part, Flaw) else replace(part, conversation=None, place=Place())


def _names(filing: d.Filing, head: Sequence[d.Passage]) -> Iterator[d.Filing]:
    """An unnamed conversation is known by its opening. Those that open alike and then differ are numbered."""
    opening = short_hash(repr([(one.speaker, one.text) for one in head[:2]]))
    for number in count(1):
        yield filing.model_copy(update={"source": f"messages-{opening}" + (f"-{number}" if number > 1 else "")})


def parts(document: Document, redactor: Redactor | None) -> Iterable[Part | Flaw]:
    document.stream.seek(0)
    try:
        yield from read(document, redactor)
    except Unreadable as error:
        if error.reason != "empty":
            raise


def _put(
    handle: Handle, filing: d.Filing, staged: Staged, advance: Advance, before: int = 0, **steps: Any
) -> tuple[d.Placed, InvalidInput | None]:
    """What was stored, and what stopped it if a passage was refused."""
    placed, done, total = d.Placed(), 0, staged.turns.total()
    for batch in staged.batches():
        passages = tuple(one.model_copy(update={"turn": before + one.turn}) for one in batch) if before else batch
        try:
            placed += handle.send(d.Put(filing=filing, passages=passages, **steps))
        except InvalidInput as refusal:
            return placed, refusal
        done += len(batch)
        advance(done / total)
    return placed, None


def _report(
    filing: d.Filing, staged: Staged, placed: d.Placed, *, is_new: bool, refusal: InvalidInput | None = None
) -> IngestedFile:
    report = IngestedFile(
        filing.source,
        "added"
        if is_new and placed.added
        else "updated"
        if placed.added or placed.retired or placed.changed
        else "unchanged",
        passages=placed.added + placed.kept,
        added=placed.added,
        retired=placed.retired,
        flaws=staged.flaws,
        flaw_count=staged.flaw_count,
        redacted=sorted(placed.redacted),
    )
    if refusal:
        return replace(report, outcome="failed", reason=refusal.code, message=printable(str(refusal)))
    if not staged.turns:
        return replace(
            report, outcome="updated" if placed.retired else "skipped", reason="empty", message="it is empty"
        )
    return report


def _last_write(stream: IO[bytes]) -> tuple[int, int] | None:
    if isinstance(stream, SpooledTemporaryFile):
        return None
    status = os.fstat(stream.fileno())
    return status.st_mtime_ns, status.st_size


@cache
def _release() -> str:
    """Another release may read a file differently."""
    with suppress(PackageNotFoundError):
        return version("reverie")
    return ""


def content_hash(stream: IO[bytes]) -> int:
    digest = hashlib.sha256()
    stream.seek(0)
    while block := stream.read(_SPOOL_MEMORY):
        digest.update(block)
    return int.from_bytes(digest.digest()[:8], signed=True)


def _hash(*values: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(values).encode()).digest()[:8], signed=True)


def _stamp(content: int, document: Document, filing: d.Filing) -> int:
    """A hash of all that decides what a file's passages are. The source is left out, so that a move costs no parse."""
    options = filing.model_copy(update={"dataset": None, "source": ""})
    return _hash(content, _release(), document.name, document.encoding, options)
