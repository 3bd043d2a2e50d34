"""A step: replayed from the journal, or carried out and written there."""

import copy
import functools
import inspect
import random
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from reverie import deltas
from reverie import values as v
from reverie.deltas import Snapshot
from reverie.errors import InvalidInput, StepUnknown
from reverie.requests import Checked
from reverie.requests.runs import Amount, Entry
from reverie.running import failures, limits, storable
from reverie.running.driver import Driver, Leave, Working, working
from reverie.running.plans import Plan, Work
from reverie.running.replay import Claim

_LONGEST_BACKOFF = 60.0
_KEY_PARAMETER = "idempotency_key"


class StepSettings(Checked):
    name: v.Name
    function: Callable[..., Any]
    idempotent: bool = False
    retries: Annotated[int, Field(ge=0, le=1_000)] = 2
    backoff: Amount = 0.5
    retry_on: failures.RetryOn | None = None
    cost: Amount | Callable[[Any], float] = 0.0


class Charge(Checked):
    cost: Amount


def plan(driver: Driver, name: str, function: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> Plan:
    options = {key: keywords.pop(key) for key in StepSettings.model_fields.keys() - {"name", "function"} & {*keywords}}
    step = StepSettings.of(name=name, function=function, **options)
    call = functools.partial(step.function, *args, **keywords)
    shown = _shown(driver, call)
    with driver.call("step", step.name, shown) as claim:
        if earlier := claim.earlier:
            driver.recover(earlier)
            if earlier.closed and earlier.outcome == "done":
                return copy.deepcopy(earlier.closed.body["value"])
            if earlier.closed and earlier.outcome == "failed" and (driver.is_history or not earlier.fatal):
                raise failures.revived(step.name, earlier.closed.body)
            driver.require_running()
            if earlier.closed is None and not step.idempotent:
                driver.halt(_unknown(driver, claim))
        parameters = _parameters(call.func)
        if _KEY_PARAMETER in list(parameters)[len(call.args) :] and _KEY_PARAMETER not in call.keywords:
            call = functools.partial(call, idempotency_key=claim.key)
        with driver.under_way():
            yield lambda: _begin(driver, claim, step, _by_name(parameters, *shown))
            return (yield from _carry_out(driver, claim, step, Work(call)))


def _shown(driver: Driver, call: functools.partial[Any]) -> Any:
    def steady(value: object) -> object:
        """What the state holds when a parallel step begins is a matter of timing, so it cannot identify that step."""
        return "<state>" if value is driver.state.value and driver.is_parallel else value

    keywords = {name: steady(value) for name, value in call.keywords.items()}
    return storable.described([list(map(steady, call.args)), keywords], "arguments")


def _unknown(driver: Driver, claim: Claim) -> StepUnknown:
    return StepUnknown(
        f"outcome unknown: the step {claim.name!r} of the run {driver.id!r} began and its result was never stored. "
        f"Find out what happened (its idempotency key is {claim.key}) and tell memory.runs.settle, "
        "or declare it idempotent=True"
    )


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return {}


def _by_name(parameters: dict[str, inspect.Parameter], args: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    names = [name for name, one in parameters.items() if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return {names[at] if at < len(names) else f"arg{at + 1}": value for at, value in enumerate(args)} | keywords


def _begin(driver: Driver, claim: Claim, step: StepSettings, args: dict[str, Any]) -> None:
    with driver.lock:
        limits.enforce(driver, claim)
        driver.journal(claim, args=args, idempotent=step.idempotent)


def _carry_out(driver: Driver, claim: Claim, step: StepSettings, work: Work) -> Plan:
    """Any other `BaseException`, such as a cancellation, leaves the outcome unknown, as a kill would."""
    before, own = driver.state.snapshot(), Working(driver, claim.key, working.get())
    for retries in range(step.retries + 1):
        end = functools.partial(_end, driver, claim, own, before, retries)
        token = working.set(own)
        try:
            try:
                result = yield work
            finally:
                working.reset(token)
        except (Leave, StepUnknown):
            yield from end("paused")
            raise
        except Exception as error:
            if retries == step.retries or not failures.is_temporary(error, step.retry_on):
                own.cost += 0 if callable(step.cost) else step.cost
                yield from end("failed", reason=failures.summary(error), error=failures.recorded(error))
                raise
            # The jitter keeps runs that failed together from trying again together.
            yield min(step.backoff * 2.0**retries, _LONGEST_BACKOFF) * random.uniform(1, 1.25)
            if (yield driver.renew).status != "running":
                yield from end("failed", reason=failures.summary(error), error=failures.recorded(error))
                driver.require_running()
            driver.replay.restart(claim.key)
        else:
            break
    try:
        value = storable.converted(result, f"the result of the step {step.name!r}")
    except InvalidInput as error:
        driver.halt(InvalidInput(f"{error}. The step has run, so settle it with memory.runs.settle"))
    try:
        own.cost += Charge.of(cost=step.cost(result) if callable(step.cost) else step.cost).cost
    finally:
        yield from end("done", value=value)
    return copy.deepcopy(value)


def _end(
    driver: Driver, claim: Claim, own: Working, before: Snapshot, retries: int, outcome: str, **details: Any
) -> Plan:
    """Store the outcome, even if the state cannot be stored with it."""
    body = {"outcome": outcome, "value": None, "reason": None, "retries": retries, "cost": own.cost, **details}

    def write(after: Snapshot | None) -> None:
        with driver.lock:
            # What changed during a parallel step may be the work of other strands, which will do it again themselves.
            is_own = own.reached_state or not claim.parallel
            changes = _changes(driver, claim, before, after) if after is not None and is_own else {}
            entry = Entry(kind="ended", key=claim.key, body=body | changes | {"checkpointed": after is not None})
            driver.write(*(() if after is None else driver.checkpoint(claim.name, after)), entry)

    after = None
    try:
        after = None if outcome == "paused" else driver.state.snapshot()
    finally:
        yield lambda: write(after)


def _changes(driver: Driver, claim: Claim, before: Snapshot, after: Snapshot) -> dict[str, Any]:
    """Return what a replay needs to repeat a step's changes to the state, even if the checkpoints are pruned."""
    if not claim.parallel:
        return {"changes": deltas.between(before, after)}
    # Parallel steps replay in any order, so each sets its fields whole. They are stored as one series of deltas.
    fields = {name: new for name, new in after.items() if name not in before or not deltas.same(before[name], new)}
    last = driver.ledger.shared.latest
    removed = sorted(before.keys() - after.keys())
    return {"changes": {"removed": removed}, "fields": list(fields), "shared": deltas.between(last, last | fields)}
