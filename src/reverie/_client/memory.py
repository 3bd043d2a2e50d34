"""`Memory`, the entry point. Each method validates its arguments as a request, and sends that to the store."""

from __future__ import annotations

import builtins
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, Self

from reverie._client import transfer
from reverie._client.access import Access
from reverie._client.agent.call import AgentSettings
from reverie._client.checkpoints import Checkpoints
from reverie._client.graph import Graph
from reverie._client.jobs import Jobs
from reverie._client.runs.manage import Runs
from reverie._client.runs.run import Run
from reverie._client.sessions import Session
from reverie._client.signatures import arguments, public, public_methods, without_none
from reverie._protocol import admin, records, write
from reverie._protocol.base import DEFAULT_DATASET, OMITTED, Caller, View
from reverie._protocol.learning import Brief, Briefing, Critique, Critiqued, FindProcedures, Learn, Procedure
from reverie._protocol.profile import ForgetEntry, GetContext, GetProfile, UpdateEntry
from reverie._protocol.recall import Answer, Ask, Diagnose, Diagnosis, Feedback, Found, Recall
from reverie._protocol.sessions import CleanSessions, ListSessions, SessionInfo
from reverie._protocol.write import Improved, Note, Policy, WriteCheck
from reverie._transport.handle import Handle
from reverie._types import files
from reverie._types.claims import PersonProfile, parse_entry_id
from reverie._types.llm_limit import LLMLimit
from reverie._types.records import (
    Dataset,
    Dispute,
    Identity,
    Kind,
    Lens,
    Lineage,
    Origin,
    Page,
    Progress,
    Record,
    Saved,
    Stats,
    Status,
    Time,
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


@public_methods
class Memory:
    """A handle on one store, which it opens and, if need be, creates. Use it in a `with` block or call `close()`.

    Threads can share a handle, and any number of processes can open one store. An argument overrides its environment
    variable. Two variables have no argument: REVERIE_MODEL_CACHE, the folder of prepared models, and
    REVERIE_JUDGE, which turns the models that judge facts and read chats on or off.

    Args:
        url: A SQLite file's path, a postgresql:// URL, or a server's http:// or https:// URL. Default: REVERIE_URL,
            else the project's store or the user's.
        dataset: The dataset of calls that name none.
        user: Who the handle acts as. Each user has their own datasets and sessions. Default: "admin".
        embedder: A model's name, a folder or an object. Default: REVERIE_EMBEDDER, else the store's own, else the
            default model.
        reranker: The cross-encoder of a deep recall: a name, a folder, a `reverie.embedders.Reranker` or False.
            Default: REVERIE_RERANKER, else the default reranker if the embedder is the default one.
        llm, llm_url: "openai:MODEL", "anthropic:MODEL", an object or False, and the address of its API. Default:
            REVERIE_LLM and REVERIE_LLM_URL, else no LLM.
        llm_limit: A number of calls or an `LLMLimit`, saved in the store. Default: REVERIE_LLM_LIMIT, else the store's.
        background: Read messages and run LLM jobs on threads. If False, only `flush` and `wait=True` run the jobs, and
            messages are read when they are needed.
        lens: The lens of recalls that name none. Default: "default".
        read_only: Refuse every change.
        clock: A function that returns the current time. Default: the system's clock.
        session_idle: How long an unused session lives. Default: 7 days for notes, and no limit for a conversation.
        api_key, timeout: For a server: the key, and the seconds to wait for a reply. Default: REVERIE_API_KEY, and
            REVERIE_TIMEOUT or else 300.
    """

    @public
    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        dataset: str = DEFAULT_DATASET,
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
        caller = Caller.of(dataset=dataset, user=user, lens=lens, read_only=read_only, session_idle=session_idle)
        models = {"embedder": embedder, "reranker": reranker, "llm": llm, "llm_url": llm_url, "llm_limit": llm_limit}
        setup: dict[str, Any] = {**models, "clock": clock}
        if server := server_url(url):
            from reverie._transport.http import connect  # Keeps the HTTP client out of `import reverie`.

            self._handle = connect(Address.of(server, api_key, timeout), caller, setup)
        elif api_key is not None or timeout is not None:
            raise InvalidInput("api_key and timeout are for a server, and url does not start with http:// or https://")
        else:
            # Keeps SQLAlchemy and NumPy out of `import reverie`.
            from reverie._transport.local import LocalTransport, Setup

            self._handle = Handle(LocalTransport(url, caller, Setup(**setup, background=background)), caller)
        self._is_view = False

    # Remembering

    def remember(
        self,
        text: str,
        *,
        dataset: str | None = None,
        session: str | None = None,
        scope: str | None = None,
        kind: Kind | None = None,
        key: str | None = None,
        replaces: str | Sequence[str] | None = None,
        at: Time | None = None,
        expires: Time | timedelta | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        pinned: bool | None = None,
        confidence: float | None = None,
        importance: float | None = None,
        categories: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        private: bool | None = None,
        speaker: str | None = None,
        thread: str | None = None,
        title: str | None = None,
        wait: bool = False,
    ) -> Saved:
        """Store a text as a record. A repeat of a stored fact returns that record, and an update supersedes it.

        Args:
            dataset, session: Where it goes: a dataset, or a short-lived session.
            scope: A path such as "/infra/database". Default: the handle's scope.
            kind: "fact" by default. Use "message" for a turn of a conversation and "passage" for part of a document.
            key, replaces: Supersede the current record under this key, or the records with these ids.
            at, expires: When it became true, and when it stops being true.
            source: Where it came from, such as a path or a URL.
            origin: Who says so: "record" (a system of record), "user" (the default), "tool", "agent" or "model".
            verified, pinned: Whether it was checked, and whether every briefing includes it. Both default to False.
            confidence, importance: Numbers from 0 to 1.
            categories, metadata: A list of names and a JSON object, both for filtering.
            private: Let only its author read it.
            speaker, thread, title: Who said it, in which conversation or document, and under what heading.
            wait: Return only once the LLM, if there is one, has reviewed it.
        """
        return self._handle.send(write.Remember(notes=(Note.of(**arguments(locals())),)))[0]

    def remember_many(
        self,
        notes: Iterable[str | Mapping[str, Any]],
        *,
        dataset: str | None = None,
        session: str | None = None,
        scope: str | None = None,
        kind: Kind | None = None,
        key: str | None = None,
        replaces: str | Sequence[str] | None = None,
        at: Time | None = None,
        expires: Time | timedelta | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        pinned: bool | None = None,
        confidence: float | None = None,
        importance: float | None = None,
        categories: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        private: bool | None = None,
        speaker: str | None = None,
        thread: str | None = None,
        title: str | None = None,
        wait: bool = False,
    ) -> builtins.list[Saved]:
        """Store all of `notes` or none, and return a result for each, in order.

        Args:
            notes: Texts, or dicts of "text" and any keywords of `remember`.
            dataset, session, scope, kind, key, replaces, at, expires, source, origin, verified, pinned, confidence,
                importance, categories, metadata, private, speaker, thread, title, wait: Defaults for every note.
        """
        defaults = without_none(arguments(locals(), omit=("notes",)))
        if isinstance(notes, str | bytes | Mapping) or not isinstance(notes, Iterable):
            raise InvalidInput(f"notes must be a list of texts or dicts, not {type(notes).__name__}")
        batch: builtins.list[object] = [*islice(notes, MAX_BATCH + 1)]
        if len(batch) > MAX_BATCH:
            raise InvalidInput(f"the limit for one batch is {MAX_BATCH:,} notes; split it")
        return self._handle.send(write.Remember.batch(batch, defaults))

    def ingest(
        self,
        what: transfer.File | Iterable[transfer.File] | Iterable[Mapping[str, Any]],
        *,
        source: str | None = None,
        name: str | None = None,
        thread: str | None = None,
        encoding: str | None = None,
        prune: bool | None = None,
        progress: Callable[[Progress], object] | None = None,
        dataset: str | None = None,
        session: str | None = None,
        scope: str | None = None,
        at: Time | None = None,
        expires: Time | timedelta | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        pinned: bool | None = None,
        confidence: float | None = None,
        importance: float | None = None,
        categories: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        private: bool | None = None,
        title: str | None = None,
    ) -> Ingested:
        """Store a file, a folder, a stream, or a list of paths or of chat messages. A string is always a path.

        Only what has changed since the last call is written. A file that cannot be read is reported, not raised.

        Args:
            source: The name to store it under, in place of its path.
            name, encoding: A stream's file name, which gives its format, and a text encoding to use without detection.
            thread: The conversation that a list of messages belongs to.
            prune: Whether to retire the files that are gone from a folder. Default: only those surely deleted.
            progress: Called with a `Progress` that counts bytes, or the messages of a list.
            dataset, session, scope, at, expires, origin, verified, pinned, confidence, importance, categories,
                metadata, private, title: As for `remember`.
        """
        options = arguments(locals(), omit=("what", "progress"))
        from reverie._client.ingest.ingest import ingest  # Keeps the readers out of `import reverie`.

        return ingest(self._handle, what, progress, options)

    def extract(self, text: str, *, at: Time | None = None, speaker: str | None = None) -> builtins.list[str]:
        """Return the self-contained facts in a text that `speaker` said at the time `at`. Nothing is stored."""
        return self._handle.send(write.Extract.of(text=text, at=at, speaker=speaker))

    # Recalling

    def recall(
        self,
        question: str,
        *,
        datasets: Sequence[str] | None = None,
        session: str | None = None,
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        limit: int = 10,
        lens: Lens | str | None = None,
        depth: Literal["fast", "auto", "deep"] = "auto",
        method: Literal["hybrid", "keywords", "vectors"] = "hybrid",
    ) -> Found:
        """Find the current records that are relevant to a question, best first. Clearly unrelated ones are left out.

        Args:
            datasets: Search these datasets, in one ranking. Default: the handle's dataset.
            session: Search this session's notes too.
            scope, kinds, categories: Keep records in or below this scope, of any of these kinds or categories.
            where: Keep records whose metadata matches, as in `{"team": "ops", "priority": {"$lte": 2}}`.
            since, before: Keep records with `since <= at < before`. All filters apply before `limit`.
            as_of: Search what was true at this time.
            now: The time that the question is asked at. It hides nothing.
            limit: The most matches to return.
            lens: How to weigh the matches: a `Lens`, or "default", "relevance", "planner" or "executor".
            depth: "fast" makes one pass, "deep" looks further and reranks, and "auto" does so when unsure.
            method: "hybrid" uses every signal. "keywords" and "vectors" rank by that signal alone.
        """
        return self._handle.send(Recall.of(**arguments(locals())))

    def profile(
        self,
        *,
        speaker: str | None = None,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
        max_tokens: int = 500,
        count: Callable[[str], int] | None = None,
    ) -> PersonProfile:
        """Return who a person is now: their current facts by topic, and their standing instructions.

        Its text is the same until something in it changes. What matters for safety is the last to be cut.

        Args:
            speaker: Whose profile. Default: the person in a chat with an assistant, whatever that role is called.
            dataset, scope, as_of: Where to look, and the time to give the profile for.
            max_tokens, count: The budget, and a function from a text to its tokens. Default: a cautious estimate.
        """
        request = GetProfile.of(**arguments(locals(), omit=("count",)))
        from reverie._transport.prompts import profile  # Keeps the text rules out of `import reverie`.

        return profile(self._handle, request, count)

    def context(
        self,
        question: str,
        *,
        speaker: str | None = None,
        max_tokens: int = 1500,
        count: Callable[[str], int] | None = None,
        datasets: Sequence[str] | None = None,
        session: str | None = None,
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        limit: int | None = None,
        lens: Lens | str | None = None,
        depth: Literal["fast", "auto", "deep"] = "auto",
        method: Literal["hybrid", "keywords", "vectors"] = "hybrid",
    ) -> str:
        """Return the text to put in a prompt: the speaker's profile, and then what is relevant, in order of time.

        `get` takes its short citations.

        Args:
            speaker, max_tokens, count: As for `profile`. A chat of several people needs `speaker` for a profile.
            limit: The most matches to show. Default: as many as fit.
            datasets, session, scope, kinds, categories, where, since, before, as_of, now, lens, depth, method: As for
                `recall`. The profile follows `datasets`, `session`, `scope`, `where` and `as_of`.
        """
        recall = Recall.of(**arguments(locals(), omit=("speaker", "max_tokens", "count")))
        from reverie._transport.prompts import context

        return context(self._handle, GetContext.of(recall=recall, speaker=speaker, max_tokens=max_tokens), count)

    def answer(
        self,
        question: str,
        *,
        datasets: Sequence[str] | None = None,
        session: str | None = None,
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        limit: int = 10,
        lens: Lens | str | None = None,
        depth: Literal["fast", "auto", "deep"] = "auto",
        method: Literal["hybrid", "keywords", "vectors"] = "hybrid",
    ) -> Answer:
        """Answer a question with citations, or say that it is not known. With no LLM, return the best excerpts.

        Args:
            datasets, session, scope, kinds, categories, where, since, before, as_of, now, limit, lens, depth,
                method: As for `recall`.
        """
        return self._handle.send(Ask(recall=Recall.of(**arguments(locals()))))

    def feedback(self, found: str | Record | Sequence[str | Record], helpful: bool | None = True) -> int:
        """Vote atomically on a recall's result, records or ids, and count the records.

        Votes move later rankings by a bounded amount, and do not change `confidence`. They need the read and write
        rights.

        Args:
            helpful: True adds one to each record's `feedback`, False takes one away, and None clears the votes.
        """
        return self._handle.send(Feedback.on(found, helpful))

    def diagnose(
        self,
        question: str,
        expect: str,
        *,
        context: str | None = None,
        response: str | None = None,
        max_tokens: int | None = None,
        datasets: Sequence[str] | None = None,
        session: str | None = None,
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
        as_of: Time | None = None,
        now: Time | None = None,
        limit: int = 10,
        lens: Lens | str | None = None,
        depth: Literal["fast", "auto", "deep"] = "auto",
        method: Literal["hybrid", "keywords", "vectors"] = "hybrid",
    ) -> Diagnosis:
        """Explain why an answer misses an expected fact, by finding the stage that loses it. Nothing is changed.

        Args:
            expect: A record's id, a fragment of its text, or a rewording that keeps its numbers, names and negation.
                The embedder judges a rewording, and can be wrong about a loose one. An id is always exact.
            context, response: The prompt that the model was given, and its reply.
            max_tokens: The budget of the context that the matches had to fit.
            datasets, session, scope, kinds, categories, where, since, before, as_of, now, limit, lens, depth,
                method: As for `recall`.
        """
        recall = Recall.of(**arguments(locals(), omit=("expect", "context", "response", "max_tokens")))
        request = Diagnose.of(recall=recall, expect=expect, context=context, response=response, max_tokens=max_tokens)
        return self._handle.send(request)

    # Reading without a question

    def get(
        self,
        id: str | None = None,
        *,
        key: str | None = None,
        dataset: str | None = None,
        scope: str | None = None,
        session: str | None = None,
    ) -> Record:
        """Return the record with this id or citation, whatever its status, or the current record under `key`.

        Args:
            dataset, scope, session: Where to look for the key.
        """
        return self._handle.send(records.Get.of(**arguments(locals())))

    def list(
        self,
        *,
        dataset: str | None = None,
        session: str | None = None,
        key: str | None = None,
        status: Status | Literal["all"] = "current",
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
    ) -> Iterator[Record]:
        """Iterate over the records of a `dataset` or a `session`, in the order that they were written.

        Args:
            key, status: Keep the records with this key, and with this `Status` unless it is "all".
            scope, kinds, categories, where, since, before: As for `recall`.
        """
        pages = self._handle.pages(records.List.of(**arguments(locals())))
        first = next(pages)  # Fetched here, so that a wrong call fails at once.
        return (record for page in chain([first], pages) for record in page.records)

    def browse(
        self,
        *,
        dataset: str | None = None,
        status: Status | Literal["all"] = "current",
        containing: str | None = None,
        limit: int = 50,
        after: int | None = None,
        scope: str | None = None,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
    ) -> Page:
        """Return one page of at most `limit` records, the last written first.

        Args:
            containing: Keep the records whose text contains this, ignoring the case of A to Z.
            after: The `after` of the previous page.
            dataset, status, scope, kinds, categories, where, since, before: As for `list`.
        """
        return self._handle.send(records.Browse.of(**arguments(locals())))

    def history(self, id: str) -> builtins.list[Record]:
        """Return every version of a record, oldest first."""
        return self._handle.send(records.History.of(id=id))

    def lineage(self, id: str, *, limit: int = 100) -> Lineage:
        """Return a record's sources, and the records derived from it or disputing it: the newest `limit` of each."""
        return self._handle.send(records.GetLineage.of(id=id, limit=limit))

    def datasets(self) -> builtins.list[Dataset]:
        """List the datasets that this handle can read."""
        return self._handle.send(records.ListDatasets())

    def tree(self, *, dataset: str | None = None, scope: str | None = None) -> Tree:
        """Return the scopes of a `dataset` from `scope` down, with the number of current records in each."""
        return self._handle.send(records.GetTree.of(dataset=dataset, scope=scope))

    def stats(self) -> Stats:
        """Count the datasets, sessions, records and jobs that this handle can read."""
        return self._handle.send(records.GetStats())

    # Correcting

    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        scope: str | None = None,
        kind: Kind | None = None,
        at: Time | None = None,
        expires: Time | timedelta | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        pinned: bool | None = None,
        confidence: float | None = None,
        importance: float | None = None,
        categories: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        private: bool | None = None,
        speaker: str | None = None,
        thread: str | None = None,
        title: str | None = None,
    ) -> Saved:
        """Store a corrected version of a record under a new id. Fields that are not given are kept, including `at`.

        New text for an agent's or a model's record gets the origin "user", unless `origin` is given. The id of a
        profile's entry takes only `text` and `pinned`.

        Args:
            scope, kind, at, expires, source, origin, verified, pinned, confidence, importance, categories, metadata,
                private, speaker, thread, title: As for `remember`.
        """
        changes = arguments(locals())
        return self._handle.send(
            UpdateEntry.of(**without_none(changes)) if parse_entry_id(id) else write.Update.of(**changes)
        )

    def restore(self, id: str) -> Record:
        """Make a superseded or expired record current again, undoing later versions."""
        return self._handle.send(write.Restore.of(id=id))

    def renew(self, id: str, expires: Time | timedelta) -> Record:
        """Postpone a current record's expiry, with no new version. The expiry is never brought forward."""
        return self._handle.send(write.Renew.of(id=id, expires=expires))

    def conflicts(
        self, *, dataset: str | None = None, scope: str | None = None, limit: int = 100
    ) -> builtins.list[Dispute]:
        """List the newest `limit` pairs of current facts in a `dataset` and `scope` that may not both be true."""
        return self._handle.send(records.ListConflicts.of(dataset=dataset, scope=scope, limit=limit))

    def resolve(self, *, keep: str | Sequence[str], drop: str | Sequence[str] | None = None) -> Record:
        """Settle a conflict: the record `keep` supersedes the records `drop`. If both are true, pass both in `keep`."""
        return self._handle.send(records.Resolve.of(keep=keep, drop=drop))

    def policy(
        self,
        dataset: str | None = None,
        *,
        require_verified: bool | None = None,
        retention: dict[Kind, timedelta] | None = None,
        redact: bool | None = None,
        check: WriteCheck | Literal[False] | None = None,
    ) -> Policy:
        """Return a dataset's write policy, after making any changes that are given.

        Args:
            require_verified, retention, redact: New values for these fields of the `Policy`.
            check: A function that is given each `Note`, and refuses it by returning False or a reason. It is not
                stored, and binds only this handle and its views. False removes it.
        """
        changes = arguments(locals(), omit=("dataset",))
        if all(change is None for change in changes.values()):
            return self._handle.send(write.GetPolicy.of(dataset=dataset))
        return self._handle.send(write.SetPolicy.of(dataset=dataset, **changes))

    # Forgetting

    def forget(
        self,
        id: str = OMITTED,
        *,
        dataset: str = OMITTED,
        session: str = OMITTED,
        scope: str = OMITTED,
        key: str = OMITTED,
        source: str | os.PathLike[str] = OMITTED,
        categories: Sequence[str] = OMITTED,
        older_than: Time | timedelta = OMITTED,
        user: str = OMITTED,
        everything: bool = False,
        sources: bool = False,
        derived: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Erase the records that match every selector, with their earlier versions, and return how many.

        There is no undo. Leave out unused selectors: None is refused. The id of a profile's entry erases only its
        words from the messages that have them.

        Args:
            dataset, session, scope, key, source, categories: Select by these fields. `source` may be the path of a
                file or folder that was ingested.
            older_than: Select what was last said before this time, or longer ago than this duration.
            user, everything: Select all that this user wrote or owns, or all of your own datasets and sessions.
            sources: With the id of a derived record or an entry, erase the records that it was made from.
            derived: Keep the selected records, and erase the summaries, procedures and LLM's relations made from them.
            dry_run: Only count.
        """
        selectors = arguments(locals())
        if parse_entry_id(id):
            return self._handle.send(
                ForgetEntry.of(**{name: one for name, one in selectors.items() if one not in (OMITTED, False)})
            )
        from reverie._client.ingest.paths import forget_request

        return self._handle.send(forget_request(**selectors))

    # Learning

    def improve(
        self,
        dataset: str | None = None,
        *,
        sessions: Sequence[str] | None = None,
        promote: Literal["verified", "all"] = "verified",
    ) -> Improved:
        """Promote session notes, apply retention, merge duplicates, read chats, write summaries and learn procedures.

        Args:
            sessions, promote: The sessions whose notes to copy into the dataset, and whether "verified" ones or "all".
        """
        return self._handle.send(write.Improve.of(dataset=dataset, sessions=sessions, promote=promote))

    def record_episode(
        self,
        goal: str,
        steps: Iterable[Mapping[str, Any]],
        *,
        success: bool,
        outcome: str | None = None,
        followed: Sequence[str] = (),
        dataset: str | None = None,
        scope: str | None = None,
        private: bool | None = None,
        verified: bool | None = None,
    ) -> Saved:
        """Store one attempt at a goal, for `improve` and `learn` to learn procedures from.

        Args:
            steps: Dicts of "tool" and, optionally, "args", "result" and "ok". `steps_from_messages` makes them.
            success, outcome, followed: Whether it worked, how it ended, and the ids of the procedures that it followed.
            dataset, scope, private, verified: As for `remember`.
        """
        episode = arguments(locals())
        from reverie._learning.episodes import episode_note

        return self._handle.send(write.Remember(notes=(episode_note(**episode),)))[0]

    def learn(self, dataset: str | None = None) -> int:
        """Learn procedures from stored episodes, and count the new or changed ones."""
        return self._handle.send(Learn.of(dataset=dataset))

    def procedures(
        self,
        goal: str | None = None,
        limit: int | None = None,
        *,
        tools: Iterable[object] | None = None,
        scope: str | None = None,
        dataset: str | None = None,
    ) -> builtins.list[Procedure]:
        """Suggest procedures for a goal, best first and three by default. With no goal, list all, retired or not.

        Args:
            tools: The names or definitions of the tools at hand. A procedure that needs any other is left out.
            scope, dataset: Where to look.
        """
        limit = MAX_LIMIT if goal is None and limit is None else limit
        return self._handle.send(FindProcedures.of(goal=goal, limit=limit, tools=tools, scope=scope, dataset=dataset))

    def briefing(
        self,
        goal: str,
        *,
        limit: int = 10,
        run: str | None = None,
        tools: Iterable[object] | None = None,
        scope: str | None = None,
        dataset: str | None = None,
    ) -> Briefing:
        """Return what an agent should know before it plans for a goal.

        Args:
            limit: The most facts to include, and the most lessons.
            run: A run's id. All the feedback on that run comes first among the lessons.
            tools, scope, dataset: As for `procedures`.
        """
        return self._handle.send(Brief.of(**arguments(locals())))

    def critique(
        self,
        text: str,
        *,
        by: Literal["reviewer", "evaluator"] = "reviewer",
        goal: str | None = None,
        approach: str | None = None,
        run: str | None = None,
        dataset: str | None = None,
        scope: str | None = None,
    ) -> Critiqued:
        """Store feedback on an agent's work, in a `dataset` and `scope`, so that it can become a lesson.

        Args:
            by: A "reviewer"'s feedback is a lesson at once, and an "evaluator"'s once it recurs.
            goal, approach, run: The task, what was tried and rejected, and the id of the run that did it.
        """
        return self._handle.send(Critique.of(**arguments(locals())))

    # Agents and workflows

    def session(self, id: str, *, idle: timedelta | None = None) -> Session:
        """Return a conversation's history. It expires once unused for `idle`, or else for `session_idle` if set."""
        return Session(self._handle, id, idle)

    def sessions(self) -> builtins.list[SessionInfo]:
        """List this user's sessions that have not expired, oldest first."""
        return self._handle.send(ListSessions())

    def run(
        self,
        id: str,
        goal: str | None = None,
        *,
        dataset: str | None = None,
        scope: str | None = None,
        state: object = None,
        agent: str | None = None,
        briefing: bool = True,
        tools: Iterable[object] | None = None,
        lease: timedelta | float = 30,
        max_steps: int | None = None,
        max_time: timedelta | float | None = None,
        max_cost: float | None = None,
        max_repeats: int | None = None,
    ) -> Run:
        """Return a workflow run, to enter with `with`. Reusing an id resumes that run.

        Args:
            goal: What its briefing and its episode are about. Default: the id.
            dataset, scope: Where the run and its records are kept.
            state: Its first state: a dict, a dataclass, a pydantic model, or such a class. Default: an empty dict.
            agent: Who is acting, for handoffs. Default: the user.
            briefing, tools: Whether to fill `run.briefing`, and the tools that its procedures may need.
            lease: How long a process that stops responding keeps the run. Durations are seconds or a `timedelta`.
            max_steps, max_time, max_cost: Stop the run after this many steps, this much working time, or this cost.
            max_repeats: Stop it when a step is called again after giving the same result this many times.
        """
        return Run(lambda: self._handle, arguments(locals()))

    def tools(
        self, *, scope: str = OMITTED, max_tokens: int | None = 2000, protect: Literal["record", "user"] = "record"
    ) -> Toolbox:
        """Return memory tools for a model to call, with JSON schemas. They act as this handle's user, in its dataset.

        Args:
            scope, max_tokens: The scope that the tools are confined to, and the size of their longest reply.
            protect: The lowest origin that the tools cannot change.
        """
        from reverie.tools._guard import ToolSettings
        from reverie.tools._toolbox import Toolbox

        return Toolbox(self._handle, ToolSettings.of(scope=scope, max_tokens=max_tokens, protect=protect))

    def agent(
        self,
        *,
        query: str | None = None,
        query_from: str | None = None,
        recall: bool = True,
        trace: bool = False,
        name: str | None = None,
        customer: object = OMITTED,
        customer_from: str | None = None,
        instructions: str | None = None,
        max_tokens: int = 1000,
        limit: int = 5,
        dataset: str = OMITTED,
        datasets: Sequence[str] | None = None,
        session: str | None = None,
        scope: str = OMITTED,
        kinds: Sequence[Kind] | None = None,
        categories: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        since: Time | None = None,
        before: Time | None = None,
        lens: Lens | str | None = None,
        depth: Literal["fast", "auto", "deep"] = "auto",
    ) -> Agent:
        """Return a decorator that recalls memories before each call. The function reads them with `current_call.get()`.

        Args:
            query, query_from: A fixed query, or the name of the parameter that holds one. `recall=False` needs neither.
            trace, name: Whether to store a trace of each call, and the function's name in the traces.
            customer, customer_from: Whose traces these are: an id or a function that returns one, or an input's name.
            instructions, max_tokens: How a model is to use what was recalled, and the budget for that context.
            dataset, datasets, session: Where to recall from. Traces go to the session, or else to `dataset`.
            limit, scope, kinds, categories, where, since, before, lens, depth: As for `recall`.
        """
        settings = AgentSettings.of(**arguments(locals()))
        from reverie._client.agent.decorator import Agent  # Keeps the text rules out of `import reverie`.

        settings.require_access(self._handle.caller)
        return Agent(lambda: self._handle, settings)

    def llm(
        self,
        prompt: str,
        *,
        system: str | None = None,
        output: Any = str,
        context: Found | Briefing | Literal[False] | None = None,
        max_tokens: int | None = None,
    ) -> Any:
        """Send a prompt to the LLM, and return its reply as a text or as a value of the type `output`.

        Args:
            system, max_tokens: The system prompt, and the longest reply: 2,000 tokens by default.
            context: A `Found` or a `Briefing` to quote first, or False. Default: what `agent` recalled.
        """
        from reverie._client.agent.decorator import ask

        return ask(self._handle, prompt, system, output, context, max_tokens)

    # Views and parts

    def view(
        self,
        *,
        dataset: str = OMITTED,
        scope: str = OMITTED,
        user: str = OMITTED,
        read_only: bool = OMITTED,
        lens: Lens | str | None = None,
    ) -> Self:
        """Return a handle on the same store with narrower access, to give to less trusted code.

        Args:
            dataset, scope, user, read_only: Limits that the view can never widen. None raises `InvalidInput`.
            lens: The lens of recalls that name none.
        """
        caller = self._handle.caller.narrowed(View.of(**arguments(locals())))
        view = copy.copy(self)
        view._handle = Handle(self._handle.transport, caller)
        view._is_view = True
        return view

    def whoami(self) -> Identity:
        """Return the user that this handle acts as, and whether it is read-only."""
        return self._handle.send(admin.WhoAmI())

    @property
    def graph(self) -> Graph:
        """The entities that records mention, and how they are related."""
        return Graph(self._handle)

    @property
    def runs(self) -> Runs:
        """The stored runs of workflows, and the replies that they wait for."""
        return Runs(self._handle)

    @property
    def access(self) -> Access:
        """Users, groups, API keys, and who may do what in each dataset."""
        return Access(self._handle)

    @property
    def checkpoints(self) -> Checkpoints:
        """Snapshots of state, for the engines of other frameworks."""
        return Checkpoints(self._handle)

    @property
    def jobs(self) -> Jobs:
        """The queue of work that waits for an LLM."""
        return Jobs(self._handle)

    # Upkeep

    def flush(self, *, progress: Callable[[Progress], object] | None = None) -> int:
        """Finish pending work (missing vectors, unread messages, a delayed erasure, LLM jobs), and count the records.

        Args:
            progress: Called with a `Progress` after each batch.
        """
        done = 0
        while (step := self._handle.send(admin.CatchUp())).done:
            done += step.done
            if progress:
                progress(Progress(done, step.remaining))
        return done

    def reembed(
        self, embedder: Embedder | str | os.PathLike[str], *, progress: Callable[[Progress], object] | None = None
    ) -> int:
        """Re-embed the whole store with `embedder`. Call it again to resume. `progress` is as for `flush`."""
        self._handle.send(admin.SwitchEmbedder.of(embedder=embedder))
        return self.flush(progress=progress)

    def clean_sessions(self) -> int:
        """Erase your expired sessions, or everyone's if you own the store, and return how many."""
        return self._handle.send(CleanSessions())

    def compact(self) -> None:
        """Erase expired sessions, and give the space of erased records back to the disk."""
        self._handle.send(admin.Compact())

    def export(
        self,
        file: transfer.File,
        *,
        dataset: str = OMITTED,
        secrets: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> int:
        """Write all that this handle can read, or one `dataset`, as JSON Lines, and return the number of records.

        Args:
            secrets: For the store's owner: do not redact other users' runs, checkpoints and histories.
            progress: As for `flush`.
        """
        return transfer.export(self._handle, file, dataset, progress, secrets=secrets)

    def load(
        self,
        file: transfer.File,
        *,
        dataset: str = OMITTED,
        erased: bool = False,
        progress: Callable[[Progress], object] | None = None,
    ) -> Loaded:
        """Import a file that `export` wrote, into `dataset` if one is named. Call it again to resume.

        Args:
            erased: Also load what has since been erased from this store. Revoked access stays revoked.
            progress: As for `flush`.
        """
        return transfer.load(self._handle, file, dataset, progress, erased=erased)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
        """Copy a live SQLite store to `path`, and return the copy's size in bytes. `overwrite` replaces a file."""
        return self._handle.send(admin.Backup.of(path=str(files.as_path(path).absolute()), overwrite=overwrite))

    def doctor(self) -> Health:
        """Check the store and its embedder. Nothing is changed."""
        return self._handle.send(admin.Doctor())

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
