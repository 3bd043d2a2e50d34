"""When a run has gone on for too long. Limits are checked before each step that is really carried out."""

from reverie.running.driver import Driver
from reverie.running.replay import Claim


def exceeded(driver: Driver, claim: Claim) -> str | None:
    """The reason not to take this step, if there is one."""
    settings, ledger = driver.settings, driver.ledger
    if settings.max_steps and not claim.earlier and len(ledger.of_kind("step")) >= settings.max_steps:
        return f"it reached its limit of {settings.max_steps:,} steps"
    if settings.max_cost is not None and ledger.cost and ledger.cost >= settings.max_cost:
        return f"its cost of {ledger.cost:g} reached the limit of {settings.max_cost:g}"
    if settings.max_time and ledger.seconds_at(driver.renew().now) >= settings.max_time.total_seconds():
        return f"it reached its time limit of {settings.max_time.total_seconds():g} seconds"
    if settings.max_repeats and _is_repeating(driver, claim, settings.max_repeats):
        times = f"{settings.max_repeats:,} times" if settings.max_repeats > 1 else "once"
        return f"it is repeating itself: the step {claim.name!r} ran {times} with these arguments and the same result"
    return None


def _is_repeating(driver: Driver, claim: Claim, most: int) -> bool:
    """Other steps may lie between the repeats, as they do when an agent goes round in a circle."""
    occurrence = int(claim.key.rpartition("-")[2])
    if occurrence <= most:
        return False
    calls = [driver.ledger.calls.get(f"{claim.identity}-{number}") for number in range(occurrence - most, occurrence)]
    outcomes = [(call.closed.body["value"], call.closed.body["reason"]) for call in calls if call and call.closed]
    return len(outcomes) == most and all(outcome == outcomes[0] for outcome in outcomes)
