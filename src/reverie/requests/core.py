"""Requests to write, find and erase records, and to look after a store."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from reverie import values as v
from reverie.errors import InvalidInput
from reverie.found import Found
from reverie.records import Dataset, Identity, Kind, Origin, Page, Progress, Record, Saved, Stats, Status, Tree
from reverie.requests.base import Checked, Request


class Details(Checked):
    """What a caller can say about a text. None leaves it to Reverie or, in an update, as it was."""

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
    """A text to remember, and where it goes."""

    text: v.Text
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    replaces: v.Many[v.Id] = ()
    #: Return only once the LLM, if there is one, has reviewed it.
    wait: bool = False


class Remember(Request[list[Saved]]):
    writes = True
    notes: tuple[Note, ...]

    @classmethod
    def batch(cls, notes: list[object], shared: Mapping[str, Any]) -> Self:
        """Check texts or dicts as notes. A note's own options win over the shared ones."""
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


class Update(Details, Request[Saved]):
    writes = True
    id: v.Id
    text: v.Text | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.model_fields_set == {"id"}:
            raise ValueError("update needs a new text or another field to change")
        return self


class Restore(Request[Record]):
    writes = True
    id: v.Id


class Renew(Request[Record]):
    writes = True
    id: v.Id
    expires: v.MomentOrSpan


class Extract(Request[list[str]]):
    text: v.Text
    at: v.Moment | None = None
    speaker: v.Name | None = None


class Filters(Checked):
    """Conditions on records, combined with AND."""

    scope: v.Scope | None = None
    kinds: v.Some[Kind] | None = None
    categories: v.Some[v.Name] | None = None
    where: v.Where | None = None
    since: v.Moment | None = None
    before: v.Moment | None = None

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.since and self.before and self.before < self.since:
            raise ValueError(f"before ({self.before.isoformat()}) is earlier than since ({self.since.isoformat()})")
        return self


class Recall(Filters, Request[Found]):
    question: v.Question
    datasets: v.Some[v.DatasetName] | None = None
    session: v.Name | None = None
    as_of: v.Moment | None = None
    now: v.Moment | None = None
    limit: v.Limit = 10
    lens: v.AnyLens | None = None
    depth: Literal["fast", "auto", "deep"] = "auto"
    #: "keywords" and "vectors" rank by that one signal, as baselines.
    method: Literal["hybrid", "keywords", "vectors"] = "hybrid"


class Get(Request[Record]):
    id: v.Id | None = None
    key: v.Label | None = None
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    session: v.Name | None = None

    @model_validator(mode="after")
    def _names_one_record(self) -> Self:
        if (self.id is None) == (self.key is None):
            raise ValueError("get needs an id or a key, and not both")
        return self


class List(Filters, Request[Page]):
    dataset: v.DatasetName | None = None
    session: v.Name | None = None
    key: v.Label | None = None
    status: Status | Literal["all"] = "current"
    after: Annotated[int, Field(ge=0, lt=2**63)] = 0


class History(Request[list[Record]]):
    id: v.Id


class Forget(Request[int]):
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
    #: Only what was made from the selected records and can be made again.
    derived: bool = False
    dry_run: bool = False

    @property
    def selectors(self) -> set[str]:
        return {name for name, value in self if value not in (None, False)} - {"dry_run", "sources"}

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not self.selectors - {"derived"}:
            raise ValueError("forget needs an id or another selector; to erase all that you own, pass everything=True")
        if self.dataset and self.session:
            raise ValueError("a session is in no dataset, so dataset and session together select nothing")
        return self


class WhoAmI(Request[Identity]):
    pass


class ListDatasets(Request[list[Dataset]]):
    pass


class GetTree(Request[Tree]):
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None


class GetStats(Request[Stats]):
    pass


class CatchUp(Request[Progress]):
    """Do one batch of the work that was put off."""

    writes = True


class Compact(Request[None]):
    writes = True


class SwitchEmbedder(Request[None]):
    writes = True
    embedder: object
