"""The call of a decorated function that is under way.

The options of `@memory.agent`, checked before any function is called.

Which customer a call is for, so that its trace is recalled for no other.
"""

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
from reverie._types.validation import MAX_NAME, cleaned
from reverie.errors import InvalidInput, PermissionDenied


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentCall:
    """What was recalled for one call of a function under `@memory.agent`. `current_call.get()` returns it, or None.

    Attributes:
        found, context: What was recalled, and that as text for a prompt, which is empty if nothing was found.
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

    def require_reach(self, caller: Caller) -> None:
        for name in (self.dataset, *self.datasets):
            caller.dataset_for(name)
        caller.scope_for(self.scope)
        if self.trace and caller.read_only:
            raise PermissionDenied("this handle is read-only, so it cannot save traces")


#: A parameter of such a name is the customer only if it is the one input beside the query, so a wrong guess can keep
#: traces apart but never mix them.
_CUSTOMER_NAME = re.compile(r"(?:user|customer)(?:_?(?:id|name|email))?", re.IGNORECASE)


@dataclass(frozen=True)
class Customers:
    """Finds the customer of each call of one function."""

    fixed: str | int | UUID | Callable[[], object] | None
    #: An input's name, and then attributes or keys.
    path: tuple[str, ...]
    #: The inputs that the function was already bound to, such as a method's `self`.
    bound: Mapping[str, object]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str, settings: AgentSettings) -> "Customers":
        """Raise `InvalidInput` if the function is traced and its inputs could hold a customer that nothing names."""
        bound = _bound(function)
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
        """Return the id of a call's customer. A function that names none serves that of the agent that called it."""
        if self.path:
            return _id(_follow({**self.bound, **arguments}, self.path), ".".join(self.path))
        if self.fixed is not None:
            return _id(self.fixed() if callable(self.fixed) else self.fixed, "customer")
        return outer.customer if (outer := current_call.get()) else None


def _bound(function: Callable[..., Any]) -> dict[str, object]:
    """Return the inputs that a function's signature no longer shows."""
    if isinstance(function, functools.partial):
        given = inspect.signature(function.func).bind_partial(*function.args, **function.keywords)
        return {**_bound(function.func), **given.arguments}
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if wrapped := getattr(function, "__wrapped__", None):
        return _bound(wrapped)
    return {} if inspect.isroutine(function) else {"self": function}


def _follow(value: Any, path: tuple[str, ...]) -> object:
    for name in path:
        try:
            value = value[name] if isinstance(value, Mapping) else getattr(value, name)
        except (KeyError, AttributeError):
            raise InvalidInput(f"customer_from is {'.'.join(path)!r}, and this call has no {name!r} there") from None
    return value


def _id(customer: object, name: str) -> str:
    id = customer.get("id") if isinstance(customer, Mapping) else getattr(customer, "id", customer)
    if isinstance(id, bool) or not isinstance(id, str | int | UUID) or not (text := str(id)).strip():
        raise InvalidInput(
            f"{name} says whose trace this is, and this {type(customer).__name__} is no id. It must be a string that "
            "is not blank, an integer, a UUID or an object with such an id; customer_from can name another attribute"
        )
    # Such an id would not be stored as it is, so two customers could come to share one.
    if len(text) > MAX_NAME or cleaned(text) != text or redact(f"customer:{text}")[1]:
        raise InvalidInput(f"{name} must be a customer's id of at most {MAX_NAME} characters, and no credential")
    return text
