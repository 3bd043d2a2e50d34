"""Models that validate the arguments of `Run`'s methods, and the forms in which a step's arguments are journaled."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from reverie._client.runs import fingerprints, serialise
from reverie._client.runs.execution import Execution
from reverie._client.runs.replay import CallArguments
from reverie._protocol.base import StrictModel
from reverie._types import validation as v

_KEY_PARAMETER = "idempotency_key"
#: A larger part of the state is shown by name, or every step that receives it would store it again.
_MAX_SHOWN_STATE = 1_000
#: Looks like a credential to every redaction rule, so it tests whether a parameter's name is a sensitive one.
_PROBE = "q7Zp41xLm09vB"


def _ids(given: object) -> object:
    """Convert one or several records, or other objects with an `id`, to a list of ids."""
    if isinstance(given, str) or hasattr(given, "id"):
        given = [given]
    return [getattr(one, "id", one) for one in given] if isinstance(given, Iterable) else given


Ids = Annotated[v.Many[v.Id], BeforeValidator(_ids)]


class Decision(StrictModel):
    choice: v.Question
    reason: v.Question | None = None
    evidence: Ids = ()
    owner: v.Name | None = None
    revisit: v.MomentOrSpan | None = None
    replaces: Ids = ()


class Approval(StrictModel):
    name: v.Name
    reason: v.Question | None = None
    evidence: Ids = ()
    approvers: v.Some[v.UserName] | None = None


class Question(StrictModel):
    name: v.Name
    question: v.Question | None = None
    options: v.Some[Any] | None = None


class Handoff(StrictModel):
    to: v.Name
    status: v.Question | None = None
    evidence: Ids = ()
    questions: v.Many[v.Question] = ()
    constraints: v.Many[v.Question] = ()


class Follow(StrictModel):
    procedure: Ids


class Feedback(StrictModel):
    feedback: v.Question
    approach: v.Question | None = None
    by: Literal["reviewer", "evaluator"] = "evaluator"


class Child(StrictModel):
    name: v.Name


class Finish(StrictModel):
    outcome: v.Text | None = None
    success: bool
    followed: Ids = ()


class StepArguments:
    """A step's arguments in two forms: `shown` is stored for people to read, and `compared` identifies the call."""

    def __init__(self, execution: Execution, call: functools.partial[Any]) -> None:
        self._execution, self._call = execution, call
        parameters = _parameters(call.func)
        positional = [
            n for n, one in parameters.items() if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        names = [positional[at] if at < len(positional) else f"arg{at + 1}" for at in range(len(call.args))]
        args = [self._mask_state(value) for value in call.args]
        keywords = {name: self._mask_state(value) for name, value in call.keywords.items()}
        by_name = dict(zip(names, args, strict=True)) | keywords
        #: Whether the function takes an `idempotency_key` that the caller did not pass, so the run must supply it.
        self.wants_key = _KEY_PARAMETER in parameters and _KEY_PARAMETER not in by_name
        self.has_key = self.wants_key or bool(by_name.get(_KEY_PARAMETER))
        given = [*call.args, *call.keywords.values(), getattr(call.func, "__self__", None)]
        #: Whether the function can change the state through its arguments.
        self.includes_state = any(
            execution.state.name_of(one) for one in given if not isinstance(one, str | int | float | None)
        )
        self.shown: dict[str, Any] = {name: self._shown(value) for name, value in by_name.items()}
        described = serialise.for_hashing([args, keywords])
        sensitive = fingerprints.holds_credential([described, self.shown, dict.fromkeys(by_name, _PROBE)])
        salt = execution.history.start["token"]
        self.objects = fingerprints.ObjectDigests(salt, by_name, self._receiver(), sensitive=sensitive)
        self.compared = CallArguments(described, self.objects.is_sensitive, self.objects)

    def _mask_state(self, value: object) -> object:
        """Return `value`, or a placeholder if it is the run's state in a parallel step, where timing affects it."""
        return "<state>" if value is self._execution.state.value and self._execution.is_parallel else value

    def _shown(self, value: object) -> Any:
        shown = serialise.for_display(value)
        name = len(v.json_text(shown)) > _MAX_SHOWN_STATE and self._execution.state.name_of(value)
        return f"<{name}>" if name else shown

    def _receiver(self) -> object:
        """Return the object whose method the step calls, or else the callable. Return None for the run's state."""
        function = self._call.func
        receiver = function.__self__ if inspect.ismethod(function) else function
        return None if receiver is self._execution.state.value else receiver


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return {}
