"""cognee's settings for an LLM, from the environment and a `.env` file."""

import os
from pathlib import Path

from reverie import InvalidInput, MissingExtra
from reverie.llms import LLM, AnthropicLLM, OpenAILLM

#: cognee's own.
_DEFAULT_MODEL = "openai/gpt-5.6-luna"
#: These say how to reach a model, and are no part of its name. Others are, as in "meta-llama/Llama-3.1-8B".
_ROUTES = set(
    "openai anthropic azure deepseek gemini groq hosted_vllm lm_studio mistral ollama ollama_chat openrouter".split()  # noqa: SIM905
)


def load_env(*folders: Path) -> None:
    """Read the nearest `.env` in or above the first of these that has one. What is already set stays."""
    candidates = (place / ".env" for folder in folders for place in (folder, *folder.parents))
    if file := next(filter(Path.is_file, candidates), None):
        try:
            from dotenv import load_dotenv
        except ImportError:
            raise MissingExtra.of("cognee", f"Reading {file}") from None
        load_dotenv(file)


def chosen_llm() -> LLM | None:
    """None leaves the choice to REVERIE_LLM."""
    key, endpoint = os.environ.get("LLM_API_KEY") or None, os.environ.get("LLM_ENDPOINT") or None
    if os.environ.get("REVERIE_LLM") or not (key or endpoint):
        return None
    named, provider = os.environ.get("LLM_MODEL") or _DEFAULT_MODEL, os.environ.get("LLM_PROVIDER", "").lower()
    prefix, slash, rest = named.partition("/")
    model = rest if slash and prefix in _ROUTES else named
    if provider in ("", "openai", "custom") and slash:
        provider = prefix
    # With no key of its own a client would send its provider's, from the environment, to the endpoint.
    if provider == "anthropic" and (os.environ.get("LLM_PROVIDER") != "custom" or not endpoint):
        return AnthropicLLM(model, base_url=endpoint, api_key=key or "unused")
    if provider not in ("", "openai") and not endpoint:
        raise InvalidInput(f"the LLM provider {provider!r} needs LLM_ENDPOINT, the address of an OpenAI-compatible API")
    return OpenAILLM(model, base_url=endpoint, api_key=key or "unused")
