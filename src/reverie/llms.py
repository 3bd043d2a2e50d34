"""The LLM clients that ship with Reverie, and the protocol for writing another."""

from reverie._models.llm.protocol import LLM, LLMUnavailable, Prompt, Reply
from reverie._models.llm.providers import AnthropicLLM, OpenAILLM

__all__ = ["LLM", "AnthropicLLM", "LLMUnavailable", "OpenAILLM", "Prompt", "Reply"]
