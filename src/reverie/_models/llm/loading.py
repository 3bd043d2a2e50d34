"""From what a caller or the environment names to an LLM, or to none."""

import os
from typing import cast

from reverie._models.llm.anthropic_messages import AnthropicLLM
from reverie._models.llm.openai_chat import OpenAILLM
from reverie._models.llm.protocol import LLM
from reverie.errors import InvalidInput

_PROVIDERS = {provider.sdk: provider for provider in (OpenAILLM, AnthropicLLM)}


def load_llm(choice: object, base_url: str | None) -> LLM | None:
    """Only `choice` or REVERIE_LLM switches one on. A provider's key may be in the environment for other reasons."""
    if choice is None:
        choice = os.environ.get("REVERIE_LLM") or False
    if choice is False or choice == "off":
        return None
    if isinstance(choice, str):
        provider, _, model = choice.partition(":")
        if provider not in _PROVIDERS:
            raise InvalidInput("llm must be 'openai:MODEL' or 'anthropic:MODEL'; any compatible server is 'openai:'")
        return _PROVIDERS[provider](model, base_url=base_url or os.environ.get("REVERIE_LLM_URL") or None)
    if not isinstance(getattr(choice, "name", None), str) or not callable(getattr(choice, "complete", None)):
        raise InvalidInput(f"llm must be a name, or have `name` and `complete(prompt)`; got {type(choice).__name__}")
    if base_url is not None:
        raise InvalidInput("llm_url goes with an LLM's name; an object has its own address")
    return cast(LLM, choice)
