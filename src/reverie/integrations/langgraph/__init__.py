"""A checkpointer and a store for LangGraph. docs/frameworks.md describes them."""

from reverie import MissingExtra

try:
    import langgraph.checkpoint.base  # noqa: F401
except ImportError as error:
    raise MissingExtra.of("langgraph", "The LangGraph integration") from error

from reverie.integrations.langgraph._saver import ReverieSaver
from reverie.integrations.langgraph._store import ReverieStore

__all__ = ["ReverieSaver", "ReverieStore"]
