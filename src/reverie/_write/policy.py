"""A dataset's write policy, which redacts, sets the expiry of, or refuses each note before it is indexed."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from reverie._protocol.base import Caller
from reverie._protocol.write import GetPolicy, Note, Policy, SetPolicy, WriteCheck
from reverie._runtime import Runtime
from reverie._store import access
from reverie._text.redaction.redact import credentials_in_label, redact, redact_json
from reverie.errors import PermissionDenied, Refused


class Retention(timedelta):
    """An expiry set by a policy. It counts from the write or, for a note dated in the future, from the note's date."""


def get_policy(runtime: Runtime, caller: Caller, request: GetPolicy) -> Policy:
    with runtime.store.read() as tx:
        return access.get_policy(tx, access.require_dataset(tx, caller, request.dataset, "read"))


def set_policy(runtime: Runtime, caller: Caller, request: SetPolicy) -> Policy:
    changes = {name: getattr(request, name) for name in request.model_fields_set - {"dataset", "check"}}
    with runtime.store.write() as tx:
        owner, name = access.write_target(tx, caller, request.dataset)
        if not access.controls(caller, owner) or caller.scope != "/":
            raise PermissionDenied("only a dataset's owner can set its policy, and not through a view of one scope")
        dataset = access.lock_for_writing(tx, caller, owner, name)
        policy = replace(access.get_policy(tx, dataset), **changes)
        access.put_policy(tx, dataset, policy)
    if request.check is False:
        runtime.checks.pop((owner, name), None)
    elif request.check is not None:
        runtime.checks[owner, name] = request.check
    return policy


def admit(note: Note, policy: Policy, check: WriteCheck | None) -> tuple[Note, list[str]]:
    """Apply `policy` and `check` to `note`. Return it with the kinds of credential redacted, or raise `Refused`."""
    changes: dict[str, Any] = {}
    redacted: list[str] = []
    if policy.redact:
        _refuse_credentials_in_address(note)
        for name in "text", "title", "source", "metadata", "speaker", "categories":
            clean, kinds = _redact_field(name, getattr(note, name))
            if kinds:
                changes[name] = clean
                redacted += kinds
    if note.expires is None and (retention := policy.retention.get(note.kind or "fact")):
        changes["expires"] = Retention(seconds=retention.total_seconds())
    if changes:
        note = note.model_copy(update=changes)
    if policy.require_verified and not note.verified:
        raise Refused("this dataset takes only verified notes; pass verified=True, or keep the note in a session")
    if check:
        _run_check(check, note)
    return note, list(dict.fromkeys(redacted))


def _redact_field(field: str, value: Any) -> tuple[Any, list[str]]:
    if not value:
        return value, []
    if field == "categories":
        found = [redact(label) if credentials_in_label(label) else (label, []) for label in value]
        return tuple(dict.fromkeys(label for label, _ in found)), [kind for _, kinds in found for kind in kinds]
    return redact(value) if isinstance(value, str) else redact_json(value)


def _refuse_credentials_in_address(note: Note) -> None:
    """Raise `Refused` if the key, scope or thread of `note` holds a credential.

    Redacting it could give two keys the same name, and so let one record replace or reveal another.
    """
    for field, label in ("key", note.key), ("scope", note.scope), ("thread", note.thread):
        if label and (kinds := credentials_in_label(label)):
            raise Refused(
                f"the {field} holds a credential ({', '.join(kinds)}), and cannot be redacted since records are found "
                f"by it; use another {field}, such as a hash of this one"
            )


def _run_check(check: WriteCheck, note: Note) -> None:
    try:
        verdict = check(note)
    except Exception as error:
        raise Refused(f"the dataset's check failed on this note: {type(error).__name__}: {error}") from error
    if verdict is not None and verdict is not True:
        raise Refused(f"the dataset's check refused this note{f': {verdict}' if verdict else ''}")
