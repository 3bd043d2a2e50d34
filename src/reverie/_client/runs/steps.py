"""A step: replayed from the journal, or carried out and written there."""

import copy
import functools
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from reverie._client.runs import driver, serialise, step_errors
from reverie._client.runs.arguments import StepArguments
from reverie._client.runs.driver import Driver, Leave, Working, working
from reverie._client.runs.replay import Claim
from reverie._client.runs.sync_async import Plan, Work
from reverie._protocol.base import Checked
from reverie._protocol.runs import Amount, Entry
from reverie._text.redaction import redact
from reverie._types import state_deltas
from reverie._types import validation as v
from reverie._types.run_events import Call
from reverie._types.state_deltas import Snapshot
from reverie.errors import InvalidInput, StepUnknown

_LONGEST_BACKOFF = 60.0


class StepSettings(Checked):
    name: v.Name
    function: Callable[..., Any]
    idempotent: bool = False
    retries: Annotated[int, Field(ge=0, le=1_000)] = 2
    backoff: Amount = 0.5
    retry_on: step_errors.RetryOn | None = None
    cost: Amount | Callable[[Any], float] = 0.0


class Charge(Checked):
    cost: Amount


def plan(driver: Driver, name: str, function: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> Plan:
    options = {key: keywords.pop(key) for key in StepSettings.model_fields.keys() - {"name", "function"} & {*keywords}}
    settings = StepSettings.of(name=name, function=function, **options)
    call = functools.partial(settings.function, *args, **keywords)
    arguments = StepArguments(driver, call)
    driver.argument_secrets.update(redact.named(arguments.shown))
    with driver.call("step", settings.name, arguments.compared) as claim:
        if arguments.wants_key:
            call = functools.partial(call, idempotency_key=claim.key)
        step = _Step(driver, claim, settings, arguments)
        value = yield from step.replay_or_run(Work(call))
    driver.result_secrets.update(redact.named({settings.name: value}))
    return copy.deepcopy(value)


@dataclass
class _Step:
    driver: Driver
    claim: Claim
    settings: StepSettings
    arguments: StepArguments
    retries: int = 0

    @property
    def is_idempotent(self) -> bool:
        was_said = "idempotent" in self.settings.model_fields_set
        return self.settings.idempotent if was_said else self.arguments.has_key

    def replay_or_run(self, work: Work) -> Plan:
        driver, claim = self.driver, self.claim
        if earlier := claim.earlier:
            if earlier.closed and earlier.outcome == "done":
                return earlier.closed.body["value"]
            yield from self._require_repeatable(earlier)
        yield from driver.await_parallel_calls(claim)
        with driver.under_way():
            try:
                yield self._begin
                if not earlier:
                    yield from self._require_no_doubt()
                return (yield from self._run(work))
            except BaseException as error:
                call = driver.ledger.calls.get(claim.key)
                # Code that catches a cancellation, as `asyncio.wait_for` does, must not go on as if nothing was done.
                if not isinstance(error, Exception | Leave) and call and not (call.closed or call.repeatable):
                    driver.halted = driver.halted or self._unknown(f"was interrupted by {type(error).__name__}")
                raise

    def _require_repeatable(self, earlier: Call) -> Plan:
        """Raise unless a journaled step that gave no result may be run again."""
        driver, declared = self.driver, self.settings.idempotent
        is_due = (earlier.fatal or (earlier.blocking and declared)) and not driver.is_history
        if earlier.closed and earlier.outcome == "failed" and not is_due:
            if earlier.blocking and "doubted" in earlier.closed.body and not driver.is_history:
                yield from self._give_up(earlier.error, "raised")
            error = step_errors.revived(earlier.name, earlier.closed.body)
            if earlier.blocking:
                error.add_note(
                    f"Replayed: the step {earlier.name!r} may have had its effect, so it was not run again. "
                    f"To run it, call memory.runs.settle({driver.id!r}, {earlier.name!r}, rerun=True), "
                    "or declare it idempotent=True"
                )
            raise error
        driver.require_running()
        # A key protects a second attempt only if the first had it too.
        if earlier.closed is None and not (declared or (earlier.repeatable and self.is_idempotent)):
            if earlier.repeatable:  # The journal must say so too, or the step would not be listed as waiting.
                yield lambda: driver.write(self._ended("unknown", repeatable=False, checkpointed=False))
            driver.halt(self._unknown(f"raised {earlier.error}" if earlier.error else "began, and has no result"))

    def _require_no_doubt(self) -> Plan:
        """Raise if a handler makes a call again that was answered with an error, and may have had its effect."""
        doubted = self.driver.ledger.doubted.get(self.claim.identity)
        if doubted and doubted.closed and "doubted" in doubted.closed.body and not self.is_idempotent:
            yield from self._give_up(doubted.error, "was called again after it raised")

    def _give_up(self, error: str | None, what: str) -> Plan:
        """Journal the outcome as unknown, and raise that."""
        yield lambda: self.driver.write(self._ended("unknown", reason=error, checkpointed=False))
        self.driver.halt(self._unknown(f"{what} {error}"))

    def _unknown(self, what: str) -> StepUnknown:
        return StepUnknown(
            f"outcome unknown: the step {self.claim.name!r} of the run {self.driver.id!r} {what}. "
            f"Find out what happened (its idempotency key is {self.claim.key}) and tell memory.runs.settle, "
            "or declare it idempotent=True"
        )

    def _begin(self) -> None:
        objects = self.arguments.objects.digests()
        with self.driver.lock:
            driver.enforce(self.driver, self.claim, objects)
            self.driver.journal(self.claim, args=self.arguments.shown, objects=objects, idempotent=self.is_idempotent)

    def _run(self, work: Work) -> Plan:
        driver, settings = self.driver, self.settings
        own = Working(driver, self.claim.key, working.get(), reached_state=self.arguments.hold_state)
        handled = sys.exception()
        end = functools.partial(self._end, own, driver.state.snapshot())
        while True:
            token = working.set(own)
            try:
                try:
                    result = yield work
                    break
                finally:
                    working.reset(token)
            except (Leave, StepUnknown):
                yield from end("paused")
                raise
            except Exception as error:
                failure = step_errors.classify(error, handled)
                may_retry = self._may_retry(error, failure)
                if may_retry and self.retries < settings.retries and (yield from self._back_off()):
                    continue
                own.cost += 0 if callable(settings.cost) else settings.cost
                reason, repeatable = step_errors.summary(error), may_retry or self.is_idempotent
                doubt = {"doubted": self.claim.identity} if failure.in_doubt and not repeatable else {}
                if doubt and not failure.answered:
                    yield from end("unknown", reason=reason)
                    unknown = self._unknown(f"raised {reason}")
                    unknown.__cause__ = error
                    driver.halt(unknown)
                recorded = step_errors.recorded(error)
                yield from end("failed", reason=reason, repeatable=repeatable, error=recorded, **doubt)
                if may_retry:
                    driver.require_running()
                raise
            except GeneratorExit:
                raise
            except BaseException:  # As after a kill, the outcome is unknown. The objects live on, though.
                if driver.holds_lease and self.arguments.objects.mutated():
                    yield from end("unknown")
                raise
        try:
            value = serialise.converted(result, f"the result of the step {settings.name!r}")
        except InvalidInput as error:
            yield from end("unknown", reason=step_errors.summary(error))
            driver.halt(InvalidInput(f"{error}. The step has run, so settle it with memory.runs.settle"))
        try:
            own.cost += Charge.of(cost=settings.cost(result) if callable(settings.cost) else settings.cost).cost
        finally:
            yield from end("done", value=value)
        return value

    def _may_retry(self, error: Exception, failure: step_errors.Failure) -> bool:
        """Return whether another try is worthwhile, and either harmless or asked for."""
        settings = self.settings
        if not settings.retries:
            return False
        if settings.retry_on:
            return step_errors.matches(error, settings.retry_on)
        return failure.temporary and (self.is_idempotent or "retries" in settings.model_fields_set)

    def _back_off(self) -> Plan:
        """Wait before another try, and return whether the run still wants it."""
        # The jitter keeps runs that failed together from trying again together.
        yield min(self.settings.backoff * 2.0**self.retries, _LONGEST_BACKOFF) * random.uniform(1, 1.25)
        if (yield self.driver.renew).status != "running":
            return False
        self.driver.replay.restart(self.claim.key)
        self.retries += 1
        return True

    def _ended(self, outcome: str, **details: Any) -> Entry:
        body = {"outcome": outcome, "value": None, "reason": None, "retries": self.retries, "cost": 0, **details}
        return Entry(kind="ended", key=self.claim.key, body=body)

    def _end(self, own: Working, before: Snapshot, outcome: str, **details: Any) -> Plan:
        """Store the outcome, even if the state cannot be stored with it."""
        driver, claim = self.driver, self.claim

        def write(after: Snapshot | None) -> None:
            with driver.lock:
                # What changed during a parallel step may be the work of other strands, which will do it again.
                is_own = own.reached_state or not claim.parallel
                changes = _changes(driver, claim, before, after) if after is not None and is_own else {}
                entry = self._ended(outcome, cost=own.cost, checkpointed=after is not None, **changes, **details)
                driver.write(*(() if after is None else driver.checkpoint(claim.name, after)), entry)

        after = None
        try:
            if mutated := self.arguments.objects.mutated():
                details["mutated"] = mutated
            after = driver.state.snapshot() if outcome in ("done", "failed") else None
        finally:
            yield lambda: write(after)


def _changes(driver: Driver, claim: Claim, before: Snapshot, after: Snapshot) -> dict[str, Any]:
    """Return what a replay needs to repeat a step's changes to the state, even if the checkpoints are pruned."""
    if not claim.parallel:
        return {"changes": state_deltas.between(before, after)}
    # Parallel steps replay in any order, so each sets its fields whole. They are stored as one series of deltas.
    fields = {
        name: new for name, new in after.items() if name not in before or not state_deltas.same(before[name], new)
    }
    last = driver.ledger.shared.latest
    removed = sorted(before.keys() - after.keys())
    return {
        "changes": {"removed": removed},
        "fields": list(fields),
        "shared": state_deltas.between(last, last | fields),
    }
