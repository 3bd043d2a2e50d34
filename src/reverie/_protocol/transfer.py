"""The lines of an export file, and the requests that export and load them. docs/moving-data.md has the format."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from reverie._protocol.base import Request, StrictModel, WriteRequest
from reverie._types import validation as v
from reverie._types.claims import Topic
from reverie._types.records import Kind, LinkKind, Origin, Right
from reverie._types.reports import Loaded
from reverie.errors import InvalidInput

#: The format's version. It goes up when a release writes something that an earlier one could not load.
VERSION = 2
#: A page ends at whichever of these comes first, which bounds the memory that either side needs.
PAGE_LINES = 500
PAGE_CHARACTERS = 4_000_000

_BY_TYPE = Field(discriminator="type")
_INT32 = 2**31
#: PostgreSQL cannot index an entry of over 2,700 bytes.
_INDEXED_BYTES = 2_500
_Indexed = Annotated[str, Field(max_length=_INDEXED_BYTES, pattern=r"^[^\x00]*$")]


class Line(StrictModel):
    """The base of the lines of an export file."""

    @classmethod
    def _describe(cls, error: Any, context: str | None) -> str:
        return super()._describe(error, context).replace("unknown option", "unknown field", 1)


class Header(Line):
    type: Literal["header"] = "header"
    format: Literal["reverie"]
    version: Annotated[int, Field(ge=1)]


class End(Line):
    type: Literal["end"] = "end"
    #: How many lines there are between the header and this one.
    lines: Annotated[int, Field(ge=0)] | None = None


class Principal(Line):
    type: Literal["principal"] = "principal"
    name: v.UserName
    is_group: bool = False


class Member(Line):
    type: Literal["member"] = "member"
    group: v.UserName
    user: v.UserName


class SharedName(Line):
    type: Literal["shared_name"] = "shared_name"
    user: v.UserName
    name: v.DatasetName


class ForgottenPassage(Line):
    """An export line with the hash of an erased passage, which stops later ingests from storing the passage again."""

    type: Literal["forgotten_passage"] = "forgotten_passage"
    mark: Annotated[str, Field(pattern=r"^[0-7][0-9a-f]{15}$")]


class Promotion(Line):
    """An export line saying that `improve` copied a session note to a dataset. A duplicate has no `copy_id`."""

    type: Literal["promotion"] = "promotion"
    user: v.UserName
    session: v.Name
    note: v.Id
    owner: v.UserName
    dataset: v.DatasetName
    copy_id: v.Id | None = None
    verified: bool = False


class DatasetLine(Line):
    type: Literal["dataset"] = "dataset"
    owner: v.UserName
    name: v.DatasetName
    created_at: v.Moment | None = None
    require_verified: bool = False
    #: In seconds.
    retention: dict[Kind, Annotated[float, Field(gt=0, lt=3e10)]] = Field(default_factory=dict)
    redact: bool = True

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if "/" in self.name:
            raise ValueError(f"name {self.name!r} has a '/'; the owner has a field of its own")
        return self


class SessionLine(Line):
    type: Literal["session"] = "session"
    owner: v.UserName
    name: v.Name
    created_at: v.Moment | None = None
    idle_until: v.Moment | None = None
    #: The lifetime that it was given, in seconds, and whether that was by `idle=`.
    idle: Annotated[float, Field(ge=0, lt=4e10)] | None = None
    idle_is_own: bool = False
    #: Set while loading version 1, which has only `idle_until`, and never written. `idle` is then the time from the
    #: last write to `idle_until`, and `idle_is_own` says whether the session has a message or a pinned note.
    is_estimate: bool = False


class GrantLine(Line):
    type: Literal["grant"] = "grant"
    grantee: v.UserName
    #: Repeated here because a group can be made after the export has passed the principals.
    is_group: bool = False
    rights: v.Some[Right]


class Link(StrictModel):
    source: v.Id
    relation: LinkKind
    target: v.Id
    #: `source` is the earlier record and is current. Its own line may say otherwise, if a `restore` came after it.
    source_current: bool = False


class SourceSupport(StrictModel):
    """The trust and importance that one source gave a record. `source` is None for writes that named no source."""

    source: v.Label | None
    origin: Origin
    verified: bool
    pinned: bool
    confidence: v.Fraction
    importance_is_given: bool
    importance: v.Fraction


class EditedSpan(StrictModel):
    """A user's ruling on a profile entry, which is the characters from `start` to `stop` of a record's text."""

    start: Annotated[int, Field(ge=0)]
    stop: int
    topic: Topic
    action: Literal["stated", "pinned", "ended"]
    by: v.Id | None = None
    until: Annotated[int, Field(gt=-(2**62), lt=2**62)] | None = None


class RecordLine(Line):
    """An export line for one version of a record. To export another field of `Record`, declare it here by name."""

    #: The fields that `Record` does not have.
    OWN: ClassVar[frozenset[str]] = frozenset(
        {"type", "superseded", "private_to", "turn", "affirmed", "by_source", "claim_edits", "links"}
    )

    type: Literal["record"] = "record"
    id: v.Id
    text: v.Text
    kind: Kind = "fact"
    author: v.UserName
    scope: v.Scope = "/"
    key: v.Label | None = None
    at: v.Moment
    recorded_at: v.Moment
    until: v.Moment | None = None
    expires: v.Moment | None = None
    affirmed: v.Moment | None = None
    superseded: bool = False
    sources: v.Items[v.Label] = ()
    by_source: v.Items[SourceSupport] = ()
    claim_edits: v.Items[EditedSpan] = ()
    origin: Origin = "user"
    verified: bool = False
    confidence: v.Fraction = 1.0
    importance: v.Fraction = 0.5
    feedback: Annotated[int, Field(gt=-_INT32 // 2, lt=_INT32 // 2)] = 0
    categories: v.Many[v.Name] = ()
    metadata: v.Metadata = Field(default_factory=dict)
    private_to: v.UserName | None = None
    pinned: bool = False
    derived: bool = False
    given_scope: v.Scope | None = None
    inferred: v.Many[Literal["categories", "importance"]] = ()
    speaker: v.Name | None = None
    thread: v.Label | None = None
    turn: Annotated[int, Field(ge=1, lt=_INT32 // 2)] | None = None
    title: v.Label | None = None
    #: The links between this record and earlier ones. On its line, they are stored with it or not at all.
    links: v.Items[Link] = ()

    @model_validator(mode="after")
    def _check_times_and_links(self) -> Self:
        if self.expires and self.expires <= self.at:
            raise ValueError(f"expires ({self.expires.isoformat()}) must be after at ({self.at.isoformat()})")
        if self.until and self.until < self.at:
            raise ValueError(f"until ({self.until.isoformat()}) is earlier than at ({self.at.isoformat()})")
        edges = [
            edge for edit in sorted(self.claim_edits, key=lambda one: one.start) for edge in (edit.start, edit.stop - 1)
        ]
        if (
            edges != sorted(edges)
            or len(set(edges[::2])) < len(self.claim_edits)
            or max(edges, default=0) >= len(self.text)
        ):
            raise ValueError("claim_edits must be separate spans of the text")
        if self.superseded and self.until is None:
            raise ValueError("a superseded record needs until")
        if any((link.source == self.id) == (link.target == self.id) for link in self.links):
            raise ValueError("each link must join this record to another")
        return self


class JournalEntry(Line):
    position: Annotated[int, Field(ge=1, lt=2**62)]
    kind: _Indexed
    label: _Indexed
    author: v.UserName
    at: v.Moment
    body: Any

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if len((self.kind + self.label).encode()) > _INDEXED_BYTES:
            raise ValueError(f"kind and label together may take {_INDEXED_BYTES:,} bytes")
        return self


class JournalLine(Line):
    """An export line for a run, a thread of checkpoints or a session's history, with some or all of its entries."""

    type: Literal["journal"] = "journal"
    kind: Literal["run", "checkpoints", "conversation"]
    name: v.Label
    author: v.UserName
    scope: v.Scope = "/"
    status: _Indexed = ""
    parent: v.Label | None = None
    created_at: v.Moment
    updated_at: v.Moment
    #: A digest of the last entry of the journal's previous line. None on its first line.
    follows: v.Name | None = None
    #: Credentials were taken out of these entries, because someone other than their author exported them.
    redacted: bool = False
    entries: v.Items[JournalEntry] = ()

    @model_validator(mode="after")
    def _check_order_and_name(self) -> Self:
        if any(one.position >= other.position for one, other in pairwise(self.entries)):
            raise ValueError("the entries' positions must rise")
        if len(self.name.encode()) > _INDEXED_BYTES or (self.kind == "run" and len(self.name) > v.MAX_NAME):
            raise ValueError(f"name is longer than that of any {self.kind!r} can be")
        return self


