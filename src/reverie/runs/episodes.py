"""The one episode that a run leaves in long-term memory."""

from collections.abc import Iterator
from typing import Any

from reverie.learning.episodes import episode_note
from reverie.moving.merging import stand_in
from reverie.records import Record
from reverie.requests import Caller, Note
from reverie.requests.runs import Append
from reverie.runs import reporting, stored
from reverie.runs.stored import StoredRun
from reverie.runtime import Runtime
from reverie.store import policies, rows, versions
from reverie.text.redacting import redact_json
from reverie.writing import derived

#: A shorter credential may be part of an ordinary word, so it is replaced only where it is a whole value.
_DISTINCTIVE = 8
#: A longer text is a document, and not itself a credential.
_LONGEST = 4_000


def note(runtime: Runtime, caller: Caller, request: Append) -> Note:
    """The episode of a run that this request ends."""
    with runtime.store.read() as tx:
        run = stored.find(tx, caller, request)
        steps, redacts = reporting.steps(run), policies.get(tx, run.dataset).redact
    ending = request.entries[-1].body
    # The write finds a credential by its shape or its name. The same value may be nameless in another step.
    named = [[step.args, {step.name: step.result}] for step in steps] if redacts else []
    markers = dict(sorted(_credentials(named, ""), key=lambda found: -len(found[0])))
    told = [
        {
            "tool": step.name,
            "args": _without(step.args, markers),
            "result": _without(step.error or step.result, markers),
            "ok": step.ok,
        }
        for step in steps
    ]
    return episode_note(
        _without(run.ledger.goal, markers),
        told,
        success=ending["status"] == "succeeded",
        outcome=_without(ending.get("outcome") or ending.get("reason"), markers),
        run=request.id,
        followed=reporting.followed(run.ledger, ending),
        scope=run.journal.scope,
        dataset=request.dataset,
    )


def _credentials(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """Each text that is a credential only because of its name, and its marker."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _credentials(member, key)
    elif isinstance(value, list):
        for member in value:
            yield from _credentials(member, name)
    elif isinstance(value, str) and len(value) <= _LONGEST:
        [marker] = redact_json({name: value})[0].values()
        if marker != redact_json(value)[0]:
            yield value, marker


def _without(value: Any, markers: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(member, markers) for key, member in value.items()}
    if isinstance(value, list):
        return [_without(member, markers) for member in value]
    if isinstance(value, str):
        for credential, marker in markers.items():
            if len(credential) >= _DISTINCTIVE or value == credential:
                value = value.replace(credential, marker)
    return value


def _is_of(run: StoredRun, record: Record) -> bool:
    is_named = record.metadata.get("run") == run.journal.name
    return record.kind == "episode" and (is_named or record.scope == run.journal.scope)


def erase(run: StoredRun) -> None:
    """A loaded run may name any record, and its own episode may have been given a new id."""
    id = run.episode
    for candidate in (id, stand_in(run.dataset, id)) if id else ():
        found = rows.with_id(run.tx, run.dataset, rows.UNRESTRICTED, candidate)
        if found and _is_of(run, found.record):
            derived.erase(run.tx, run.dataset, {found.seq, *versions.family(run.tx, found)})
