"""One typed request for each operation, and who makes it. Every door's input is checked here."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from difflib import get_close_matches
from posixpath import dirname
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from reverie import values as v
from reverie.errors import InvalidInput, PermissionDenied
from reverie.found import Found
from reverie.records import Dataset, Identity, Kind, Origin, Page, Progress, Record, Saved, Stats, Status, Tree

ADMIN = "admin"
DEFAULT_DATASET = "main"

R = TypeVar("R")


class Checked(BaseModel):
    """A frozen value that refuses unknown fields and wrong types."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        """Build the value from a caller's arguments, where None means that an option was not given."""
        known = cls.model_fields
        given = {
            name: value
            for name, value in fields.items()
            if value is not None or name not in known or known[name].is_required()
        }
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InvalidInput("; ".join(map(cls._describe, error.errors()[:3]))) from None

    @classmethod
    def _describe(cls, error: ErrorDetails) -> str:
        name = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            near = get_close_matches(name, list(cls.model_fields), n=1)
            return f"unknown option {name!r}" + (f" (did you mean {near[0]!r}?)" if near else "")
        if error["type"] == "missing":
            return f"{name} is missing"
        if error["type"] == "value_error":
            return f"{name} {error['ctx']['error']}".strip()
        given = error["input"]
        shown = "a huge number" if isinstance(given, int) and given.bit_length() > 64 else f"{given!r:.60}"
        return f"{name} {error['msg'].removeprefix('Input ')} (got {shown})"


def within(scope: str, parent: str) -> bool:
    """Whether a scope is `parent` or below it, by whole segments."""
    return parent in ("/", scope) or scope.startswith(parent + "/")


def up_to(scope: str, top: str) -> Iterator[str]:
    """A scope within `top` and each one above it, ending with `top`."""
    while scope != top and within(scope, top):
        yield scope
        scope = dirname(scope)
    yield top


class Caller(Checked):
    """Who is asking, and how far their handle reaches."""

    user: v.UserName = ADMIN
    dataset: v.DatasetName = DEFAULT_DATASET
    #: A view of one dataset can name no other.
    confined: bool = False
    scope: v.Scope = "/"
    lens: v.AnyLens | None = None
    read_only: bool = False
    #: A server turns this off for read-only keys. Those queue no jobs, so it needs to hold only for direct calls.
    uses_llm: bool = True
    session_idle: v.Span = timedelta(days=7)

    @property
    def is_admin(self) -> bool:
        return self.user == ADMIN

    @property
    def owns_store(self) -> bool:
        return self.is_admin and not self.confined and self.scope == "/"

    def require_store_owner(self, what: str) -> None:
        if not self.owns_store:
            raise PermissionDenied(f"{what} covers the whole store, so it needs a handle with no user and no view")

    def require_writable(self) -> None:
        if self.read_only:
            raise PermissionDenied("this handle is read-only")

    def dataset_for(self, name: str | None) -> str:
        """The dataset that a call means, which a view must cover."""
        if name is None:
            return self.dataset
        if self.confined and name != self.dataset:
            raise PermissionDenied(f"this view is limited to the dataset {self.dataset!r} and cannot reach {name!r}")
        return name

    def scope_for(self, path: str | None) -> str:
        """The absolute scope that a call means, which a view must cover."""
        if path is None:
            return self.scope
        scope = path if path.startswith("/") else f"{self.scope.rstrip('/')}/{path}"
        if not within(scope, self.scope):
            raise PermissionDenied(f"this view is limited to the scope {self.scope!r} and cannot reach {scope!r}")
        if len(scope) > v.MAX_SCOPE:
            raise InvalidInput(f"scope has {len(scope):,} characters; the limit is {v.MAX_SCOPE}")
        return scope

    def narrowed(self, view: "View") -> "Caller":
        if view.user not in (None, self.user) and not self.owns_store:
            raise PermissionDenied(f"this handle acts as {self.user!r} and cannot be turned into another user")
        if self.read_only and view.read_only is False:
            raise PermissionDenied("a read-only handle cannot give a view that writes")
        changes = {
            "user": view.user or self.user,
            "dataset": self.dataset_for(view.dataset),
            "confined": self.confined or view.dataset is not None,
            "scope": self.scope_for(view.scope),
            "lens": view.lens or self.lens,
            "read_only": self.read_only or bool(view.read_only),
        }
        return self.model_copy(update=changes)


class View(Checked):
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    user: v.UserName | None = None
    lens: v.AnyLens | None = None
    read_only: bool | None = None


class Request(Checked, Generic[R]):
    """An operation's arguments. `R` is the type of its result."""

    #: A read-only handle refuses these.
    writes: ClassVar[bool] = False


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
