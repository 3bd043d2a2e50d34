"""`memory.run`: the calls that a workflow's code makes. Each is journaled, so that a resumed run does not repeat it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, NoReturn, Self

from reverie._client.runs import arguments as a
from reverie._client.runs import pauses, serialise, steps, sync_async
from reverie._client.runs.base import BaseRun
from reverie._client.runs.execution import BlockExit, Execution
from reverie._client.runs.step_errors import RetryOn
from reverie._client.signatures import arguments, public_methods, without_none
from reverie._protocol.learning import Critique, Procedure
from reverie._protocol.runs import RunSettings
from reverie._protocol.write import Note
from reverie._text import record_copies
from reverie._transport import recent_records
from reverie._transport.handle import Handle
from reverie._types.records import Kind, Origin, Record, Time
from reverie._types.runs import Intervention, Noted, Rejection
from reverie.errors import InvalidInput, Rejected

Evidence = str | Record | Noted | Sequence[str | Record | Noted]


@public_methods
class Run(BaseRun):
    """One execution of a workflow, from `memory.run(id)`. Enter it with `with`.

    Entering the same id again runs the block from the top, and calls already made return their stored results.
    """

    def __init__(self, open: Callable[[], Handle], options: dict[str, Any], parent: Execution | None = None):
        state = options.pop("state", None)
        super().__init__(RunSettings.of(**options), state, parent)
        self._handle = open

    def __enter__(self) -> Self:
        self._enter(self._handle())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return pauses.exit_block(self._execution, error)

    def step(
        self,
        name: str,
        function: Callable[..., Any],
        /,
        *args: Any,
        idempotent: bool | None = None,
        retries: int | None = None,
        backoff: float = 0.5,
        retry_on: RetryOn | None = None,
        cost: float | Callable[[Any], float] = 0.0,
        **keywords: Any,
    ) -> Any:
        """Call `function` and store its result as JSON. A resumed run returns the stored result without calling it.

        Args:
            idempotent: Whether running it again is harmless. Default: whether it has the parameter `idempotency_key`.
            retries, backoff: How often to retry a temporary failure, and the first wait in seconds. Default: twice if
                it is idempotent or `retry_on` is given, and otherwise never.
            retry_on: The errors to retry: an exception class, a tuple of them or a predicate.
            cost: What the step costs: a number, or a function of the result.
        """
        keywords |= arguments(locals(), omit=("name", "function", "args", "keywords"))
        return sync_async.run_sync(steps.step_actions(self._execution, name, function, args, keywords))

    def observe(
        self,
        text: str,
        *,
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
    ) -> Noted:
        """Store a note in the run's session or, if it is `verified`, in the run's dataset.

        Args:
            scope, kind, key, replaces, at, expires, source, origin, pinned, confidence, importance, categories,
                metadata, private, speaker, thread, title, wait: As for `Memory.remember`.
        """
        given = without_none(arguments(locals()))
        execution = self._execution
        place = {"dataset": execution.settings.dataset} if verified else {"session": self.session}
        note = self._make_note(**{"origin": "tool" if verified else "agent", **given, **place})
        with execution.call("observe", "observe", note.text) as invocation:
            id = execution.journal_once(invocation, None if invocation.earlier else self._mark_copies(note))["record"]
        if note.private:
            recent_records.note(execution.handle.transport, execution.handle.caller.user, id, note.text, private=True)
        return Noted(id, note.text)

    def decide(
        self,
        choice: str,
        reason: str | None = None,
        *,
        evidence: Evidence = (),
        owner: str | None = None,
        revisit: Time | timedelta | None = None,
        replaces: Evidence = (),
    ) -> Noted:
        """Store a decision with its reason.

        Args:
            evidence, owner: The records that it rests on, and who is responsible for it.
            revisit, replaces: When briefings start to list it as due, and the earlier decisions that it replaces.
        """
        execution = self._execution
        made = a.Decision.of(
            choice=choice, reason=reason, evidence=evidence, owner=owner, revisit=revisit, replaces=replaces
        )
        text = f"{made.choice}\nReason: {made.reason}" if made.reason else made.choice
        with execution.call("decide", "decide", made.choice) as invocation:
            if invocation.earlier:
                return Noted(execution.journal_once(invocation)["record"], text)
            metadata = made.model_dump(exclude={"revisit", "replaces"})
            metadata["owner"] = made.owner or execution.history.agents[execution.leg] or execution.handle.caller.user
            if made.revisit is not None:
                due = execution.renew().now + made.revisit if isinstance(made.revisit, timedelta) else made.revisit
                metadata["revisit"] = due.isoformat()
            fields: dict[str, Any] = {"text": text, "kind": "decision", "origin": "agent", "metadata": metadata}
            # Without a key, the same choice with other evidence or another `revisit` would be dropped as a repeat.
            fields |= {"key": f"decision:{invocation.key}", "replaces": made.replaces}
            if any(map(execution.copies.is_private, made.evidence)):
                fields["private"] = True
            note = self._mark_copies(self._make_note(**fields, dataset=execution.settings.dataset))
            return Noted(execution.journal_once(invocation, note)["record"], text)

    def _mark_copies(self, note: Note) -> Note:
        """Link `note` to the private records and replies that it quotes, so it is hidden and erased with them."""
        if not (ids := self._execution.copies.restricted_sources([note.text, note.title, note.metadata])):
            return note
        is_private = note.private is None and not all(map(record_copies.is_replies_id, ids))
        metadata = (note.metadata or {}) | {record_copies.COPY_OF: ids}
        return note.model_copy(update={"metadata": metadata, "private": is_private or note.private})

    def _make_note(self, scope: object = None, **fields: Any) -> Note:
        """Build a note whose scope defaults to, or is relative to, the run's scope."""
        run_scope = self._execution.scope
        if isinstance(scope, str) and not scope.startswith("/"):
            scope = f"{run_scope}/{scope}"
        elif scope is None and run_scope != self._execution.handle.caller.scope:  # Otherwise it may be inferred.
            scope = run_scope
        return Note.of(**fields, scope=scope)

    def approval(
        self,
        name: str,
        action: Any = None,
        *,
        reason: str | None = None,
        evidence: Evidence = (),
        approvers: str | Sequence[str] | None = None,
    ) -> Intervention:
        """Pause the run, leaving its `with` block, until someone approves `action`. Raise `Rejected` on a rejection.

        Args:
            reason, evidence: Shown to the reviewer. The approval is void if the evidence changes before it is used.
            approvers: The users and groups who may decide. Default: anyone who may read and write the dataset.
        """
        request = a.Approval.of(name=name, reason=reason, evidence=evidence, approvers=approvers)
        asked = {"action": serialise.to_json(action, "action"), "reason": request.reason}
        if request.approvers:
            asked["approvers"] = list(dict.fromkeys(request.approvers))
        reply = pauses.reply_or_pause(self._execution, "approval", request.name, asked, request.evidence)
        why = reply.body["reason"]
        if reply.body["outcome"] == "rejected":
            self._rejected.append(Rejection(request.name, why, reply.author))
            raise Rejected.of(self.id, request.name, reply.author, why)
        return Intervention(kind="approved", name=request.name, by=reply.author, at=reply.at, reason=why)

    def ask(self, name: str, question: str | None = None, *, options: Sequence[Any] | None = None) -> Any:
        """Pause the run until someone answers `question`, and return the answer. `options` limits the valid answers."""
        request = a.Question.of(name=name, question=question, options=options)
        options = serialise.to_exact_json(request.options, "options")
        asked = {"question": request.question or request.name, "options": options}
        return copy.deepcopy(pauses.reply_or_pause(self._execution, "ask", request.name, asked).body["value"])

    def critique(
        self, feedback: str, *, approach: str | None = None, by: Literal["reviewer", "evaluator"] = "evaluator"
    ) -> None:
        """Store feedback on the work. `approach` and `by` are as for `Memory.critique`."""
        execution, given = self._execution, a.Feedback.of(feedback=feedback, approach=approach, by=by)
        with execution.call("critique", "critique", given.model_dump()) as invocation:
            if not invocation.earlier:  # If the process dies between these two writes, the resend counts as a repeat.
                start = execution.history.start  # The lesson is shared, and the goal may be a private record's text.
                copied = record_copies.marks_of(start)
                goal = record_copies.replace_copies("start", start, copied, record_copies.HIDDEN)["goal"]
                about = {"goal": goal, "run": self.id, "scope": execution.scope, "dataset": execution.settings.dataset}
                about["copy_of"] = execution.copies.restricted_sources([given.feedback, given.approach])
                execution.confirm_lease()
                execution.handle.send(Critique.of(text=given.feedback, by=given.by, approach=given.approach, **about))
            execution.journal_once(invocation)
        if given.approach:
            self._rejected.append(Rejection(given.approach, given.feedback, given.by))

    def follow(self, procedure: Procedure | str) -> None:
        """Make the run's outcome count for or against the `procedure` that it follows."""
        for id in a.Follow.of(procedure=procedure).procedure:
            with self._execution.call("follow", "follow") as invocation:
                self._execution.journal_once(invocation, procedure=id)

    def child(
        self,
        name: str,
        goal: str | None = None,
        *,
        state: object = None,
        agent: str | None = None,
        briefing: bool | None = None,
        tools: Iterable[object] | None = None,
        lease: timedelta | float | None = None,
        max_steps: int | None = None,
        max_time: timedelta | float | None = None,
        max_cost: float | None = None,
        max_repeats: int | None = None,
    ) -> Run:
        """Return a nested run, to enter with `with`. Pausing it pauses this run, and erasing this run erases it.

        Args:
            state, agent, briefing, tools, lease, max_steps, max_time, max_cost, max_repeats: As for `Memory.run`.
                `briefing` and `lease` default to this run's.
        """
        given = without_none(arguments(locals(), omit=("name",)))
        execution, name = self._execution, a.Child.of(name=name).name
        inherited = {option: getattr(execution.settings, option) for option in ("dataset", "lease", "briefing")}
        options = {"scope": execution.scope, **inherited, **given}
        Run(self._handle, {**options, "id": f"{self.id}/{name}"})  # Checks the options before anything is journaled.
        with execution.call("child", name, goal) as invocation, execution.lock:
            taken = sum(call.name == name for call in execution.history.of_kind("child"))
            id = execution.journal_once(invocation, run=f"{self.id}/{name}" + (f"#{taken + 1}" if taken else ""))["run"]
        return Run(self._handle, {**options, "id": id}, execution)

    def handoff(
        self,
        to: str,
        *,
        status: str | None = None,
        evidence: Evidence = (),
        questions: Sequence[str] = (),
        constraints: Sequence[str] = (),
    ) -> NoReturn:
        """Hand the run's goal and state to the agent `to`, and leave the block. That agent enters with `agent=to`.

        Args:
            status, evidence, questions, constraints: What that agent finds in `run.received`.
        """
        execution = self._execution
        passed = a.Handoff.of(to=to, status=status, evidence=evidence, questions=questions, constraints=constraints)
        if execution.is_parallel:
            raise InvalidInput("handoff must be called by the run's block, not by a step or another thread or task")
        execution.wait_for_steps()
        with execution.call("handoff", passed.to) as invocation:
            details = passed.model_dump(mode="json", exclude={"to"})
            execution.journal_once(invocation, state=self._state.snapshot(), **details)
        execution.release()
        execution.halt(BlockExit(execution, f"it was handed to {passed.to!r}"))

    def finish(
        self,
        outcome: str | None = None,
        *,
        success: bool = True,
        followed: Procedure | str | Sequence[Procedure | str] = (),
    ) -> None:
        """End the run and store its episode, with its `success` and the procedures that it `followed`."""
        execution, ending = self._execution, a.Finish.of(outcome=outcome, success=success, followed=followed)
        status = "succeeded" if ending.success else "failed"
        with execution.call("finish", "finish") as invocation:
            execution.journal_once(invocation, status=status, outcome=ending.outcome, followed=list(ending.followed))
