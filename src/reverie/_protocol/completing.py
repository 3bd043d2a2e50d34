"""A caller's own prompt for the store's LLM."""

from typing import Annotated

from pydantic import Field

from reverie._protocol.base import Request
from reverie._types import validation as v


class Complete(Request[str]):
    """Its result is the model's own text. The caller reads it, since only they have the class that it must fit."""

    prompt: v.Text
    system: v.Text | None = None
    #: Recalled records, already quoted.
    context: v.Text | None = None
    #: The JSON Schema of the reply, if it is not to be plain text.
    shape: v.Metadata | None = None
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 2_000
