"""Requests that write, correct and erase records, or set a dataset's write policy, and their results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from reverie._protocol.base import Request, StrictModel, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Kind, Origin, Record, Saved
from reverie.errors import InvalidInput


class Details(StrictModel):
    """The optional fields of a text that is written. A field that is None is inferred, or unchanged in an update."""

    scope: v.Scope | None = None
    kind: Kind | None = None
    at: v.Moment | None = None
    expires: v.MomentOrSpan | None = None
    source: v.Label | None = None
    origin: Origin | None = None
    verified: bool | None = None
    confidence: v.Fraction | None = None
    importance: v.Fraction | None = None
    categories: v.Many[v.Name] | None = None
    metadata: v.Metadata | None = None
    private: bool | None = None
    pinned: bool | None = None
    speaker: v.Name | None = None
    thread: v.Label | None = None
    title: v.Label | None = None


class Note(Details):
    """A text to store, with the keywords of `Memory.remember`. A write policy's `check` receives one."""

    text: v.Text
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    replaces: v.Many[v.Id] = ()
    #: Return only once the LLM, if there is one, has reviewed it.
    wait: bool = False


class Remember(WriteRequest[list[Saved]]):
    """Store a batch of notes atomically."""

    notes: v.Items[Note]

    @classmethod
    def batch(cls, notes: list[object], shared: Mapping[str, Any]) -> Self:
        """Validate `notes`, which are texts or dicts. A note's own options override the `shared` ones."""
        Note.of(**{**shared, "text": "checked first, so that a wrong shared option is not blamed on a note"})
        checked = []
        for index, note in enumerate(notes):
            own = {"text": note} if isinstance(note, str) else note
            if not isinstance(own, Mapping):
                raise InvalidInput(f"notes[{index}] must be a text or a dict, not {type(note).__name__}")
            given = {str(name): value for name, value in own.items() if value is not None or name not in shared}
            try:
                checked.append(Note.of(**{**shared, **given}))
            except InvalidInput as error:
                raise InvalidInput(f"notes[{index}]: {error}") from None
        return cls(notes=tuple(checked))


class Update(Details, WriteRequest[Saved]):
    """Store a new version of a record."""

    id: v.Id
    text: v.Text | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.model_fields_set == {"id"}:
            raise ValueError("update needs a new text or another field to change")
        return self


class Restore(WriteRequest[Record]):
    """Make an earlier version of a record current again."""

    id: v.Id


class Renew(WriteRequest[Record]):
    """Change a record's expiry, without making a new version."""

    id: v.Id
    expires: v.MomentOrSpan


class Extract(Request[list[str]]):
    """Return the facts in a text, and store nothing."""

    text: v.Text
    at: v.Moment | None = None
    speaker: v.Name | None = None


class Forget(Request[int]):
    """Erase the records that the selectors match, and return how many."""

    never_none = (
        *("id", "dataset", "scope", "session", "key", "source", "categories", "older_than", "user"),
        *("everything", "derived", "dry_run"),
    )
    id: v.Id | None = None
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    source: v.Label | None = None
    categories: v.Some[v.Name] | None = None
    older_than: v.MomentOrSpan | None = None
    user: v.UserName | None = None
    everything: bool = False
    #: For a derived record's id: erase the records that it was made from.
    sources: bool = False
    #: Erase only the records that were derived from the selected ones, which can be derived again.
    derived: bool = False
    dry_run: bool = False

    @property
    def selectors(self) -> set[str]:
        """The names of the given fields that choose what is erased."""
        return {name for name, value in self if value not in (None, False)} - {"dry_run", "sources"}

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not self.selectors - {"derived"}:
            raise ValueError("forget needs an id or another selector; to erase all that you own, pass everything=True")
        if self.dataset and self.session:
            raise ValueError("a session is in no dataset, so dataset and session together select nothing")
        return self


#: Takes a note and returns None or True to accept it, and False or a reason to refuse it.
WriteCheck = Callable[[Note], bool | str | None]


@dataclass(frozen=True, slots=True)
class Policy:
    """What a dataset does with every note that is written to it.

    Attributes:
        require_verified, redact: Whether it refuses unverified notes, and whether it takes credentials out of notes.
        retention: How long each kind is kept when the writer gives no `expires`.
    """

    require_verified: bool = False
    retention: dict[Kind, timedelta] = field(default_factory=dict)
    redact: bool = True


@dataclass(frozen=True, slots=True)
class LeftBehind:
    """A session note that `improve` did not promote.

    Attributes:
        id, text, reason: The note's id and text, and why it stayed.
    """

    id: str
    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Improved:
    """What `improve` did.

    Attributes:
        promoted, left_behind: A `Saved` for each note that was promoted, and a `LeftBehind` for each that stayed.
        merged, erased: How many records were merged as repeats, and erased by the retention policy.
        summaries, procedures: How many of each were written or refreshed.
    """

    promoted: list[Saved]
    left_behind: list[LeftBehind]
    merged: int
    erased: int
    summaries: int
    procedures: int = 0


class GetPolicy(Request[Policy]):
    """Return a dataset's write policy."""

    dataset: v.DatasetName | None = None


class SetPolicy(WriteRequest[Policy]):
    """Change the given parts of a dataset's write policy."""

    dataset: v.DatasetName | None = None
    require_verified: bool | None = None
    retention: dict[Kind, Annotated[v.Span, Field(gt=timedelta(0))]] | None = None
    redact: bool | None = None
    check: SkipJsonSchema[Callable[..., Any] | Literal[False] | None] = None


class Improve(WriteRequest[Improved]):
    """Copy session notes to a dataset, apply retention, merge duplicates, and refresh summaries and procedures."""

    dataset: v.DatasetName | None = None
    sessions: v.Many[v.Name] = ()
    promote: Literal["verified", "all"] = "verified"
