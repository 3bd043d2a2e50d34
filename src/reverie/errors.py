"""Every failure that Reverie reports, under one root."""

from typing import ClassVar


class ReverieError(Exception):
    """The root of all errors. `code` is stable; `retryable` says whether the same call may work later."""

    code: ClassVar[str] = "error"
    retryable: ClassVar[bool] = False


class InvalidInput(ReverieError, ValueError):
    """An argument is missing, unknown, malformed or past a limit. Nothing was changed."""

    code = "invalid_input"


class Refused(InvalidInput):
    """A dataset's write policy does not take the note. Nothing was changed."""

    code = "refused"


class TooLarge(InvalidInput):
    """A request is larger than the server takes. Nothing was changed."""

    code = "too_large"


class NotFound(ReverieError, LookupError):
    """The record or dataset does not exist, or the caller may not know of it."""

    code = "not_found"


class PermissionDenied(ReverieError):
    """The handle is read-only, narrower than the call, or lacks a right."""

    code = "permission_denied"


class Unauthenticated(PermissionDenied):
    """The server was given no API key, or one that it does not know or that was revoked."""

    code = "unauthenticated"


class Conflict(ReverieError):
    """The call no longer fits what is stored, such as an update to a version that was since replaced."""

    code = "conflict"


class ReplayMismatch(Conflict):
    """A run was resumed by code that does not make the calls in its journal."""

    code = "replay_mismatch"


class StepUnknown(Conflict):
    """A run's step began and its result was never stored, so someone must say what became of it."""

    code = "step_unknown"


class StepFailed(ReverieError):
    """A run's step was settled as failed, or failed with an error that a replay cannot raise again as it was."""

    code = "step_failed"


class Rejected(ReverieError):
    """A person refused what a run asked to do. Unless the run's code catches this, the run ends as failed."""

    code = "rejected"
    run: str
    name: str
    by: str
    reason: str | None

    @classmethod
    def of(cls, run: str, name: str, by: str, reason: str | None) -> "Rejected":
        error = cls(f"{name!r} was rejected by {by!r}" + (f": {reason}" if reason else ""))
        error.run, error.name, error.by, error.reason = run, name, by, reason
        return error


class StoreError(ReverieError):
    """The store cannot be opened, read or written."""

    code = "store_error"


class StoreUnavailable(StoreError):
    """The store is busy or out of reach. Nothing was changed, so the call can be repeated."""

    code = "store_unavailable"
    retryable = True


class RateLimited(StoreUnavailable):
    """The server takes no more requests with this key for the moment."""

    code = "rate_limited"


class OutcomeUnknown(StoreError):
    """The connection broke during a commit and stayed down, so the change may or may not have been made."""

    code = "outcome_unknown"


class ModelError(ReverieError):
    """A model cannot be loaded or gave an unusable answer."""

    code = "model_error"


class EmbedderMismatch(ModelError):
    """The store's vectors come from another embedder than the handle's."""

    code = "embedder_mismatch"


class MissingExtra(ReverieError, ImportError):
    """An optional part is not installed."""

    code = "missing_extra"

    @classmethod
    def of(cls, extra: str, purpose: str) -> "MissingExtra":
        return cls(f"{purpose} needs the '{extra}' extra: in Reverie's checkout, run pip install '.[{extra}]'")


class ReverieWarning(UserWarning):
    """The call worked, but with less than was promised: no vectors yet, or an erasure still to be finished."""
