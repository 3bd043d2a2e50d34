"""cognee's API on a Reverie store: `from reverie.compat import cognee`. docs/cognee.md describes it."""

from reverie.compat.cognee import exceptions
from reverie.compat.cognee._agent import LLMGateway, agent_memory, get_current_agent_memory_context
from reverie.compat.cognee._connection import User, configure, get_default_user, setup
from reverie.compat.cognee._datasets import datasets
from reverie.compat.cognee._recall import SearchType, recall, search
from reverie.compat.cognee._write import RememberResult, add, cognify, forget, improve, prune, remember

__all__ = [
    "LLMGateway",
    "RememberResult",
    "SearchType",
    "User",
    "add",
    "agent_memory",
    "cognify",
    "configure",
    "datasets",
    "exceptions",
    "forget",
    "get_current_agent_memory_context",
    "get_default_user",
    "improve",
    "prune",
    "recall",
    "remember",
    "search",
    "setup",
]


def __getattr__(name: str) -> object:
    raise AttributeError(f"cognee.{name} is not supported by Reverie; docs/cognee.md lists what is")
