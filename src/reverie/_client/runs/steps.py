"""Executing a step: replay its journaled result, or check the run's limits, call it with retries and journal it."""

import copy
import functools
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from reverie._client.runs import serialise, step_errors
from reverie._client.runs.arguments import StepArguments
from reverie._client.runs.execution import BlockExit, Execution, RunningStep, current_step
from reverie._client.runs.replay import Invocation
from reverie._client.runs.sync_async import Actions, UserCall
from reverie._protocol.base import StrictModel
from reverie._protocol.runs import Amount, Entry
from reverie._text.redaction import redact
from reverie._types import validation as v
from reverie._types.run_events import Call
from reverie._types.state_deltas import Snapshot, diff, json_equal
from reverie.errors import InvalidInput, StepUnknown

_MAX_BACKOFF_SECONDS = 60.0


class _StepSettings(StrictModel):
    name: v.Name
    function: Callable[..., Any]
    idempotent: bool | None = None
    retries: Annotated[int, Field(ge=0, le=1_000)] = 2
    backoff: Amount = 0.5
    retry_on: step_errors.RetryOn | None = None
    cost: Amount | Callable[[Any], float] = 0.0


class Charge(StrictModel):
    cost: Amount


def step_actions(
    execution: Execution, name: str, function: object, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Actions:
    """Yield the blocking actions of one `run.step` call, and return the step's result. See `sync_async`."""
    options = {key: keywords.pop(key) for key in _StepSettings.model_fields.keys() - {"name", "function"} & {*keywords}}
    settings = _StepSettings.of(name=name, function=function, **options)
    call = functools.partial(settings.function, *args, **keywords)
    arguments = StepArguments(execution, call)
    execution.argument_secrets.update(redact.secrets_by_key(arguments.shown))
    with execution.call("step", settings.name, arguments.compared) as invocation:
        if arguments.wants_key:
            call = functools.partial(call, idempotency_key=invocation.key)
        step = _Step(execution, invocation, settings, arguments)
        value = yield from step.replay_or_run(UserCall(call))
    execution.result_secrets.update(redact.secrets_by_key({settings.name: value}))
    return copy.deepcopy(value)


@dataclass
class _Step:
    execution: Execution
    invocation: Invocation
    settings: _StepSettings
    arguments: StepArguments
    retries: int = 0

    @property
    def is_idempotent(self) -> bool:
        """Return the `idempotent` option if it was given, or else whether the function gets an idempotency key."""
        return self.arguments.has_key if self.settings.idempotent is None else self.settings.idempotent

    def replay_or_run(self, user_call: UserCall) -> Actions:
        """Return the step's journaled result or raise its journaled error, or else run the step."""
        execution, invocation = self.execution, self.invocation
        if earlier := invocation.earlier:
            if earlier.closed and earlier.outcome == "done":
                return earlier.closed.body["value"]
            yield from self._require_repeatable(earlier)
        yield from execution.wait_for_parallel_calls(invocation)
        with execution.running_step():
            try:
                yield self._begin
                if not earlier:
                    yield from self._require_not_in_doubt()
                return (yield from self._run(user_call))
            except BaseException as error:
                call = execution.history.calls.get(invocation.key)
                # Code that catches a cancellation, as `asyncio.wait_for` does, must not go on as if nothing was done.
                if not isinstance(error, Exception | BlockExit) and call and not (call.closed or call.repeatable):
                    unknown = self._unknown_error(f"was interrupted by {type(error).__name__}")
                    execution.halted = execution.halted or unknown
                raise

    def _require_repeatable(self, earlier: Call) -> Actions:
        """Raise unless `earlier`, a journaled step that has no result, may be run again."""
        execution, declared = self.execution, self.settings.idempotent
        should_rerun = (earlier.will_rerun or (earlier.needs_settling and declared)) and not execution.is_replay_only
        if earlier.closed and earlier.outcome == "failed" and not should_rerun:
            if earlier.needs_settling and "doubted" in earlier.closed.body and not execution.is_replay_only:
                yield from self._halt_as_unknown(earlier.error, "raised")
            error = step_errors.decode(earlier.name, earlier.closed.body)
            if earlier.needs_settling:
                error.add_note(
                    f"Replayed: the step {earlier.name!r} may have had its effect, so it was not run again. "
                    f"To run it, call memory.runs.settle({execution.id!r}, {earlier.name!r}, rerun=True), "
                    "or declare it idempotent=True"
                )
            raise error
        execution.require_running()
        # An idempotency key protects a second attempt only if the first had it too.
        if earlier.closed is None and not (declared or (earlier.repeatable and self.is_idempotent)):
            if earlier.repeatable:  # The journal must say so too, or the step would not be listed as waiting.
                yield lambda: execution.write(self._ended_entry("unknown", repeatable=False, checkpointed=False))
            what = f"raised {earlier.error}" if earlier.error else "began, and has no result"
            execution.halt(self._unknown_error(what))

    def _require_not_in_doubt(self) -> Actions:
        """Raise `StepUnknown` if this step is not idempotent and an identical failed call may have had its effect."""
        previous = self.execution.history.in_doubt.get(self.invocation.identity)
        if previous and previous.closed and "doubted" in previous.closed.body and not self.is_idempotent:
            yield from self._halt_as_unknown(previous.error, "was called again after it raised")

    def _halt_as_unknown(self, error: str | None, what: str) -> Actions:
        """Journal the step's outcome as unknown, and raise `StepUnknown`."""
        yield lambda: self.execution.write(self._ended_entry("unknown", reason=error, checkpointed=False))
        self.execution.halt(self._unknown_error(f"{what} {error}"))

    def _unknown_error(self, what: str) -> StepUnknown:
        return StepUnknown(
            f"outcome unknown: the step {self.invocation.name!r} of the run {self.execution.id!r} {what}. "
            f"Find out what happened (its idempotency key is {self.invocation.key}) and tell memory.runs.settle, "
            "or declare it idempotent=True"
        )

    def _begin(self) -> None:
        """Journal the start of the step, unless it would exceed one of the run's limits."""
        objects = self.arguments.objects.digests()
        details = {"args": self.arguments.shown, "objects": objects, "idempotent": self.is_idempotent}
        with self.execution.lock:
            _enforce_limits(self.execution, self.invocation, objects)
            self.execution.journal(self.invocation, **details)

    def _run(self, user_call: UserCall) -> Actions:
        """Call the step's function, with retries, and journal its outcome."""
        execution, settings = self.execution, self.settings
        running = RunningStep(execution, self.invocation.key, current_step.get(), self.arguments.includes_state)
        handled = sys.exception()
        end = functools.partial(self._end, running, execution.state.snapshot())
        while True:
            token = current_step.set(running)
            try:
                try:
                    result = yield user_call
                    break
                finally:
                    current_step.reset(token)
            except (BlockExit, StepUnknown):
                yield from end("paused")
                raise
            except Exception as error:
                failure = step_errors.classify(error, handled)
                may_retry = self._may_retry(error, failure)
                if may_retry and self.retries < settings.retries and (yield from self._back_off()):
                    continue
                running.cost += 0 if callable(settings.cost) else settings.cost
                reason, repeatable = step_errors.summary(error), may_retry or self.is_idempotent
                doubt = {"doubted": self.invocation.identity} if failure.in_doubt and not repeatable else {}
                if doubt and not failure.answered:
                    yield from end("unknown", reason=reason)
                    unknown = self._unknown_error(f"raised {reason}")
                    unknown.__cause__ = error
                    execution.halt(unknown)
                encoded = step_errors.encode(error)
                yield from end("failed", reason=reason, repeatable=repeatable, error=encoded, **doubt)
                if may_retry:
                    execution.require_running()
                raise
            except GeneratorExit:
                raise
            except BaseException:  # The outcome is unknown, as after a kill, but mutated arguments must be journaled.
                if execution.holds_lease and self.arguments.objects.mutated():
                    yield from end("unknown")
                raise
        try:
            value = serialise.to_json(result, f"the result of the step {settings.name!r}")
        except InvalidInput as error:
            yield from end("unknown", reason=step_errors.summary(error))
            execution.halt(InvalidInput(f"{error}. The step has run, so settle it with memory.runs.settle"))
        try:
            running.cost += Charge.of(cost=settings.cost(result) if callable(settings.cost) else settings.cost).cost
        finally:
            yield from end("done", value=value)
        return value

    def _may_retry(self, error: Exception, failure: step_errors.Failure) -> bool:
        """Return whether to retry `error`: by `retry_on` if given, or else if it is temporary and retries are on."""
        settings = self.settings
        if not settings.retries:
            return False
        if retry_on := settings.retry_on:
            return isinstance(error, retry_on) if isinstance(retry_on, type | tuple) else retry_on(error)
        return failure.temporary and (self.is_idempotent or "retries" in settings.model_fields_set)

    def _back_off(self) -> Actions:
        """Wait before a retry, and return whether the run is still running."""
        # The jitter keeps runs that failed together from trying again together.
        yield min(self.settings.backoff * 2.0**self.retries, _MAX_BACKOFF_SECONDS) * random.uniform(1, 1.25)
        if (yield self.execution.renew).status != "running":
            return False
        self.execution.replay.restart(self.invocation.key)
        self.retries += 1
        return True

    def _ended_entry(self, outcome: str, **details: Any) -> Entry:
        body = {"outcome": outcome, "value": None, "reason": None, "retries": self.retries, "cost": 0, **details}
        return Entry(kind="ended", key=self.invocation.key, body=body)

    def _end(self, running: RunningStep, before: Snapshot, outcome: str, **details: Any) -> Actions:
        """Journal the step's outcome and state changes. The outcome is stored even if the state cannot be."""
        execution, invocation = self.execution, self.invocation

        def write(after: Snapshot | None) -> None:
            with execution.lock:
                # Other threads or tasks may have changed the state meanwhile, and will do so again in a replay.
                is_own = running.used_state or not invocation.parallel
                changes = _state_changes(execution, invocation, before, after) if after is not None and is_own else {}
                checkpoint = [] if after is None else execution.checkpoint(invocation.name, after)
                fields = {"cost": running.cost, "checkpointed": after is not None, **changes, **details}
                execution.write(*checkpoint, self._ended_entry(outcome, **fields))

        after = None
        try:
            if mutated := self.arguments.objects.mutated():
                details["mutated"] = mutated
            after = execution.state.snapshot() if outcome in ("done", "failed") else None
        finally:
            yield lambda: write(after)


def _state_changes(execution: Execution, invocation: Invocation, before: Snapshot, after: Snapshot) -> dict[str, Any]:
    """Return the journal fields that record how a step changed the state, so that replay needs no checkpoint."""
    if not invocation.parallel:
        return {"changes": diff(before, after)}
    # Parallel steps replay in any order, so each sets its fields whole. They are stored as one series of deltas.
    fields = {name: new for name, new in after.items() if name not in before or not json_equal(before[name], new)}
    last = execution.history.shared.latest
    removed = sorted(before.keys() - after.keys())
    return {"changes": {"removed": removed}, "fields": list(fields), "shared": diff(last, last | fields)}


def _enforce_limits(execution: Execution, invocation: Invocation, objects: dict[str, str]) -> None:
    """Stop the run if this step would exceed a limit. If an ancestor run set the limit, stop every run up to it."""
    lineage = execution.lineage
    for depth, limited in reversed(list(enumerate(lineage))):
        if reason := _reached_limit(limited, invocation):
            for descendant in lineage[:depth]:
                descendant.stop("stopped", f"the run {limited.id!r} was stopped: {reason}")
            limited.stop("stopped", reason)
            return
    if (limit := execution.settings.max_repeats) and _is_repeating(execution, invocation, objects, limit):
        times = f"{limit:,} times" if limit > 1 else "once"
        repeat = f"the step {invocation.name!r} ran {times} with these arguments and the same result"
        execution.stop("stopped", f"it is repeating itself: {repeat}")


def _reached_limit(execution: Execution, invocation: Invocation) -> str | None:
    """Return a message if the run has reached its limit of steps, cost or time, or else None."""
    settings, history = execution.settings, execution.history
    if settings.max_steps and not invocation.earlier and history.steps + execution.steps_below >= settings.max_steps:
        return f"it reached its limit of {settings.max_steps:,} steps"
    if settings.max_cost is not None and (cost := history.cost + execution.cost_below) and cost >= settings.max_cost:
        return f"its cost of {cost:g} reached the limit of {settings.max_cost:g}"
    if settings.max_time and history.seconds_at(execution.renew().now) >= settings.max_time.total_seconds():
        return f"it reached its time limit of {settings.max_time.total_seconds():g} seconds"
    return None


def _is_repeating(execution: Execution, invocation: Invocation, objects: dict[str, str], limit: int) -> bool:
    """Return whether the last `limit` calls with these arguments had the same outcome, consecutive or not."""
    occurrence = int(invocation.key.rpartition("-")[2])
    if occurrence <= limit:
        return False
    history = execution.history
    calls = [history.calls.get(f"{invocation.identity}-{number}") for number in range(occurrence - limit, occurrence)]
    unmutated = objects.keys() - history.mutated.keys()
    given = [(call, call.first.body.get("objects", objects)) for call in calls if call]
    alike = [call for call, digests in given if all(digests.get(label) == objects[label] for label in unmutated)]
    outcomes = [(call.closed.body["value"], call.closed.body["reason"]) for call in alike if call.closed]
    return len(outcomes) == limit and all(outcome == outcomes[0] for outcome in outcomes)
