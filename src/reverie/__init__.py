"""Memory for AI agents: relevant, still true, scoped, sourced and erasable."""

from reverie.agents.call import AgentCall, current_call
from reverie.answer import Answer
from reverie.async_memory import AsyncMemory
from reverie.briefing import Briefing, Critiqued
from reverie.checkpoints import AsyncCheckpoints, Checkpoints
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
    RateLimited,
    Refused,
    Rejected,
    ReplayMismatch,
    ReverieError,
    ReverieWarning,
    StepFailed,
    StepUnknown,
    StoreError,
    StoreUnavailable,
    TooLarge,
    Unauthenticated,
)
from reverie.found import Found
from reverie.job_queue import AsyncJobs, Jobs
from reverie.knowledge import AsyncGraph, Graph
from reverie.learning.messages import steps_from_messages
from reverie.lens import Lens
from reverie.llm_limit import LLMLimit
from reverie.memory import Memory
from reverie.permissions import Access, AsyncAccess, AsyncKeys, Keys
from reverie.procedure import Procedure, ProcedureStep
from reverie.records import (
    Dataset,
    Dispute,
    Identity,
    Job,
    Kind,
    Lineage,
    Match,
    Origin,
    Outcome,
    Page,
    Progress,
    Record,
    Right,
    Saved,
    Stats,
    Status,
    Tree,
)
from reverie.reports import Check, Health, Ingested, IngestedFile, Loaded, Problem
from reverie.requests import Note
from reverie.requests.access import Grant
from reverie.requests.checkpoints import Checkpoint, CheckpointThread
from reverie.requests.conversations import SessionInfo, Window
from reverie.requests.keeping import Improved, LeftBehind, Policy
from reverie.requests.keys import ApiKey
from reverie.requests.stating import GraphTypes
from reverie.run_records import (
    Handoff,
    Intervention,
    Noted,
    Pending,
    Rejection,
    RunCheckpoint,
    RunInfo,
    RunStatus,
    RunStep,
)
from reverie.running.async_run import AsyncRun
from reverie.running.overview import AsyncRuns, Runs
from reverie.running.run import Run
from reverie.session import AsyncSession, Session
from reverie.text.redacting import redact_json

__all__ = [
    "Access",
    "AgentCall",
    "Answer",
    "ApiKey",
    "AsyncAccess",
    "AsyncCheckpoints",
    "AsyncGraph",
    "AsyncJobs",
    "AsyncKeys",
    "AsyncMemory",
    "AsyncRun",
    "AsyncRuns",
    "AsyncSession",
    "Briefing",
    "Chain",
    "Check",
    "Checkpoint",
    "CheckpointThread",
    "Checkpoints",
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
    "Graph",
    "GraphSize",
    "GraphTypes",
    "Handoff",
    "Health",
    "Identity",
    "Improved",
    "Ingested",
    "IngestedFile",
    "Intervention",
    "InvalidInput",
    "Job",
    "Jobs",
    "Keys",
    "Kind",
    "LLMLimit",
    "LeftBehind",
    "Lens",
    "Lineage",
    "Loaded",
    "Match",
    "Memory",
    "MissingExtra",
    "ModelError",
    "NotFound",
    "Note",
    "Noted",
    "Origin",
    "Outcome",
    "OutcomeUnknown",
    "Page",
    "Pending",
    "PermissionDenied",
    "Policy",
    "Problem",
    "Procedure",
    "ProcedureStep",
    "Profile",
    "Progress",
    "RateLimited",
    "Record",
    "Refused",
    "Rejected",
    "Rejection",
    "Relation",
    "ReplayMismatch",
    "ReverieError",
    "ReverieWarning",
    "Right",
    "Run",
    "RunCheckpoint",
    "RunInfo",
    "RunStatus",
    "RunStep",
    "Runs",
    "Saved",
    "Session",
    "SessionInfo",
    "Stats",
    "Status",
    "StepFailed",
    "StepUnknown",
    "StoreError",
    "StoreUnavailable",
    "Subgraph",
    "Timeline",
    "TimelineEvent",
    "TooLarge",
    "Tree",
    "Unauthenticated",
    "Window",
    "current_call",
    "redact_json",
    "steps_from_messages",
]
