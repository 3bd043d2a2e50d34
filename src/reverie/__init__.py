"""Memory for AI agents: relevant, still true, scoped, sourced and erasable."""

from reverie.answer import Answer
from reverie.async_memory import AsyncMemory
from reverie.briefing import Briefing, Critiqued
from reverie.diagnosis import Diagnosis
from reverie.entities import Chain, Entities, Entity, GraphSize, Profile, Relation, Subgraph, Timeline, TimelineEvent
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
from reverie.limit import LLMLimit
from reverie.memory import Memory
from reverie.permissions import Grant
from reverie.records import Dataset, Dispute, Job, Match, Progress, Record, Saved, Stats, Tree
from reverie.reports import Check, Health, Ingested, IngestedFile, Loaded, Problem
from reverie.requests.keeping import Improved, LeftBehind, Policy
from reverie.requests.stating import GraphTypes

__all__ = [
    "Answer",
    "AsyncMemory",
    "Briefing",
    "Chain",
    "Check",
    "Conflict",
    "Critiqued",
    "Dataset",
    "Diagnosis",
    "Dispute",
    "EmbedderMismatch",
    "Entities",
    "Entity",
    "Found",
    "Grant",
    "GraphSize",
    "GraphTypes",
    "Health",
    "Improved",
    "Ingested",
    "IngestedFile",
    "InvalidInput",
    "Job",
    "LLMLimit",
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
    "Problem",
    "Profile",
    "Progress",
    "Record",
    "Refused",
    "Relation",
    "ReverieError",
    "ReverieWarning",
    "Saved",
    "Stats",
    "StoreError",
    "StoreUnavailable",
    "Subgraph",
    "Timeline",
    "TimelineEvent",
    "Tree",
]
