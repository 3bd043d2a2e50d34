"""The steps of an ingest. Each is bounded and can be repeated, so a run that stops anywhere is finished by the next."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from reverie import values as v
from reverie.records import Origin
from reverie.requests import Checked, Details, Forget, Request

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


Passages = Annotated[tuple[Passage, ...], Field(min_length=1, max_length=BATCH)]


@dataclass(frozen=True, slots=True)
class Held:
    """What the store has of a document. `stamp` is the one it was sealed with only if nothing has changed since."""

    passages: int
    stamp: int | None


@dataclass(frozen=True, slots=True)
class Placed:
    added: int = 0
    kept: int = 0
    retired: int = 0
    #: The sum of the numbers of the records that now hold these passages.
    checksum: int = 0
    redacted: frozenset[str] = frozenset()

    def __add__(self, other: "Placed") -> "Placed":
        counts = self.added + other.added, self.kept + other.kept, self.retired + other.retired
        return Placed(*counts, self.checksum + other.checksum, self.redacted | other.redacted)


class _Step(Checked):
    filing: Filing


class Survey(_Step, Request[Held]):
    writes = True  # So that a run which could store nothing stops before it reads a file.


class Align(_Step, Request[int]):
    """How many turns of the stored conversation come before these messages."""

    passages: Passages


class Put(_Step, Request[Placed]):
    """Make these turns hold these passages."""

    writes = True
    passages: Passages


class Seal(_Step, Request[bool]):
    """Stamp the document if it holds just the records that were placed, and say whether it does."""

    writes = True
    checksum: Stamp
    stamp: Stamp | None = None


class ListBranches(_Step, Request[list[tuple[str | None, int]]]):
    """A page of the document's threads, each with its last turn."""

    skip: Turn = 0


class Retire(_Step, Request[int]):
    """Supersede a batch of the passages that come after a turn, and count them."""

    writes = True
    branch: v.Name | None = None
    after: Turn = 0


class ListSources(_Step, Request[list[str]]):
    """A page of the documents in the folder that the filing's source names."""

    skip: Turn = 0


class ForgetPath(Forget):
    """`path` is what ingest would call `source`, were that a file or a folder."""

    path: v.Label
