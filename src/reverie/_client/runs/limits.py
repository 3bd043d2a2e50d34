"""When a run has gone on for too long. Limits are checked before each step that is really carried out."""

from reverie._client.runs.driver import Driver
from reverie._client.runs.replay import Claim


def enforce(driver: Driver, claim: Claim, objects: dict[str, str]) -> None:
    """Stop the run if this step would pass a limit. An ancestor's limit stops every run from here up to that one."""
    lineage = driver.lineage
    for depth, limited in reversed(list(enumerate(lineage))):
        if reason := _used_up(limited, claim):
            for below in lineage[:depth]:
                below.stop("stopped", f"the run {limited.id!r} was stopped: {reason}")
            limited.stop("stopped", reason)
            return
    if (most := driver.settings.max_repeats) and _is_repeating(driver, claim, objects, most):
        times = f"{most:,} times" if most > 1 else "once"
        repeat = f"the step {claim.name!r} ran {times} with these arguments and the same result"
        driver.stop("stopped", f"it is repeating itself: {repeat}")


def _used_up(driver: Driver, claim: Claim) -> str | None:
    settings, ledger = driver.settings, driver.ledger
    if settings.max_steps and not claim.earlier and ledger.steps + driver.below.steps >= settings.max_steps:
        return f"it reached its limit of {settings.max_steps:,} steps"
    if settings.max_cost is not None and (cost := ledger.cost + driver.below.cost) and cost >= settings.max_cost:
        return f"its cost of {cost:g} reached the limit of {settings.max_cost:g}"
    if settings.max_time and ledger.seconds_at(driver.renew().now) >= settings.max_time.total_seconds():
        return f"it reached its time limit of {settings.max_time.total_seconds():g} seconds"
    return None


def _is_repeating(driver: Driver, claim: Claim, objects: dict[str, str], most: int) -> bool:
    """Other steps may lie between the repeats, as they do when an agent goes round in a circle."""
    occurrence = int(claim.key.rpartition("-")[2])
    if occurrence <= most:
        return False
    calls = [driver.ledger.calls.get(f"{claim.identity}-{number}") for number in range(occurrence - most, occurrence)]
    steady = objects.keys() - driver.ledger.mutated.keys()
    given = [(call, call.first.body.get("objects", objects)) for call in calls if call]
    alike = [call for call, digests in given if all(digests.get(label) == objects[label] for label in steady)]
    outcomes = [(call.closed.body["value"], call.closed.body["reason"]) for call in alike if call.closed]
    return len(outcomes) == most and all(outcome == outcomes[0] for outcome in outcomes)
