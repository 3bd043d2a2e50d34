"""The steps of an ingest. Each is bounded and can be repeated, so a run that stops anywhere is finished by the next."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from reverie._protocol.base import Checked, Request
from reverie._protocol.write import Details, Forget
from reverie._types import validation as v
from reverie._types.records import Origin
from reverie._types.reports import Ingested

#: The most passages in one request: enough to spread the cost of a commit, and little to lose to a kill.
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
    """Which document is meant, where it goes, and what the caller says of all its passages."""

    source: v.Label
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    #: Only the caller's private copy of the document is meant.
    own_copy: bool = False
    #: Only the copy in exactly this scope is meant, of a document that views have stored in several.
    copy_in: v.Scope | None = None


class Passage(Checked):
    """What a document has at one turn of one of its threads."""

    text: v.Text
    turn: Annotated[Turn, Field(ge=1)]
    #: Tells apart the threads of a file that holds several conversations.
    branch: v.Name | None = None
    kind: Literal["passage", "message"] = "passage"
    title: v.Label | None = None
    speaker: v.Name | None = None
    origin: Origin | None = None
    at: v.Moment | None = None
    place: v.Metadata = Field(default_factory=dict)


Passages = Annotated[v.Items[Passage], Field(min_length=1, max_length=BATCH)]


@dataclass(frozen=True, slots=True)
class Held:
    """What the store has of a document."""

    passages: int = 0
    #: The stamp that it was sealed with, if no passage has been added or has run out, and the policy is as it was.
    stamp: int | None = None
    #: The edition that was stored whole. A passage of that edition which is absent now has been forgotten.
    edition: int | None = None
    checksum: int = 0
    disk: str | None = None
    #: Whether it has any records, superseded ones included.
    is_known: bool = False
    #: Whether the dataset's policy redacts credentials.
    redact: bool = True


@dataclass(frozen=True, slots=True)
class Inherited:
    """What earlier ingests of a document mean for one that leaves options out."""

    #: For each scope that has a copy, the options that its new passages take.
    copies: list[dict[str, Any]]
    own_copy: bool = False
    #: Another user keeps this file private.
    is_withheld: bool = False


@dataclass(frozen=True, slots=True)
class KnownFile:
    """A document in the store, and how its file is recognised. Loaded and older records have no such marks."""

    source: str
    is_current: bool
    is_own: bool
    is_private: bool
    scope: str
    fingerprint: int | None
    disk: str | None


@dataclass(frozen=True, slots=True)
class Placed:
    added: int = 0
    kept: int = 0
    retired: int = 0
    #: The sum of the numbers of the records that now hold these passages.
    checksum: int = 0
    redacted: frozenset[str] = frozenset()
    #: How many of the kept ones have a new place or new readers.
    changed: int = 0

    def __add__(self, other: "Placed") -> "Placed":
        counts = self.added + other.added, self.kept + other.kept, self.retired + other.retired
        return Placed(
            *counts, self.checksum + other.checksum, self.redacted | other.redacted, self.changed + other.changed
        )


class _Step(Checked):
    filing: Filing


class Survey(_Step, Request[Held]):
    writes = True  # So that a run which could store nothing stops before it reads a file.


class Inherit(_Step, Request[Inherited]):
    """Find the options that a document keeps. `folder` is given for a file on disk: the one that is being read."""

    writes = True
    fingerprint: Stamp | None = None
    folder: v.Label | None = None
    disk: v.Name | None = None


class Align(_Step, Request[int]):
    """How many turns of the stored conversation come before these messages."""

    passages: Passages


class Put(_Step, Request[Placed]):
    """Make these turns hold these passages."""

    writes = True
    passages: Passages
    #: The version of the file. It marks each record that is placed, so that `Retire` can tell the others.
    edition: Stamp | None = None
    #: What new passages take for the options that the filing leaves out.
    inherited: Details | None = None
    #: Look for each text at other turns too, and move its record here.
    reuse: bool = False
    #: This edition was stored whole before, so a passage with no record was forgotten and is not written again.
    was_stored: bool = False


class Seal(_Step, Request[bool]):
    """Stamp the document if it holds just the records that were placed, and say whether it does."""

    writes = True
    checksum: Stamp
    #: None marks it as stored in part.
    stamp: Stamp | None = None
    fingerprint: Stamp | None = None
    disk: v.Name | None = None


class ListBranches(_Step, Request[list[tuple[str | None, int]]]):
    """A page of the document's threads that have records outside `edition`, each with the last such turn."""

    skip: Turn = 0
    edition: Stamp | None = None


class Retire(_Step, Request[int]):
    """Supersede the passages outside `edition` in the batch of turns that comes after one, and count them."""

    writes = True
    branch: v.Name | None = None
    after: Turn = 0
    edition: Stamp | None = None


class Hide(_Step, Request[int]):
    """Make every version of the document private to the caller, and count the records that changed."""

    writes = True


class Move(_Step, Request[int]):
    """Give every version of the document another source, and count its records."""

    writes = True
    to: v.Label


class Sketch(_Step, Request[list[int]]):
    """Hashes of the words that the document's current text opens with. See `text.sketches`."""

    writes = True


class Digest(_Step, Request[str]):
    """A hash of all of the document's current text. See `text.sketches`."""

    writes = True


class ListSources(_Step, Request[list[KnownFile]]):
    """A page of the documents in the folder that the filing's source names."""

    skip: Turn = 0


class FindPrivate(_Step, Request[list[str]]):
    """Return the sources of those of these files that someone else keeps private under an earlier name."""

    writes = True
    #: Each file's source, by its identity on disk. Only someone who has the file can know that.
    files: Annotated[dict[v.Name, v.Label], Field(max_length=BATCH)]


class Upload(Request[Ingested]):
    """Ingest the files that a server was sent. The fields identify the upload, for its idempotency key."""

    writes = True
    #: Each file's options, and the hash of its bytes.
    files: tuple[tuple[StreamOptions, str], ...]
    _ingest: Callable[[], Ingested] = PrivateAttr()

    def carried_out_by(self, ingest: Callable[[], Ingested]) -> "Upload":
        self._ingest = ingest
        return self

    def carry_out(self) -> Ingested:
        return self._ingest()


class ForgetPath(Forget):
    """`path` is what ingest would call `source`, were that a file or a folder."""

    path: v.Label
