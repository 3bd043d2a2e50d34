"""`memory.llm`: a prompt with the memory in hand, and a reply of the type that was asked for."""

from typing import Any

from pydantic import BaseModel, PydanticUserError, RootModel, create_model

from reverie._client.agent.call import current_call
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._protocol.briefing import Briefing
from reverie._protocol.completing import Complete
from reverie._protocol.found import Found
from reverie._transport.handle import Handle
from reverie.errors import InvalidInput

#: For a `Found` or a `Briefing` that is passed by hand.
_CONTEXT_TOKENS = 4_000


def ask(handle: Handle, prompt: str, system: str | None, output: Any, context: object, max_tokens: int | None) -> Any:
    shape = None if output is str else _model(output)
    request = Complete.of(prompt=prompt, system=system, shape=shape and _schema(shape), max_tokens=max_tokens)
    request = request.model_copy(update=_memory(context, request.system))
    if shape is None:
        return handle.send(request)
    reply = handle.send(request)
    try:
        parsed: Any = parse(reply, shape)
    except UnusableReply:  # A model that missed the schema usually meets it the next time.
        parsed = parse(handle.send(request), shape)
    return parsed if shape is output else parsed.value


def _memory(context: object, system: str | None) -> dict[str, str | None]:
    if isinstance(context, Found | Briefing):
        return {"context": context.context(_CONTEXT_TOKENS)} if context else {}
    if context is not None and context is not False:
        raise InvalidInput(f"context must be a Found, a Briefing or False, not {type(context).__name__}")
    if context is False or (call := current_call.get()) is None or not call.context:
        return {}
    return {"context": call.context, "system": "\n\n".join(filter(None, (system, call.instructions))) or None}


def _model(output: Any) -> type[BaseModel]:
    """Providers take only an object as the root of a schema, so any other type becomes the field of one."""
    if isinstance(output, type) and issubclass(output, BaseModel) and not issubclass(output, RootModel):
        return output
    try:
        return create_model("Output", value=(output, ...))
    except (PydanticUserError, TypeError, SyntaxError) as error:
        raise InvalidInput(f"output must be a type that pydantic can read from JSON, not {output!r:.60}") from error


def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    try:
        return shape.model_json_schema()
    except PydanticUserError as error:
        raise InvalidInput(f"output must be a type that has a JSON Schema: {error.message}") from error
