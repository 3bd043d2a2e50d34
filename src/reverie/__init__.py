"""Memory for AI agents: relevant, still true, scoped, sourced and erasable."""

from reverie.async_memory import AsyncMemory
from reverie.diagnosis import Diagnosis
from reverie.errors import (
    Conflict,
    EmbedderMismatch,
    InvalidInput,
    MissingExtra,
    ModelError,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    Refused,
    ReverieError,
    ReverieWarning,
    StoreError,
    StoreUnavailable,
)
from reverie.found import Found
from reverie.lens import Lens
from reverie.memory import Memory
from reverie.permissions import Grant
from reverie.records import Dataset, Dispute, Match, Progress, Record, Saved, Stats, Tree
from reverie.reports import Check, Health, Loaded
from reverie.requests.keeping import Improved, LeftBehind, Policy

__all__ = [
    "AsyncMemory",
    "Check",
    "Conflict",
    "Dataset",
    "Diagnosis",
    "Dispute",
    "EmbedderMismatch",
    "Found",
    "Grant",
    "Health",
    "Improved",
    "InvalidInput",
    "LeftBehind",
    "Lens",
    "Loaded",
    "Match",
    "Memory",
    "MissingExtra",
    "ModelError",
    "NotFound",
    "OutcomeUnknown",
    "PermissionDenied",
    "Policy",
    "Progress",
    "Record",
    "Refused",
    "ReverieError",
    "ReverieWarning",
    "Saved",
    "Stats",
    "StoreError",
    "StoreUnavailable",
    "Tree",
]
