"""The name under /v1 of each operation."""

from typing import Any

from reverie._protocol import ingest
from reverie._protocol.access import (
    AddMember,
    CreateKey,
    GrantRights,
    ListGrants,
    ListGroups,
    ListKeys,
    ListUsers,
    RemoveGroup,
    RemoveMember,
    RevokeKey,
    RevokeRights,
    VerifyKey,
)
from reverie._protocol.admin import CatchUp, Compact, SwitchEmbedder, WhoAmI
from reverie._protocol.agent import AgentForget, AgentResolve, Complete, Reset
from reverie._protocol.base import Request
from reverie._protocol.checkpoints import Attach, Copy, ForgetCheckpoints, ListCheckpoints, ListThreads, Prune, Put
from reverie._protocol.graph import ExportGraph, FindPath, GetEntity, GetNeighbours, GetTimeline, ListEntities
from reverie._protocol.graph_edits import AddEntity, BuildGraph, EndRelation, GetTypes, Identify, Relate, SetTypes
from reverie._protocol.jobs import CancelJobs, ListJobs, RetryJobs
from reverie._protocol.learning import Brief, Critique, FindProcedures, Learn, Rebrief
from reverie._protocol.recall import Ask, Diagnose, Feedback, Recall
from reverie._protocol.records import (
    Browse,
    Get,
    GetLineage,
    GetStats,
    GetTree,
    History,
    List,
    ListConflicts,
    ListDatasets,
    Resolve,
)
from reverie._protocol.runs import (
    Append,
    Approve,
    CancelRun,
    Enter,
    ForgetRun,
    GetRun,
    ListRunCheckpoints,
    ListRuns,
    ListWaiting,
    PruneRun,
    Recheck,
    Reject,
    Reply,
    Weigh,
)
from reverie._protocol.sessions import AddMessages, CleanSessions, Condense, ListSessions, ReadTranscript
from reverie._protocol.transfer import Backup, Doctor, Export, IsStoreFile, Load
from reverie._protocol.write import Extract, Forget, GetPolicy, Improve, Remember, Renew, Restore, SetPolicy, Update

PREFIX = "/v1/"

ROUTES: dict[str, type[Request[Any]]] = {
    "whoami": WhoAmI,
    "remember": Remember,
    "recall": Recall,
    "answer": Ask,
    "get": Get,
    "list": List,
    "browse": Browse,
    "update": Update,
    "history": History,
    "lineage": GetLineage,
    "restore": Restore,
    "renew": Renew,
    "forget": Forget,
    "conflicts": ListConflicts,
    "resolve": Resolve,
    "agents/forget": AgentForget,
    "agents/resolve": AgentResolve,
    "agents/reset": Reset,
    "feedback": Feedback,
    "diagnose": Diagnose,
    "extract": Extract,
    "llm": Complete,
    "improve": Improve,
    "learn": Learn,
    "procedures": FindProcedures,
    "briefing": Brief,
    "briefing/refresh": Rebrief,
    "critique": Critique,
    "datasets": ListDatasets,
    "tree": GetTree,
    "stats": GetStats,
    "flush": CatchUp,
    "compact": Compact,
    "doctor": Doctor,
    "export": Export,
    "load": Load,
    "policy/get": GetPolicy,
    "policy/set": SetPolicy,
    "jobs/list": ListJobs,
    "jobs/retry": RetryJobs,
    "jobs/cancel": CancelJobs,
    "sessions/list": ListSessions,
    "sessions/add": AddMessages,
    "sessions/messages": ReadTranscript,
    "sessions/condense": Condense,
    "sessions/clean": CleanSessions,
    "access/grant": GrantRights,
    "access/revoke": RevokeRights,
    "access/grants": ListGrants,
    "access/users": ListUsers,
    "access/groups": ListGroups,
    "access/add-member": AddMember,
    "access/remove-member": RemoveMember,
    "access/remove-group": RemoveGroup,
    "checkpoints/put": Put,
    "checkpoints/attach": Attach,
    "checkpoints/list": ListCheckpoints,
    "checkpoints/threads": ListThreads,
    "checkpoints/copy": Copy,
    "checkpoints/prune": Prune,
    "checkpoints/forget": ForgetCheckpoints,
    "documents/survey": ingest.Survey,
    "documents/inherit": ingest.Inherit,
    "documents/align": ingest.Align,
    "documents/put": ingest.Put,
    "documents/seal": ingest.Seal,
    "documents/branches": ingest.ListBranches,
    "documents/retire": ingest.Retire,
    "documents/hide": ingest.Hide,
    "documents/private": ingest.FindPrivate,
    "documents/move": ingest.Move,
    "documents/sketch": ingest.Sketch,
    "documents/digest": ingest.Digest,
    "documents/sources": ingest.ListSources,
    "documents/forget": ingest.ForgetPath,
    "graph/entity": GetEntity,
    "graph/neighbours": GetNeighbours,
    "graph/path": FindPath,
    "graph/timeline": GetTimeline,
    "graph/entities": ListEntities,
    "graph/export": ExportGraph,
    "graph/relate": Relate,
    "graph/add": AddEntity,
    "graph/identify": Identify,
    "graph/end": EndRelation,
    "graph/types": GetTypes,
    "graph/define": SetTypes,
    "graph/build": BuildGraph,
    "runs/list": ListRuns,
    "runs/get": GetRun,
    "runs/waiting": ListWaiting,
    "runs/approve": Approve,
    "runs/reject": Reject,
    "runs/reply": Reply,
    "runs/cancel": CancelRun,
    "runs/forget": ForgetRun,
    "runs/checkpoints": ListRunCheckpoints,
    "runs/prune": PruneRun,
    "runs/enter": Enter,
    "runs/append": Append,
    "runs/weigh": Weigh,
    "runs/recheck": Recheck,
}
NAMES = {request: name for name, request in ROUTES.items()}

#: What only the process that holds the store may do, and what a remote caller is told.
NOT_SERVED: dict[type[Request[Any]], str] = {
    SwitchEmbedder: "the embedder belongs to the server; run 'reverie reembed' on its store",
    Backup: "a backup is a file on the server; run 'reverie backup' there, or use export from here",
    ingest.Upload: "files are uploaded to /v1/ingest",
    IsStoreFile: "a client cannot ask about the server's files",
    **dict.fromkeys(
        (CreateKey, ListKeys, RevokeKey, VerifyKey),
        "one key cannot make or see another; run 'reverie keys' on the server's store",
    ),
}


def changes_store(request: type[Request[Any]]) -> bool:
    """Whether doing it twice could differ from doing it once. A forget is no `writes`, since it has a dry run."""
    return request.writes or issubclass(request, Forget)
