"""Reverie as the `memory=` of a CrewAI agent, crew or flow."""

from reverie import MissingExtra

try:
    import crewai.memory.unified_memory  # noqa: F401
except ModuleNotFoundError as error:
    raise MissingExtra.of("crewai", "ReverieMemory") from error

from reverie.integrations.crewai._memory import ReverieMemory

__all__ = ["ReverieMemory"]
