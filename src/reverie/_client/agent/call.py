"""The options of `@memory.agent`, and the context of one decorated call: its recalled memories and its customer."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from reverie._protocol.base import Caller, Filters
from reverie._protocol.recall import Found
from reverie._text.redaction.redact import redact
from reverie._types import validation as v
from reverie.errors import InvalidInput, PermissionDenied

#: A parameter with such a name is taken for the customer only if it is the only input other than the query. A wrong
#: guess can therefore separate traces, but never mix two customers' traces.
_CUSTOMER_NAME = re.compile(r"(?:user|customer)(?:_?(?:id|name|email))?", re.IGNORECASE)


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentCall:
    """What was recalled for one call of a function under `@memory.agent`. `current_call.get()` returns it, or None.

    Attributes:
        found, context: The recalled records, and their text for a prompt (empty if nothing was found).
        name, instructions, customer: As for `Memory.agent`.
    """

    name: str
    found: Found
    context: str
    instructions: str | None = None
    customer: str | None = None


#: None outside a decorated function. Each thread and each task has its own.
current_call: ContextVar[AgentCall | None] = ContextVar("reverie.current_call", default=None)


class AgentSettings(Filters):
    """The options of `@memory.agent`, validated when the function is decorated."""

    never_none = ("scope", "dataset", "customer")

    query: v.Question | None = None
    #: The name of the parameter that holds the query.
    query_from: v.Name | None = None
    recall: bool = True
    trace: bool = False
    #: An id, a function that returns one, or False if the calls share their traces.
    customer: Any = None
    #: The input that holds the customer, as a dotted path.
    customer_from: v.Name | None = None
    name: v.Name | None = None
    instructions: v.Text | None = None
    max_tokens: Annotated[int, Field(ge=1)] = 1_000
    dataset: v.DatasetName | None = None
    #: Further datasets to recall from.
    datasets: v.Many[v.DatasetName] = ()
    session: v.Name | None = None
    limit: v.Limit = 5
    lens: v.AnyLens | None = None
    depth: Literal["fast", "auto", "deep"] = "auto"

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if self.query and self.query_from:
            raise ValueError("an agent takes query or query_from, and not both")
        if self.recall and not (self.query or self.query_from):
            raise ValueError("an agent needs query or query_from, or else recall=False")
        if self.customer is not None and self.customer_from:
            raise ValueError("an agent takes customer or customer_from, and not both")
        return self

    def require_access(self, caller: Caller) -> None:
        """Raise if `caller` may not use the configured datasets or scope, or is read-only while tracing is on."""
        for name in (self.dataset, *self.datasets):
            caller.dataset_for(name)
        caller.scope_for(self.scope)
        if self.trace and caller.read_only:
            raise PermissionDenied("this handle is read-only, so it cannot save traces")


@dataclass(frozen=True)
class CustomerFinder:
    """Finds the customer that a decorated call serves, so that its trace is recalled only for that customer."""

    fixed: str | int | UUID | Callable[[], object] | None
    #: A parameter's name, followed by attribute names or keys.
    path: tuple[str, ...]
    bound: Mapping[str, object]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, settings: AgentSettings) -> "CustomerFinder":
        """Build the finder for `function`. Raise `InvalidInput` if tracing is on and the customer is ambiguous."""
        bound = _bound_arguments(function)
        inputs = list(dict.fromkeys([*bound, *inspect.signature(function).parameters]))
        if settings.customer_from:
            path = tuple(settings.customer_from.split("."))
            if path[0] not in inputs:
                raise InvalidInput(f"customer_from starts with {path[0]!r}, which is not one of the inputs {inputs}")
            return cls(None, path, bound)
        others = [one for one in inputs if one != settings.query_from]
        if settings.customer is not None or not (settings.trace and others):
            return cls(None if settings.customer is False else settings.customer, (), bound)
        if len(others) == 1 and _CUSTOMER_NAME.fullmatch(others[0]):
            return cls(None, (others[0],), bound)
        likeliest = next(filter(_CUSTOMER_NAME.fullmatch, others), others[0])
        example = "self.customer_id" if likeliest == "self" else likeliest
        raise InvalidInput(
            f"traces stay with their customer, and it is not clear which input of {name} holds that: "
            f'{", ".join(others)}. Pass customer_from, as in customer_from="{example}", or customer=False if every '
            "call may recall every other's trace"
        )

    def find(self, arguments: Mapping[str, object]) -> str | None:
        """Return the customer's id for a call with `arguments`, defaulting to that of the enclosing agent call."""
        if self.path:
            return _customer_id(_value_at({**self.bound, **arguments}, self.path), ".".join(self.path))
        if self.fixed is not None:
            return _customer_id(self.fixed() if callable(self.fixed) else self.fixed, "customer")
        return outer.customer if (outer := current_call.get()) else None


def _bound_arguments(function: Callable[..., Any]) -> dict[str, object]:
    """Return the arguments already bound to `function`, such as a method's `self` or those of a partial."""
    if isinstance(function, functools.partial):
        given = inspect.signature(function.func).bind_partial(*function.args, **function.keywords)
        return {**_bound_arguments(function.func), **given.arguments}
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if wrapped := getattr(function, "__wrapped__", None):
        return _bound_arguments(wrapped)
    return {} if inspect.isroutine(function) else {"self": function}


def _value_at(value: Any, path: tuple[str, ...]) -> object:
    """Return the value at `path`, a sequence of keys or attribute names."""
    for name in path:
        try:
            value = value[name] if isinstance(value, Mapping) else getattr(value, name)
        except (KeyError, AttributeError):
            raise InvalidInput(f"customer_from is {'.'.join(path)!r}, and this call has no {name!r} there") from None
    return value


def _customer_id(customer: object, name: str) -> str:
    """Return `customer`, or its `id`, as a string. If invalid, raise `InvalidInput` citing the option `name`."""
    id = customer.get("id") if isinstance(customer, Mapping) else getattr(customer, "id", customer)
    if isinstance(id, bool) or not isinstance(id, str | int | UUID) or not (text := str(id)).strip():
        raise InvalidInput(
            f"{name} says whose trace this is, and this {type(customer).__name__} is no id. It must be a string that "
            "is not blank, an integer, a UUID or an object with such an id; customer_from can name another attribute"
        )
    # Such an id would not be stored as it is, so two customers could come to share one.
    if len(text) > v.MAX_NAME or v.cleaned(text) != text or redact(f"customer:{text}")[1]:
        raise InvalidInput(f"{name} must be a customer's id of at most {v.MAX_NAME} characters, and no credential")
    return text
