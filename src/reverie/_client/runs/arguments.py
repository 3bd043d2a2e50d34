"""The checked arguments of a run's own methods.

A step's arguments: as the journal shows them, and as a replay compares them.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from reverie._client.runs import fingerprints, serialise
from reverie._client.runs.driver import Driver
from reverie._client.runs.replay import Compared
from reverie._protocol.base import Checked
from reverie._types import validation as v
from reverie._types.validation import json_text


def _ids(given: object) -> object:
    """Take records, or whatever else has an id, for their ids."""
    if isinstance(given, str) or hasattr(given, "id"):
        given = [given]
    return [getattr(one, "id", one) for one in given] if isinstance(given, Iterable) else given


Ids = Annotated[v.Many[v.Id], BeforeValidator(_ids)]


class Decision(Checked):
    choice: v.Question
    reason: v.Question | None = None
    evidence: Ids = ()
    owner: v.Name | None = None
    revisit: v.MomentOrSpan | None = None
    replaces: Ids = ()


class Approval(Checked):
    name: v.Name
    reason: v.Question | None = None
    evidence: Ids = ()
    approvers: v.Some[v.UserName] | None = None


class Question(Checked):
    name: v.Name
    question: v.Question | None = None
    options: v.Some[Any] | None = None


class Passing(Checked):
    to: v.Name
    status: v.Question | None = None
    evidence: Ids = ()
    questions: v.Many[v.Question] = ()
    constraints: v.Many[v.Question] = ()


class Following(Checked):
    procedure: Ids


class Feedback(Checked):
    feedback: v.Question
    approach: v.Question | None = None
    by: Literal["reviewer", "evaluator"] = "evaluator"


class Child(Checked):
    name: v.Name


class Ending(Checked):
    outcome: v.Text | None = None
    success: bool
    followed: Ids = ()


KEY_PARAMETER = "idempotency_key"
#: A larger part of the state is shown by name, or each step that is given it would store all of it again.
_LARGEST_SHOWN_STATE = 1_000
#: Any rule of redaction takes this for a credential under a credential's name, so it tests the name alone.
_PROBE = "q7Zp41xLm09vB"


class StepArguments:
    def __init__(self, driver: Driver, call: functools.partial[Any]) -> None:
        self._driver, self._call = driver, call
        parameters = _parameters(call.func)
        positional = [
            n for n, one in parameters.items() if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        names = [positional[at] if at < len(positional) else f"arg{at + 1}" for at in range(len(call.args))]
        args, keywords = list(map(self._steady, call.args)), {n: self._steady(v) for n, v in call.keywords.items()}
        by_name = dict(zip(names, args, strict=True)) | keywords
        #: Whether the function has a parameter for the idempotency key that its caller left to the run.
        self.wants_key = KEY_PARAMETER in parameters and KEY_PARAMETER not in by_name
        self.has_key = self.wants_key or bool(by_name.get(KEY_PARAMETER))
        given = [*call.args, *call.keywords.values(), getattr(call.func, "__self__", None)]
        #: Whether the function can change the state through what it is given.
        self.hold_state = any(
            driver.state.name_of(one) for one in given if not isinstance(one, str | int | float | None)
        )
        self.shown: dict[str, Any] = {name: self._shown(value) for name, value in by_name.items()}
        described = serialise.described([args, keywords], "arguments")
        sensitive = fingerprints.holds_credential([described, self.shown, dict.fromkeys(by_name, _PROBE)])
        salt = driver.ledger.start["token"]
        self.objects = fingerprints.Objects(salt, by_name, self._receiver(), sensitive=sensitive)
        self.compared = Compared(described, self.objects.is_sensitive, self.objects)

    def _steady(self, value: object) -> object:
        """What the state holds when a parallel step begins is a matter of timing, so it cannot identify that step."""
        return "<state>" if value is self._driver.state.value and self._driver.is_parallel else value

    def _shown(self, value: object) -> Any:
        shown = serialise.shown(value, "arguments")
        name = len(json_text(shown)) > _LARGEST_SHOWN_STATE and self._driver.state.name_of(value)
        return f"<{name}>" if name else shown

    def _receiver(self) -> object:
        """Return the object whose method the step calls, or the step's function itself if it has fields."""
        function = self._call.func
        receiver = function.__self__ if inspect.ismethod(function) else function
        return None if receiver is self._driver.state.value else receiver


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return {}
