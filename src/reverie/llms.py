"""The LLM clients that ship with Reverie, and the protocol for writing another."""

from reverie.models.llm.anthropic_messages import AnthropicLLM
from reverie.models.llm.openai_chat import OpenAILLM
from reverie.models.llm.protocol import LLM, LLMUnavailable, Prompt, Reply

__all__ = ["LLM", "AnthropicLLM", "LLMUnavailable", "OpenAILLM", "Prompt", "Reply"]
