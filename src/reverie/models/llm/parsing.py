"""Finding the JSON that was asked for in whatever a model wrote around it."""

import json
import re
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from reverie.models.llm.protocol import UnusableReply

M = TypeVar("M", bound=BaseModel)

#: Each try may read to the end of the reply, so a reply full of brackets is given up on.
_MOST_TRIES = 200
_OBJECT = re.compile(r'\{\s*"')


def parse(text: str, shape: type[M]) -> M:
    """The last object that fits, since a model that reasons aloud drafts before it answers."""
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    if not text.strip():
        raise UnusableReply("the LLM's reply was empty")
    found, done, problem = None, 0, "held no JSON object"
    for start in islice((match.start() for match in _OBJECT.finditer(text) if match.start() >= done), _MOST_TRIES):
        try:
            value, done = json.JSONDecoder(strict=False).raw_decode(text, start)
            found = shape.model_validate(value)
        except ValidationError:
            problem = "did not fit the schema" if problem == "held no JSON object" else problem
        except (ValueError, RecursionError):
            problem = "was cut off or is not valid JSON"
    if found is None:
        raise UnusableReply(f"the LLM's reply {problem}")
    return found