#: A line that starts a dataset or a session. The lines that follow belong to it.
Place = DatasetLine | SessionLine
#: The lines that belong to no one dataset or session.
StoreLine = Principal | Member | SharedName | ForgottenPassage | Promotion
Content = StoreLine | GrantLine | RecordLine | JournalLine
AnyLine = Header | Place | Content | End

_TYPES: dict[str, type[AnyLine]] = {model.model_fields["type"].default: model for model in get_args(AnyLine)}


def parse(value: object) -> AnyLine:
    """Validate the JSON value of one line of an export, and return it as the model for its `type`."""
    if not isinstance(value, dict):
        raise InvalidInput("each line must be a JSON object")
    kind = value.get("type")
    if not isinstance(kind, str) or kind not in _TYPES:
        raise InvalidInput(f"type must be one of {', '.join(_TYPES)} (got {kind!r:.60})")
    if kind == "header" and isinstance(version := value.get("version"), int) and version > VERSION:
        raise InvalidInput(f"the export has format {version}, newer than this release's {VERSION}; upgrade Reverie")
    return _TYPES[kind].from_json(value)


class JournalPosition(StrictModel):
    journal: v.Natural = 0
    entry: v.Natural = 0
    follows: v.Name | None = None


class Position(StrictModel):
    """The cursor of a paged export, which covers access rules, then datasets, then promoted session notes."""

    table: v.Natural = 0
    key: v.Items[v.Name] = ()
    dataset: v.Natural = 0
    #: The `seq` of the last record exported, or the hash of the last forgotten passage.
    seq: v.Natural = 0
    #: Set once the dataset's records are done.
    journals: JournalPosition | None = None
    #: The key of the last promotion. Those follow the last dataset.
    promotion: v.OrJson[tuple[v.Natural, v.Natural, v.Natural, bool]] | None = None


