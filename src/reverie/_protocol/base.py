"""The base classes of all requests, and the `Caller` who sends them."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from posixpath import dirname
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from reverie._types import validation as v
from reverie._types.records import Kind
from reverie.errors import InvalidInput, PermissionDenied

ADMIN = "admin"
DEFAULT_DATASET = "main"

R = TypeVar("R")


class _Omitted:
    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "..."


#: The default of an argument that may be left out, but may not be None.
OMITTED: Any = _Omitted()


def or_omitted(value: R | None) -> R:
    """Return `value`, or OMITTED if it is None. Use it for an argument that the API refuses to take as None."""
    return cast(R, OMITTED) if value is None else value


def _without_nulls(schema: dict[str, Any], cls: type["StrictModel"]) -> None:
    """Remove `null` from the JSON Schema of the fields in `cls.never_none`."""
    for name in cls.never_none:
        field = schema["properties"][name]
        if {"type": "null"} in field.get("anyOf", ()):
            field["anyOf"].remove({"type": "null"})
            field.pop("default", None)


class StrictModel(BaseModel):
    """A frozen Pydantic model that refuses unknown fields and wrong types."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, defer_build=True, json_schema_extra=_without_nulls
    )

    #: Fields that refuse None, because they limit an erasure or a view. A failed look-up must not lift such a limit.
    never_none: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        """Build the model from a caller's keywords, and raise `InvalidInput` if they are not valid."""
        return cls._validate(cls._given(fields), context=None)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        """Build the model from a parsed JSON object, with the same checks and errors as `of`."""
        return cls._validate(fields, context=v.FROM_JSON)

    @classmethod
    def _validate(cls, fields: Mapping[str, Any], context: str | None) -> Self:
        try:
            return cls.model_validate(fields, context=context)
        except ValidationError as error:
            raise InvalidInput("; ".join(cls._describe(one, context) for one in error.errors()[:3])) from None

    @model_validator(mode="before")
    @classmethod
    def _drop_json_nulls(cls, fields: Any, info: ValidationInfo) -> Any:
        return cls._given(fields) if info.context == v.FROM_JSON and isinstance(fields, dict) else fields

    @classmethod
    def _given(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return `fields` without options that are OMITTED or None. Raise if a field in `never_none` is None."""
        for name in cls.never_none:
            if fields.get(name, OMITTED) is None:
                raise InvalidInput(f"{name} is None, which could reach more than was meant; give it, or leave it out")
        known = cls.model_fields
        return {
            name: value
            for name, value in fields.items()
            if value is not OMITTED and (value is not None or name not in known or known[name].is_required())
        }

    @classmethod
    def _describe(cls, error: ErrorDetails, context: str | None) -> str:
        """Turn one of Pydantic's errors into a short message, such as "text is blank"."""
        steps, where = list(error["loc"]), ""
        while context == v.FROM_JSON and any(isinstance(step, str) for step in steps[1:]):  # "notes[1]: text is blank"
            where += f"[{steps.pop(0)}]" if isinstance(steps[0], int) else str(steps.pop(0))
            where += ": " if isinstance(steps[0], str) else ""
        name = ".".join(map(str, steps))
        match error["type"]:
            case "extra_forbidden" | "unexpected_keyword_argument":
                near = [] if where else get_close_matches(name, list(cls.model_fields), n=1)
                return f"{where}unknown option {name!r}" + (f" (did you mean {near[0]!r}?)" if near else "")
            case "missing":
                return f"{where}{name} is missing"
            case "value_error":
                return f"{where}{name} {error['ctx']['error']}".strip()
            case "union_tag_invalid":
                return f"{where}{name}: type must be one of {error['ctx']['expected_tags']}"
        given = error["input"]
        shown = "a huge number" if isinstance(given, int) and given.bit_length() > 64 else f"{given!r:.60}"
        return f"{where}{name} {error['msg'].removeprefix('Input ')} (got {shown})"


def within(scope: str, parent: str) -> bool:
    """Return whether `scope` is `parent` or lies below it. "/a/bc" is not within "/a/b"."""
    return parent in ("/", scope) or scope.startswith(parent + "/")


def up_to(scope: str, top: str) -> Iterator[str]:
    """Yield `scope` and then each of its parents, ending with `top`."""
    while scope != top and within(scope, top):
        yield scope
        scope = dirname(scope)
    yield top


class Caller(StrictModel):
    """The user who sends a request, with the restrictions of their `Memory`, such as a dataset, scope or read-only."""

    never_none = ("user", "dataset", "confined", "scope", "read_only")

    user: v.UserName = ADMIN
    dataset: v.DatasetName = DEFAULT_DATASET
    #: True for a view of one dataset, which cannot reach any other.
    confined: bool = False
    scope: v.Scope = "/"
    lens: v.AnyLens | None = None
    read_only: bool = False
    #: Whether requests may call the LLM. A server turns this off for read-only API keys.
    uses_llm: bool = True
    #: The lifetime of sessions that have none of their own.
    session_idle: v.Span | None = None

    @property
    def is_admin(self) -> bool:
        return self.user == ADMIN

    @property
    def owns_store(self) -> bool:
        """Whether the caller is the admin and is not restricted to a dataset or a scope."""
        return self.is_admin and not self.confined and self.scope == "/"

    def require_store_owner(self, what: str) -> None:
        if not self.owns_store:
            raise PermissionDenied(f"{what} covers the whole store, so it needs a handle with no user and no view")

    def require_writable(self) -> None:
        if self.read_only:
            raise PermissionDenied("this handle is read-only")

    def dataset_for(self, name: str | None) -> str:
        """Return `name`, or the default dataset for None. Raise `PermissionDenied` if limited to another dataset."""
        if name is None:
            return self.dataset
        if self.confined and name != self.dataset:
            raise PermissionDenied(f"this view is limited to the dataset {self.dataset!r} and cannot reach {name!r}")
        return name

    def scope_for(self, path: str | None) -> str:
        """Return `path` as an absolute scope. Raise `PermissionDenied` if it is outside the caller's scope."""
        if path is None:
            return self.scope
        scope = path if path.startswith("/") else f"{self.scope.rstrip('/')}/{path}"
        if not within(scope, self.scope):
            raise PermissionDenied(f"this view is limited to the scope {self.scope!r} and cannot reach {scope!r}")
        if len(scope) > v.MAX_SCOPE:
            raise InvalidInput(f"scope has {len(scope):,} characters; the limit is {v.MAX_SCOPE}")
        return scope

    def narrowed(self, view: "View") -> "Caller":
        """Return a copy with the restrictions of `view` added. Raise `PermissionDenied` if `view` widens access."""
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


class View(StrictModel):
    """The arguments of `Memory.view`."""

    never_none = ("dataset", "scope", "user", "read_only")

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    user: v.UserName | None = None
    lens: v.AnyLens | None = None
    read_only: bool | None = None


class Filters(StrictModel):
    """Conditions on records. A listing or a recall returns only the records that meet them all."""

    scope: v.Scope | None = None
    kinds: v.Some[Kind] | None = None
    categories: v.Some[v.Name] | None = None
    where: v.Where | None = None
    since: v.Moment | None = None
    before: v.Moment | None = None

    @model_validator(mode="after")
    def _check_time_range(self) -> Self:
        if self.since and self.before and self.before < self.since:
            raise ValueError(f"before ({self.before.isoformat()}) is earlier than since ({self.since.isoformat()})")
        return self


class Request(StrictModel, Generic[R]):
    """The validated arguments of one operation. `R` is the type of its result."""

    #: Whether it changes the store, so that a read-only handle must refuse it.
    writes: ClassVar[bool] = False


class WriteRequest(Request[R]):
    """A request that changes the store."""

    writes = True


class Idempotent(Request[Any]):
    """A `request` with an idempotency key. Sending it again returns the first result and writes nothing."""

    key: v.Name
    request: object
