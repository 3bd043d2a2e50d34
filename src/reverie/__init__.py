"""Memory for AI agents: relevant, still true, scoped, sourced and erasable."""

from reverie._client.access import Access, AsyncAccess, AsyncKeys, Keys
from reverie._client.agent.call import AgentCall, current_call
from reverie._client.async_memory import AsyncMemory
from reverie._client.checkpoints import AsyncCheckpoints, Checkpoints
from reverie._client.graph import AsyncGraph, Graph
from reverie._client.jobs import AsyncJobs, Jobs
from reverie._client.memory import Memory
from reverie._client.runs.async_run import AsyncRun
from reverie._client.runs.manage import AsyncRuns, Runs
from reverie._client.runs.run import Run
from reverie._client.sessions import AsyncSession, Session
from reverie._documents.tool_steps import steps_from_messages
from reverie._protocol.access import Grant
from reverie._protocol.answer import Answer
from reverie._protocol.briefing import Briefing, Critiqued
from reverie._protocol.checkpoints import Checkpoint, CheckpointThread
from reverie._protocol.diagnosis import Diagnosis
from reverie._protocol.found import Found
from reverie._protocol.graph import (
    Chain,
    Entities,
    Entity,
    GraphSize,
    Profile,
    Relation,
    Subgraph,
    Timeline,
    TimelineEvent,
)
from reverie._protocol.graph_edits import GraphTypes
from reverie._protocol.keeping import Improved, LeftBehind, Policy
from reverie._protocol.keys import ApiKey
from reverie._protocol.procedure import Procedure, ProcedureStep
from reverie._protocol.sessions import SessionInfo, Window
from reverie._protocol.write import Note
from reverie._text.redaction.redact import redact_json
from reverie._types.lens import Lens
from reverie._types.llm_limit import LLMLimit
from reverie._types.records import (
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
from reverie._types.reports import Check, Health, Ingested, IngestedFile, Loaded, Problem
from reverie._types.runs import (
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