class Tally(StrictModel):
    """Counts of what one export page read from a dataset, used to detect that some of it was erased afterwards."""

    dataset: v.Natural
    #: The number of records with `after < seq <= through`, not counting derived ones.
    records: v.Natural = 0
    after: v.Natural = 0
    through: v.Natural = 0
    #: The kind, name and creation time of each journal.
    journals: v.Items[v.OrJson[tuple[str, _Indexed, v.Moment]]] = ()


@dataclass(frozen=True, slots=True)
class ExportPage:
    """One page of an export. `after` is the cursor for the next page. `total` is set only on the first page."""

    lines: list[Place | Content]
    after: Position | None
    total: int | None = None
    tally: Tally | None = None
    #: The answer to `Export.recheck`: true if something on those pages has since been erased or hidden.
    outdated: bool = False


class Export(Request[ExportPage]):
    """Return the page of an export that starts at `after`."""

    never_none = ("dataset",)
    dataset: v.DatasetName | None = None
    after: Position | None = None
    #: Leave the credentials in other users' runs, checkpoints and histories.
    secrets: bool = False
    #: Instead of asking for a page, ask whether everything on these earlier pages can still be read.
    recheck: Annotated[v.Items[Tally], Field(max_length=v.MAX_ITEMS)] = ()


class Load(WriteRequest[Loaded]):
    """Import a page of an export atomically. `lines` are numbered, and belong to the dataset or session `place`."""

    never_none = ("dataset",)
    #: Put the records here, whatever the file says.
    dataset: v.DatasetName | None = None
    #: Also bring back what has been erased from this store.
    erased: bool = False
    place: v.OrJson[tuple[int, Annotated[Place, _BY_TYPE]]] | None = None
    lines: v.Items[v.OrJson[tuple[int, Annotated[Content, _BY_TYPE]]]] = ()
