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


class NotFound(ReverieError, LookupError):
    """The record or dataset does not exist, or the caller may not know of it."""

    code = "not_found"


class PermissionDenied(ReverieError):
    """The handle is read-only, narrower than the call, or lacks a right."""

    code = "permission_denied"


class Conflict(ReverieError):
    """The call no longer fits what is stored, such as an update to a version that was since replaced."""

    code = "conflict"


class StoreError(ReverieError):
    """The store cannot be opened, read or written."""

    code = "store_error"


class StoreUnavailable(StoreError):
    """The store is busy or out of reach. Nothing was changed, so the call can be repeated."""

    code = "store_unavailable"
    retryable = True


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
