"""`memory.run`: the calls that a workflow's code makes. Each is journaled, and none is done twice."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, NoReturn, Self, Unpack

from reverie._client.runs import arguments as a
from reverie._client.runs import pauses, serialise, steps, sync_async
from reverie._client.runs.base import Visit
from reverie._client.runs.driver import Driver, Leave
from reverie._client.runs.pauses import leave
from reverie._protocol import options as o
from reverie._protocol.learning import Critique, Procedure
from reverie._protocol.runs import RunSettings
from reverie._protocol.write import Note
from reverie._text import recent_records, record_copies
from reverie._transport.handle import Handle, public
from reverie._types.records import Record
from reverie._types.runs import Intervention, Noted, Rejection
from reverie.errors import InvalidInput, Rejected

Evidence = str | Record | Noted | Sequence[str | Record | Noted]


class Run(Visit):
    """One execution of a workflow. Entering an id again runs the block from the top, with the journal's results."""

    def __init__(self, open: Callable[[], Handle], id: str, options: dict[str, Any], parent: Driver | None = None):
        state = options.pop("state", None)
        super().__init__(RunSettings.of(id=id, **options), state, parent)
        self._handle = open

    def __enter__(self) -> Self:
        self._enter(self._handle())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return leave(self._driver, error)

    @public
    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """Call a function once, and return its result as JSON gives it back.

        `idempotent`, `retries`, `backoff`, `retry_on` and `cost` are the step's. Other keywords are the function's.
        """
        return sync_async.follow(steps.plan(self._driver, name, function, args, keywords))

    @public
    def observe(self, text: str, **options: Unpack[o.ObserveOptions]) -> Noted:
        """Keep a note in the run's session or, if it is `verified`, in long-term memory."""
        driver = self._driver
        if misplaced := sorted(options.keys() & {"dataset", "session"}):
            raise InvalidInput(f"observe takes no {misplaced[0]}: the run decides where a note goes")
        place = {"dataset": driver.settings.dataset} if options.get("verified") else {"session": self.session}
        note = self._note({"text": text, "origin": "tool" if options.get("verified") else "agent", **options, **place})
        with driver.call("observe", "observe", note.text) as claim:
            noted = Noted(driver.once(claim, None if claim.earlier else self._tied(note))["record"], note.text)
        if note.private:
            recent_records.note(driver.handle.transport, driver.handle.caller.user, noted.id, noted.text, private=True)
        return noted

    @public
    def decide(
        self,
        choice: str,
        reason: str | None = None,
        *,
        evidence: Evidence = (),
        owner: str | None = None,
        revisit: o.When | timedelta | None = None,
        replaces: Evidence = (),
    ) -> Noted:
        """Remember a choice with its grounds. From `revisit` on, briefings bring it up until another `replaces` it."""
        driver = self._driver
        made = a.Decision.of(
            choice=choice, reason=reason, evidence=evidence, owner=owner, revisit=revisit, replaces=replaces
        )
        text = f"{made.choice}\nReason: {made.reason}" if made.reason else made.choice
        with driver.call("decide", "decide", made.choice) as claim:
            if claim.earlier:
                return Noted(driver.once(claim)["record"], text)
            metadata = made.model_dump(exclude={"revisit", "replaces"})
            metadata["owner"] = made.owner or driver.ledger.agents[driver.leg] or driver.handle.caller.user
            if made.revisit is not None:
                due = driver.renew().now + made.revisit if isinstance(made.revisit, timedelta) else made.revisit
                metadata["revisit"] = due.isoformat()
            fields: dict[str, Any] = {"text": text, "kind": "decision", "origin": "agent", "metadata": metadata}
            # The key keeps the same words on other evidence, or for another term, from being dropped as a repeat.
            fields |= {"key": f"decision:{claim.key}", "replaces": made.replaces, "dataset": driver.settings.dataset}
            if any(map(driver.copies.is_private, made.evidence)):
                fields["private"] = True
            return Noted(driver.once(claim, self._tied(self._note(fields)))["record"], text)

    def _tied(self, note: Note) -> Note:
        """Return a note that is erased with what it copies, and is private if that is."""
        if not (ids := self._driver.copies.in_note([note.text, note.title, note.metadata])):
            return note
        is_private = note.private is None and not all(map(record_copies.is_replies_id, ids))
        metadata = (note.metadata or {}) | {record_copies.COPY_OF: ids}
        return note.model_copy(update={"metadata": metadata, "private": is_private or note.private})

    def _note(self, fields: dict[str, Any]) -> Note:
        scope, own = fields.pop("scope", None), self._driver.scope
        if isinstance(scope, str) and not scope.startswith("/"):
            scope = f"{own}/{scope}"
        is_default = scope is None and own == self._driver.handle.caller.scope  # Then a scope may be inferred.
        return Note.of(**fields, scope=None if is_default else own if scope is None else scope)

    @public
    def approval(
        self,
        name: str,
        action: Any = None,
        *,
        reason: str | None = None,
        evidence: Evidence = (),
        approvers: str | Sequence[str] | None = None,
    ) -> Intervention:
        """Leave the block until someone approves the action. If they reject it, raise `Rejected`.

        `reason` is shown to the reviewer. The approval is void if the records in `evidence` change before it is used.
        `approvers` names the users and groups who may decide; without it, anyone who may write to the dataset can.
        """
        request = a.Approval.of(name=name, reason=reason, evidence=evidence, approvers=approvers)
        asked = {"action": serialise.converted(action, "action"), "reason": request.reason}
        if request.approvers:
            asked["approvers"] = list(dict.fromkeys(request.approvers))
        reply = pauses.replied(self._driver, "approval", request.name, asked, request.evidence)
        why = reply.body["reason"]
        if reply.body["outcome"] == "rejected":
            self._rejected.append(Rejection(request.name, why, reply.author))
            raise Rejected.of(self.id, request.name, reply.author, why)
        return Intervention(kind="approved", name=request.name, by=reply.author, at=reply.at, reason=why)

    @public
    def ask(self, name: str, question: str | None = None, *, options: Sequence[Any] | None = None) -> Any:
        """Leave the block until someone answers, with one of the `options` if there are any. Return the answer."""
        request = a.Question.of(name=name, question=question, options=options)
        asked = {"question": request.question or request.name, "options": serialise.exact(request.options, "options")}
        return copy.deepcopy(pauses.replied(self._driver, "ask", request.name, asked).body["value"])

    @public
    def critique(
        self, feedback: str, *, approach: str | None = None, by: Literal["reviewer", "evaluator"] = "evaluator"
    ) -> None:
        """Record feedback on the work. A reviewer's becomes a lesson at once, and an evaluator's when it recurs."""
        driver, given = self._driver, a.Feedback.of(feedback=feedback, approach=approach, by=by)
        with driver.call("critique", "critique", given.model_dump()) as claim:
            if not claim.earlier:  # If the process dies between these two writes, the first is known as a repeat.
                start = driver.ledger.start  # The lesson is shared, and the goal may be a private record's text.
                goal = record_copies.without("start", start, record_copies.marks_of(start), record_copies.HIDDEN)[
                    "goal"
                ]
                about = {"goal": goal, "run": self.id, "scope": driver.scope, "dataset": driver.settings.dataset}
                about["copy_of"] = driver.copies.in_note([given.feedback, given.approach])
                driver.confirm()
                driver.handle.send(Critique.of(text=given.feedback, by=given.by, approach=given.approach, **about))
            driver.once(claim)
        if given.approach:
            self._rejected.append(Rejection(given.approach, given.feedback, given.by))

    @public
    def follow(self, procedure: Procedure | str) -> None:
        """Say that the run follows a procedure, so that its outcome counts for or against that procedure."""
        for id in a.Following.of(procedure=procedure).procedure:
            with self._driver.call("follow", "follow") as claim:
                self._driver.once(claim, procedure=id)

    @public
    def child(self, name: str, goal: str | None = None, **options: Unpack[o.ChildOptions]) -> Run:
        """A run within this one, to enter with `with`. Its pauses are this run's too, and it goes when this does."""
        driver, name = self._driver, a.Child.of(name=name).name
        if misplaced := sorted(options.keys() & {"dataset", "scope"}):
            raise InvalidInput(f"child takes no {misplaced[0]}: it has its parent's")
        shared = {"dataset": driver.settings.dataset, "scope": driver.scope}
        given = {
            "lease": driver.settings.lease,
            "briefing": driver.settings.briefing,
            "goal": goal,
            **options,
            **shared,
        }
        Run(self._handle, f"{self.id}/{name}", dict(given))  # So that a wrong option is not journaled.
        with driver.call("child", name, goal) as claim, driver.lock:
            taken = sum(call.name == name for call in driver.ledger.of_kind("child"))
            id = driver.once(claim, run=f"{self.id}/{name}" + (f"#{taken + 1}" if taken else ""))["run"]
        return Run(self._handle, id, given, driver)

    @public
    def handoff(
        self,
        to: str,
        *,
        status: str | None = None,
        evidence: Evidence = (),
        questions: Sequence[str] = (),
        constraints: Sequence[str] = (),
    ) -> NoReturn:
        """Pass the run, with its goal and state, to the agent that enters it with `agent=to`, and leave the block."""
        driver = self._driver
        passed = a.Passing.of(to=to, status=status, evidence=evidence, questions=questions, constraints=constraints)
        if driver.is_parallel:
            raise InvalidInput("handoff must be called by the run's block, not by a step or another thread or task")
        driver.wait_for_steps()
        with driver.call("handoff", passed.to) as claim:
            driver.once(claim, state=self._state.snapshot(), **passed.model_dump(mode="json", exclude={"to"}))
        driver.release()
        driver.halt(Leave(driver, f"it was handed to {passed.to!r}"))

    @public
    def finish(
        self,
        outcome: str | None = None,
        *,
        success: bool = True,
        followed: Procedure | str | Sequence[Procedure | str] = (),
    ) -> None:
        """End the run, and write its one episode."""
        ending = a.Ending.of(outcome=outcome, success=success, followed=followed)
        status = "succeeded" if ending.success else "failed"
        with self._driver.call("finish", "finish") as claim:
            self._driver.once(claim, status=status, outcome=ending.outcome, followed=list(ending.followed))
