"""The end of a run's block: what becomes of the run, and of whatever was raised."""

from reverie._client.runs import failures
from reverie._client.runs.driver import Driver, Leave
from reverie._protocol.runs import Entry
from reverie._types.run_events import REQUESTS
from reverie.errors import Conflict, InvalidInput, Rejected, StepUnknown


def leave(driver: Driver, error: BaseException | None) -> bool:
    """End the visit, and say whether what left the block ends here."""
    signal = _signal(error) or (driver.halted if error is None else None)
    is_rejected = isinstance(signal, Rejected) and signal.run == driver.id
    driver.halted = Conflict(f"the block of the run {driver.id!r} has been left; enter it again to go on")
    try:
        if signal or error is None or isinstance(error, Exception):
            driver.wait_for_steps()
        with driver.lock:
            if driver.holds_lease:
                if is_rejected:
                    driver.stop("failed", str(signal))
                _write_leaving(driver, signal or error)
    finally:
        driver.release()
    if driver.parent and signal and _waits_for(driver, signal):
        driver.parent.halt(signal)
    if isinstance(signal, Leave):
        return signal.driver is driver or _waits_for(driver, signal)
    if error is None and isinstance(signal, Exception):
        raise signal
    return is_rejected


def _waits_for(driver: Driver, cause: BaseException | None) -> bool:
    """Whether this run, or one of its descendants, has stopped for a person."""
    paused = cause.driver if isinstance(cause, Leave) and cause.is_pause else None
    while paused and paused is not driver:
        paused = paused.parent
    return paused is driver or isinstance(cause, StepUnknown)


def _write_leaving(driver: Driver, cause: BaseException | None) -> None:
    if _waits_for(driver, cause):
        status, reason = "waiting", str(cause)
    elif cause:
        status, reason = "failed" if isinstance(cause, Exception) else "interrupted", failures.summary(cause)
    else:
        status, reason = "open", None
    try:
        is_whole = cause is None and driver.replay.caught_up and driver.status == "running"
        checkpoint = driver.checkpoint(None, driver.state.snapshot()) if is_whole else []
    except InvalidInput as error:
        _write_leaving(driver, error)
        raise
    # Nobody should be left to approve an action that the code no longer asks for.
    stale = [call for call in driver.replay.displaced() if call.kind in REQUESTS and call.closed is None]
    voids = [Entry(kind="void", key=call.opened.key, body={}) for call in stale]
    driver.write(*checkpoint, *voids, Entry(kind="left", body={"status": status, "reason": reason}))


def _signal(error: BaseException | None) -> BaseException | None:
    """What a run itself raised to leave its block, which a task group may have wrapped."""
    signals = (Leave, Rejected, StepUnknown)
    if isinstance(error, BaseExceptionGroup):
        ours, others = error.split(signals)
        return _signal(ours.exceptions[0]) if ours and not others else None
    return error if isinstance(error, signals) else None
