"""The requests that make up an ingest.

Each step is bounded and can be repeated, so an ingest that stops anywhere is finished by the next one. A document is a
file, a stream or a list of messages. Its passages are numbered by `turn`, within each of its threads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PrivateAttr

from reverie._protocol.base import Request, StrictModel, WriteRequest
from reverie._protocol.write import Details, Forget
from reverie._types import validation as v
from reverie._types.records import Origin
from reverie._types.reports import Ingested

#: The most passages in one request: enough to spread the cost of a commit, and little to redo after a crash.
BATCH = 500

Turn = Annotated[int, Field(ge=0, lt=2**30)]
Stamp = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class StreamOptions(Details):
    """The options of `ingest` that apply to a stream, such as an upload."""

    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    name: v.Label | None = None
    encoding: v.Name | None = None


class Filing(Details):
    """Identifies a document and its dataset or session, and holds the options that apply to all its passages.

    Its `repr` is hashed to detect unchanged files, so renaming it or a field makes ingest parse every file again.
    """

    source: v.Label
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    #: If true, act only on the caller's private copy of the document.
    own_copy: bool = False
    #: Views may have stored the document in several scopes. Act only on the copy in exactly this scope.
    copy_in: v.Scope | None = None


class Passage(StrictModel):
    """One piece of a document's text, with its position."""

    text: v.Text
    turn: Annotated[Turn, Field(ge=1)]
    #: Identifies the thread, in a file that holds several conversations.
    branch: v.Name | None = None
    kind: Literal["passage", "message"] = "passage"
    title: v.Label | None = None
    speaker: v.Name | None = None
    origin: Origin | None = None
    at: v.Moment | None = None
    place: v.Metadata = Field(default_factory=dict)


Passages = Annotated[v.Items[Passage], Field(min_length=1, max_length=BATCH)]


@dataclass(frozen=True, slots=True)
class DocumentState:
    """What is stored about an ingested document. `passages` is the number of its current records."""

    passages: int = 0
    #: The hash that `Seal` saved. It stops matching once a passage is added or expires, or the write policy changes.
    stamp: int | None = None
    #: A hash of the file version that was stored whole. Any of its passages that is missing has been erased.
    edition: int | None = None
    checksum: int = 0
    disk: str | None = None
    #: Whether it has any records, superseded ones included.
    is_known: bool = False
    #: Whether the dataset's policy redacts credentials.
    redact: bool = True


@dataclass(frozen=True, slots=True)
class Inherited:
    """The options that a document keeps from earlier ingests, for an ingest that leaves them out."""

    #: For each scope that has a copy of the document, the options that its new passages take.
    copies: list[dict[str, Any]]
    own_copy: bool = False
    #: Another user keeps this file private, so it is skipped.
    is_withheld: bool = False


@dataclass(frozen=True, slots=True)
class KnownFile:
    """A stored document. `fingerprint` and `disk` identify its file, and are None if imported or in store format 1."""

    source: str
    is_current: bool
    is_own: bool
    is_private: bool
    scope: str
    fingerprint: int | None
    disk: str | None


@dataclass(frozen=True, slots=True)
class PutCounts:
    """How many passages one or more `Put` requests added, kept and superseded."""

    added: int = 0
    kept: int = 0
    retired: int = 0
    #: The sum of the `seq` of the records that hold the passages.
    checksum: int = 0
    redacted: frozenset[str] = frozenset()
    #: How many kept records have a new position, scope or privacy.
    changed: int = 0

    def __add__(self, other: "PutCounts") -> "PutCounts":
        counts = self.added + other.added, self.kept + other.kept, self.retired + other.retired
        checksum, changed = self.checksum + other.checksum, self.changed + other.changed
        return PutCounts(*counts, checksum, self.redacted | other.redacted, changed)


class _Step(StrictModel):
    #: Most steps that only read count as writes too, so that a read-only handle is refused before any file is opened.
    writes: ClassVar[bool] = True
    filing: Filing


class Survey(_Step, Request[DocumentState]):
    """Return what is already stored about the document."""


class Inherit(_Step, Request[Inherited]):
    """Return the options that the document keeps from its earlier ingests."""

    fingerprint: Stamp | None = None
    #: For a file on disk, the source of the folder that is being ingested.
    folder: v.Label | None = None
    disk: v.Name | None = None


class Align(_Step, Request[int]):
    """Return how many messages of the stored conversation come before the first of `passages`."""

    writes = False
    passages: Passages


class Put(_Step, Request[PutCounts]):
    """Store a batch of a document's passages, each at its position, and supersede the records that they replace."""

    passages: Passages
    #: A hash of the file's version. It is set on each record that is kept or added, so `Retire` can find the others.
    edition: Stamp | None = None
    #: The values that new passages take for the options that `filing` leaves out.
    inherited: Details | None = None
    #: Look for each text at other turns too, and move its record here.
    reuse: bool = False
    #: This file version was stored whole before, so a passage with no record was forgotten and is not written again.
    was_stored: bool = False


class Seal(_Step, Request[bool]):
    """Finish ingesting a document: save `stamp` if its records match `checksum`, and return whether they do."""

    checksum: Stamp
    #: A hash of the file and the options, by which the next ingest can skip it. None marks the document as incomplete.
    stamp: Stamp | None = None
    #: A hash of the file's bytes, and its `DiskMark`. A later ingest recognises a moved file by these.
    fingerprint: Stamp | None = None
    disk: v.Name | None = None


class ListBranches(_Step, Request[list[tuple[str | None, int]]]):
    """Return a page of (thread, last position) for the document's passages that the file version `edition` lacks."""

    writes = False
    skip: Turn = 0
    edition: Stamp | None = None


class Retire(_Step, Request[int]):
    """Supersede the next batch of passages that are not in the file version `edition`, and return how many."""

    branch: v.Name | None = None
    after: Turn = 0
    edition: Stamp | None = None


class Hide(_Step, Request[int]):
    """Make every version of the document private to the caller, and return how many records changed."""


class Move(_Step, Request[int]):
    """Change the source of every version of the document to `to`, and return how many records changed."""

    to: v.Label


class Sketch(_Step, Request[list[int]]):
    """Return hashes of the words in the document's first passages, for estimating its similarity to a file."""


class Digest(_Step, Request[str]):
    """Return a hash of all of the document's current text."""


class ListSources(_Step, Request[list[KnownFile]]):
    """Return a page of the stored documents that came from the folder `filing.source`."""

    writes = False
    skip: Turn = 0


class FindPrivate(_Step, Request[list[str]]):
    """Return the sources in `files` that another user has already ingested as private, under a different name."""

    #: Each file's source, by its identity on disk. Only someone who has the file can know that identity.
    files: Annotated[dict[v.Name, v.Label], Field(max_length=BATCH)]


class Upload(WriteRequest[Ingested]):
    """Ingest files that were uploaded to a server. The fields serve only to recognise a repeated upload."""

    #: Each file's options, and the hash of its bytes.
    files: tuple[tuple[StreamOptions, str], ...]
    _ingest: Callable[[], Ingested] = PrivateAttr()

    def with_ingest(self, ingest: Callable[[], Ingested]) -> "Upload":
        self._ingest = ingest
        return self

    def run_ingest(self) -> Ingested:
        return self._ingest()


class ForgetPath(Forget):
    """Erase the records from a file or a folder. `path` is the source name that `ingest` would store it under."""

    path: v.Label
