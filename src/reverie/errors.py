"""Every error that Reverie raises, and its warning. Journals name errors by this module's path, so it cannot move."""

from typing import ClassVar


class ReverieError(Exception):
    """The base of all errors. Each has a stable `code`, and is `retryable` if the same call may succeed later."""

    code: ClassVar[str] = "error"
    retryable: ClassVar[bool] = False


class InvalidInput(ReverieError, ValueError):
    """An argument is missing, unknown, malformed or past a limit. Nothing was changed."""

    code = "invalid_input"


class Refused(InvalidInput):
    """The dataset's write policy does not admit the note. Nothing was changed."""

    code = "refused"


class TooLarge(InvalidInput):
    """The request is over the server's size limit. Nothing was changed."""

    code = "too_large"


class NotFound(ReverieError, LookupError):
    """The id, key or dataset does not exist, or is out of the handle's reach."""

    code = "not_found"


class PermissionDenied(ReverieError):
    """The handle is read-only, narrower than the call, or lacks a right."""

    code = "permission_denied"


class Unauthenticated(PermissionDenied):
    """The server's API key is missing, wrong or revoked."""

    code = "unauthenticated"


class Conflict(ReverieError):
    """The call no longer fits what is stored.

    The version to change was superseded, an approval's evidence changed, another process holds the run, or the name
    is taken.
    """

    code = "conflict"


class ReplayMismatch(Conflict):
    """A run was resumed by code that does not make the calls in its journal."""

    code = "replay_mismatch"


class StepUnknown(Conflict):
    """A run's step may have had its effect but has no result, so someone must settle it."""

    code = "step_unknown"


class StepFailed(ReverieError):
    """A run's step was settled as failed, or its own error cannot be raised again in a replay."""

    code = "step_failed"


class Rejected(ReverieError):
    """A person refused a run's `approval`. Unless the run's code catches this, the run ends as failed.

    Attributes:
        run, name, by, reason: The run's id, the approval's name, who refused, and why.
    """

    code = "rejected"
    run: str
    name: str
    by: str
    reason: str | None

    @classmethod
    def of(cls, run: str, name: str, by: str, reason: str | None) -> "Rejected":
        """Build the error, with its message and its attributes."""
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
    """The connection broke during a commit and stayed down. Check whether the change was made before repeating it."""

    code = "outcome_unknown"


class ModelError(ReverieError):
    """An embedder, a reranker or an LLM cannot be loaded, or gave an unusable answer."""

    code = "model_error"


class EmbedderMismatch(ModelError):
    """The store's vectors come from another embedder than the handle's."""

    code = "embedder_mismatch"


class MissingExtra(ReverieError, ImportError):
    """An optional part is not installed."""

    code = "missing_extra"

    @classmethod
    def of(cls, extra: str, purpose: str) -> "MissingExtra":
        """Build the error for a `purpose` that needs `extra`, with the command that installs it."""
        return cls(f"{purpose} needs the '{extra}' extra: in Reverie's checkout, run pip install '.[{extra}]'")


class ReverieWarning(UserWarning):
    """The call worked, but with less than was promised: no vectors yet, a failed LLM, or an unfinished erasure."""
