"""The facade: it turns a call into a checked request and hands it on."""

from __future__ import annotations

import builtins
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import IO, TYPE_CHECKING, Any, Literal, Self, Unpack

from reverie import _protocol as r
from reverie._client import transfer
from reverie._client.access import Access
from reverie._client.agent.call import AgentSettings
from reverie._client.checkpoints import Checkpoints
from reverie._client.graph import Graph
from reverie._client.jobs import Jobs
from reverie._client.runs.manage import Runs
from reverie._client.runs.run import Run
from reverie._client.sessions import Session
from reverie._protocol import options as o
from reverie._protocol.base import OMITTED
from reverie._protocol.learning import Brief, Briefing, Critique, Critiqued, FindProcedures, Learn, Procedure
from reverie._protocol.recall import Answer, Ask, Diagnose, Diagnosis, Feedback, Found
from reverie._protocol.records import Browse, GetLineage, ListConflicts, Resolve
from reverie._protocol.sessions import CleanSessions, ListSessions, SessionInfo
from reverie._protocol.transfer import Backup, Doctor
from reverie._protocol.write import GetPolicy, Improve, Improved, Policy, SetPolicy, WriteCheck
from reverie._transport.handle import Handle, public
from reverie._types import files
from reverie._types.llm_limit import LLMLimit
from reverie._types.records import (
    Dataset,
    Dispute,
    Identity,
    Kind,
    Lens,
    Lineage,
    Page,
    Progress,
    Record,
    Saved,
    Stats,
    Tree,
)
from reverie._types.reports import Health, Ingested, Loaded
from reverie._types.urls import Address, server_url
from reverie._types.validation import MAX_BATCH, MAX_LIMIT
from reverie.errors import InvalidInput

if TYPE_CHECKING:
    from reverie._client.agent.decorator import Agent
    from reverie._models.embedder.protocol import Embedder
    from reverie._models.llm.protocol import LLM
    from reverie._models.reranker import Reranker
    from reverie.tools import Toolbox


