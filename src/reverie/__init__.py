"""Memory for AI agents: relevant, still true, scoped, sourced and erasable."""

from reverie.async_memory import AsyncMemory
from reverie.errors import (
    Conflict,
    EmbedderMismatch,
    InvalidInput,
    MissingExtra,
    ModelError,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    ReverieError,
    ReverieWarning,
    StoreError,
    StoreUnavailable,
)
from reverie.memory import Memory
from reverie.records import Dataset, Found, Match, Progress, Record, Saved, Stats, Tree

__all__ = [
    "AsyncMemory",
    "Conflict",
    "Dataset",
    "EmbedderMismatch",
    "Found",
    "InvalidInput",
    "Match",
    "Memory",
    "MissingExtra",
    "ModelError",
    "NotFound",
    "OutcomeUnknown",
    "PermissionDenied",
    "Progress",
    "Record",
    "ReverieError",
    "ReverieWarning",
    "Saved",
    "Stats",
    "StoreError",
    "StoreUnavailable",
    "Tree",
]
