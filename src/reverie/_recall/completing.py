"""Putting a caller's prompt, after what was recalled for it, to the store's LLM."""

import json
from importlib.resources import files

from reverie._models.llm.protocol import Prompt, UnusableReply
from reverie._models.llm.schemas import strict
from reverie._protocol.base import Caller
from reverie._protocol.completing import Complete
from reverie._runtime import Runtime
from reverie.errors import ModelError


def complete(runtime: Runtime, caller: Caller, request: Complete) -> str:
    if runtime.llm is None:
        raise ModelError("no LLM is set; name one with llm= or REVERIE_LLM")
    system = [request.system]
    if request.context:
        system.append((files("reverie._models.llm") / "prompts" / "complete.txt").read_text(encoding="utf-8").strip())
    if request.shape:
        system.append(f"Reply with JSON only, in this schema:\n{json.dumps(request.shape, ensure_ascii=False)}")
    schema = (request.shape and strict(request.shape)) or {}
    reply = runtime.llm.say(
        Prompt("complete", _joined(*system), _joined(request.context, request.prompt), schema, request.max_tokens)
    )
    if not reply.strip():
        raise UnusableReply("the LLM's reply was empty; a model that reasons first may need more max_tokens")
    return reply


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