class Memory:
    """A handle on one store. It is safe to share between threads, and processes can open the same store.

    `url` is a file's path or a URL. Without it, REVERIE_URL is used, or else the project's store or the user's.
    A server's URL needs `api_key` or REVERIE_API_KEY, and `timeout` is how many seconds to wait for its replies.
    Without `embedder`, REVERIE_EMBEDDER is used, or else the model that the store was written with.
    `reranker` is the cross-encoder that a deep recall uses, or False for none.
    `llm` is "openai:MODEL", "anthropic:MODEL", an object or False, and defaults to REVERIE_LLM. `llm_url` is its
    address, and `llm_limit` the store's cap on spending. Without `background`, only `flush` and `wait` run its jobs.
    `clock` returns the current time, and `session_idle` is the lifetime of sessions that have none of their own.
    """

    @public
    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        dataset: str = r.DEFAULT_DATASET,
        user: str = OMITTED,
        embedder: Embedder | str | os.PathLike[str] | None = None,
        reranker: Reranker | str | os.PathLike[str] | bool | None = None,
        llm: LLM | str | Literal[False] | None = None,
        llm_url: str | None = None,
        llm_limit: LLMLimit | int | str | None = None,
        background: bool = True,
        lens: Lens | str | None = None,
        read_only: bool = False,
        clock: Callable[[], datetime] | None = None,
        session_idle: timedelta | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        caller = r.Caller.of(dataset=dataset, user=user, lens=lens, read_only=read_only, session_idle=session_idle)
        models = {"embedder": embedder, "reranker": reranker, "llm": llm, "llm_url": llm_url, "llm_limit": llm_limit}
        setup: dict[str, Any] = {**models, "clock": clock}
        if server := server_url(url):
            from reverie._transport.http import connect  # Keeps the HTTP client out of `import reverie`.

            self._handle = connect(Address.of(server, api_key, timeout), caller, setup)
        elif api_key is not None or timeout is not None:
            raise InvalidInput("api_key and timeout are for a server, and url does not start with http:// or https://")
        else:
            from reverie._transport.local import Engine, Setup  # Keeps SQLAlchemy and NumPy out of `import reverie`.

            self._handle = Handle(Engine(url, caller, Setup(**setup, background=background)), caller)
        self._is_view = False

    @property
    def access(self) -> Access:
        """Users, groups, and who may do what in each dataset."""
        return Access(self._handle)

    @property
    def jobs(self) -> Jobs:
        """The work that waits for an LLM."""
        return Jobs(self._handle)

    @property
    def checkpoints(self) -> Checkpoints:
        """Opaque, ordered state snapshots by thread, for other frameworks' engines."""
        return Checkpoints(self._handle)

    @property
    def runs(self) -> Runs:
        """The runs of workflows, and what they wait for."""
        return Runs(self._handle)

    @public
    def run(self, id: str, goal: str | None = None, **options: Unpack[o.RunOptions]) -> Run:
        """A durable run of a workflow, to enter with `with`. The same id resumes it."""
        return Run(lambda: self._handle, id, {"goal": goal, **options})

    @property
    def graph(self) -> Graph:
        """The entities that records mention, and how they are related."""
        return Graph(self._handle)

    @public
    def remember(self, text: str, **options: Unpack[o.NoteOptions]) -> Saved:
        """Store a text. A `key` or `replaces` supersedes the earlier version; an exact repeat returns the first."""
        return self._handle.send(r.Remember(notes=(r.Note.of(text=text, **options),)))[0]

    @public
    def remember_many(
        self, notes: Iterable[str | Mapping[str, Any]], **options: Unpack[o.NoteOptions]
    ) -> builtins.list[Saved]:
        """Store texts, or dicts of "text" and `remember`'s keywords, all or none. `options` are their defaults."""
        if isinstance(notes, str | bytes | Mapping) or not isinstance(notes, Iterable):
            raise InvalidInput(f"notes must be a list of texts or dicts, not {type(notes).__name__}")
        batch: builtins.list[object] = [*islice(notes, MAX_BATCH + 1)]
        if len(batch) > MAX_BATCH:
            raise InvalidInput(f"the limit for one batch is {MAX_BATCH:,} notes; split it")
        return self._handle.send(r.Remember.batch(batch, options))

    @public
    def ingest(
        self,
        what: transfer.File | IO[str] | Iterable[transfer.File] | Iterable[Mapping[str, Any]],
        *,
        progress: Callable[[Progress], object] | None = None,
        **options: Unpack[o.IngestOptions],
    ) -> Ingested:
        """Store a file, a folder, a stream, or a list of paths or of chat messages. A string is always a path.

        Only what has changed since the last call is done. A file that cannot be read is reported, not raised.
        """
        from reverie._client.ingest.ingest import ingest  # Keeps the readers out of `import reverie`.

        return ingest(self._handle, what, progress, options)

    @public
    def recall(self, question: str, **options: Unpack[o.RecallOptions]) -> Found:
        """Find the records that bear on a question, by meaning and by keyword."""
        return self._handle.send(r.Recall.of(question=question, **options))

    @public
    def answer(self, question: str, **options: Unpack[o.RecallOptions]) -> Answer:
        """A text that cites records, or says that it is not known. With no LLM, it is the best excerpts."""
        return self._handle.send(Ask(recall=r.Recall.of(question=question, **options)))

    @public
    def feedback(self, found: str | Record | Sequence[str | Record], helpful: bool | None = True) -> int:
        """Vote on a recall's results, a record, an id or a list of them, all or none, and return how many records.

        Votes move later rankings by a bounded amount. The opposite vote undoes one, and `helpful=None` clears them.
        """
        return self._handle.send(Feedback.on(found, helpful))

    @public
    def briefing(self, goal: str, **options: Unpack[o.BriefingOptions]) -> Briefing:
        """What to know before planning: what is pinned or due, and the lessons, facts, procedures and episodes."""
        return self._handle.send(Brief.of(goal=goal, **options))

    @public
    def agent(self, **options: Unpack[o.AgentOptions]) -> Agent:
        """A decorator that recalls by `query` or `query_from` before each call, and with `trace` records the call."""
        from reverie._client.agent.decorator import Agent  # Keeps the text rules out of `import reverie`.

        settings = AgentSettings.of(**options)
        settings.require_reach(self._handle.caller)
        return Agent(lambda: self._handle, settings)

    @public
    def tools(self, **options: Unpack[o.ToolOptions]) -> Toolbox:
        """Functions for a model to call, with JSON schemas. They reach only this handle's dataset, as its user."""
        from reverie.tools.guard import Settings
        from reverie.tools.toolbox import Toolbox

        return Toolbox(self, Settings.of(**options))

    @public
    def llm(
        self,
        prompt: str,
        *,
        system: str | None = None,
        output: Any = str,
        context: Found | Briefing | Literal[False] | None = None,
        max_tokens: int | None = None,
    ) -> Any:
        """Ask the LLM for a text or a value of the type `output`. `context` defaults to the agent's memory."""
        from reverie._client.agent.decorator import ask

        return ask(self._handle, prompt, system, output, context, max_tokens)

    @public
    def critique(self, text: str, **options: Unpack[o.CritiqueOptions]) -> Critiqued:
        """Keep feedback on an agent's work. A reviewer's is a lesson at once, and an evaluator's once it recurs."""
        return self._handle.send(Critique.of(text=text, **options))

    @public
    def diagnose(
        self,
        question: str,
        expect: str,
        *,
        context: str | None = None,
        response: str | None = None,
        max_tokens: int | None = None,
        **options: Unpack[o.RecallOptions],
    ) -> Diagnosis:
        """Say where a fact, given by its text or id, is lost on the way to an answer. It changes nothing.

        `options` are the recall's, `max_tokens` its context's budget, and `context` the prompt that led to `response`.
        """
        recall = r.Recall.of(question=question, **options)
        return self._handle.send(
            Diagnose.of(recall=recall, expect=expect, context=context, response=response, max_tokens=max_tokens)
        )

    @public
    def get(self, id: str | None = None, **options: Unpack[o.GetOptions]) -> Record:
        """The record with this id, whatever its status, or the current one under `key`."""
        return self._handle.send(r.Get.of(id=id, **options))

    @public
    def list(self, **options: Unpack[o.ListOptions]) -> Iterator[Record]:
        """The records of a dataset or a session in the order they were written, fetched a page at a time."""
        request = r.List.of(**options)
        return self._pages(request, self._handle.send(request))

    def _pages(self, request: r.List, page: Page) -> Iterator[Record]:
        yield from page.records
        while page.after is not None:
            page = self._handle.send(request.model_copy(update={"after": page.after}))
            yield from page.records

    @public
    def browse(self, **options: Unpack[o.BrowseOptions]) -> Page:
        """One page of a dataset's records, the last written first. Pass its `after` for the next."""
        return self._handle.send(Browse.of(**options))

    @public
    def lineage(self, id: str, *, limit: int = 100) -> Lineage:
        """What a record was made from, what was made from it, and what disputes it: the newest `limit` of each."""
        return self._handle.send(GetLineage.of(id=id, limit=limit))

    @public
    def update(self, id: str, text: str | None = None, **changes: Unpack[o.DetailOptions]) -> Saved:
        """Correct a record. The new version has a new id and keeps all that is not changed, `at` included.

        New text for an agent's or a model's record has the origin "user", unless `origin` is given.
        """
        return self._handle.send(r.Update.of(id=id, text=text, **changes))

    @public
    def history(self, id: str) -> builtins.list[Record]:
        """Every version of a record, oldest first."""
        return self._handle.send(r.History.of(id=id))

    @public
    def restore(self, id: str) -> Record:
        """Make a superseded or expired record current again, undoing the versions that replaced it."""
        return self._handle.send(r.Restore.of(id=id))

    @public
    def renew(self, id: str, expires: o.When | timedelta) -> Record:
        """Put off a current record's expiry, with no new version. It is never brought forward."""
        return self._handle.send(r.Renew.of(id=id, expires=expires))

    @public
    def conflicts(
        self, *, dataset: str | None = None, scope: str | None = None, limit: int = 100
    ) -> builtins.list[Dispute]:
        """The pairs of current facts that may not both be true, newest first."""
        return self._handle.send(ListConflicts.of(dataset=dataset, scope=scope, limit=limit))

    @public
    def resolve(self, *, keep: str | Sequence[str], drop: str | Sequence[str] | None = None) -> Record:
        """Settle a dispute: `keep` supersedes `drop`. If both are true, keep both."""
        return self._handle.send(Resolve.of(keep=keep, drop=drop))

    @public
    def extract(self, text: str, *, at: o.When | None = None, speaker: str | None = None) -> builtins.list[str]:
        """The self-contained facts in a text that was said at `at`. Nothing is stored."""
        return self._handle.send(r.Extract.of(text=text, at=at, speaker=speaker))

    @public
    def improve(
        self,
        dataset: str | None = None,
        *,
        sessions: Sequence[str] | None = None,
        promote: Literal["verified", "all"] = "verified",
    ) -> Improved:
        """Promote the sessions' notes, apply the retention policy, merge repeats, summarise and learn procedures."""
        return self._handle.send(Improve.of(dataset=dataset, sessions=sessions, promote=promote))

    @public
    def record_episode(
        self, goal: str, steps: Iterable[Mapping[str, Any]], *, success: bool, **options: Unpack[o.EpisodeOptions]
    ) -> Saved:
        """Store one attempt at a goal, for `improve` to learn from. `steps` are dicts of tool, args, result and ok."""
        from reverie._learning.episodes import episode_note

        return self._handle.send(r.Remember(notes=(episode_note(goal, steps, success=success, **options),)))[0]

    @public
    def learn(self, dataset: str | None = None) -> int:
        """Learn procedures as `improve` does, with none of its other work, and return how many are new or changed."""
        return self._handle.send(Learn.of(dataset=dataset))

    @public
    def procedures(
        self,
        goal: str | None = None,
        limit: int | None = None,
        *,
        tools: Iterable[object] | None = None,
        scope: str | None = None,
        dataset: str | None = None,
    ) -> builtins.list[Procedure]:
        """The procedures to suggest for a goal, best first and three by default. With no goal, all, retired or not.

        `tools` are the names or definitions of those at hand. A procedure that needs any other is left out.
        """
        limit = MAX_LIMIT if goal is None and limit is None else limit
        return self._handle.send(FindProcedures.of(goal=goal, limit=limit, tools=tools, scope=scope, dataset=dataset))

    @public
    def policy(
        self,
        dataset: str | None = None,
        *,
        require_verified: bool | None = None,
        retention: dict[Kind, timedelta] | None = None,
        redact: bool | None = None,
        check: WriteCheck | Literal[False] | None = None,
    ) -> Policy:
        """A dataset's write policy, after any changes given. A `check` lasts as long as this handle."""
        changes = {"require_verified": require_verified, "retention": retention, "redact": redact, "check": check}
        if all(change is None for change in changes.values()):
            return self._handle.send(GetPolicy.of(dataset=dataset))
        return self._handle.send(SetPolicy.of(dataset=dataset, **changes))

    @public
    def forget(self, id: str = OMITTED, **selectors: Unpack[o.ForgetOptions]) -> int:
        """Erase the records that match every selector, with their earlier versions, and return how many.

        `source` may be the path of a file or folder that was ingested. A selector that is None is an error.
        """
        from reverie._client.ingest.paths import forgetting

        return self._handle.send(forgetting(**{"id": id, "source": OMITTED, **selectors}))

    @public
    def view(self, **limits: Unpack[o.ViewOptions]) -> Self:
        """A handle on the same store that reaches no further than this one. A limit that is None is an error."""
        view = copy.copy(self)
        view._handle = Handle(self._handle.transport, self._handle.caller.narrowed(r.View.of(**limits)))
        view._is_view = True
        return view

    @public
    def session(self, id: str, *, idle: timedelta | None = None) -> Session:
        """A conversation's history. It expires only if it is given a lifetime: `idle`, or else `session_idle`."""
        return Session(self._handle, id, idle)

    @public
    def sessions(self) -> builtins.list[SessionInfo]:
        """This user's sessions that have not expired, oldest first."""
        return self._handle.send(ListSessions())

    @public
    def clean_sessions(self) -> int:
        """Erase this user's expired sessions or, for the store's owner, everyone's, and return how many."""
        return self._handle.send(CleanSessions())

    @public
    def whoami(self) -> Identity:
        """The user that this handle acts as, and whether it is read-only."""
        return self._handle.send(r.WhoAmI())

    @public
    def datasets(self) -> builtins.list[Dataset]:
        """The datasets that this handle can read."""
        return self._handle.send(r.ListDatasets())

    @public
    def tree(self, *, dataset: str | None = None, scope: str | None = None) -> Tree:
        """A dataset's scopes, with the number of current records in each."""
        return self._handle.send(r.GetTree.of(dataset=dataset, scope=scope))

    @public
    def stats(self) -> Stats:
        """Counts over all that this handle can read."""
        return self._handle.send(r.GetStats())

    @public
    def flush(self, *, progress: Callable[[Progress], object] | None = None) -> int:
        """Finish the work that was put off, missing vectors and LLM jobs that are due, and count its records."""
        done = 0
        while (step := self._handle.send(r.CatchUp())).done:
            done += step.done
            if progress:
                progress(Progress(done, step.remaining))
        return done

    @public
    def reembed(
        self, embedder: Embedder | str | os.PathLike[str], *, progress: Callable[[Progress], object] | None = None
    ) -> int:
        """Move the whole store to another embedder. If it is interrupted, the same call resumes it."""
        self._handle.send(r.SwitchEmbedder.of(embedder=embedder))
        return self.flush(progress=progress)

    @public
    def compact(self) -> None:
        """Erase expired sessions and give the space of erased records back to the disk."""
        self._handle.send(r.Compact())

    @public
    def export(
        self,
        file: transfer.File,
        *,
        dataset: str = OMITTED,
        secrets: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> int:
        """Write all that this handle can read, or one `dataset`, as JSON Lines, and return the number of records.

        Other users' runs, checkpoints and histories are redacted, unless the store's owner passes `secrets=True`.
        """
        return transfer.export(self._handle, file, dataset, progress, secrets=secrets)

    @public
    def load(
        self,
        file: transfer.File,
        *,
        dataset: str = OMITTED,
        erased: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> Loaded:
        """Add an export's contents, all to `dataset` if one is named. If interrupted, the same call finishes it.

        What has been erased from this store since is left out, unless `erased=True`. A revocation always holds.
        """
        return transfer.load(self._handle, file, dataset, progress, erased=erased)

    @public
    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
        """Copy a SQLite store, even while it is being written to, and return the copy's size in bytes."""
        return self._handle.send(Backup.of(path=str(files.as_path(path).absolute()), overwrite=overwrite))

    @public
    def doctor(self) -> Health:
        """Check the store and its embedder, changing nothing."""
        return self._handle.send(Doctor())

    @public
    def close(self) -> None:
        """Close the store, for its views too. Closing a view leaves the store open."""
        if not self._is_view:
            self._handle.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        caller = self._handle.caller
        return f"<Memory {self._handle.transport} dataset={caller.dataset!r} user={caller.user!r}>"
