"""The limited `forget`, `resolve` and `reset` for agents and frameworks, which never erase a person's record."""

from collections.abc import Sequence

from reverie._protocol import agent as requests
from reverie._protocol.agent import Mark, Protect, Removal, belongs_to_person, refuse_protected
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, datasets, erase, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import CONSOLIDATED, Record
from reverie._write import derived, disputes, versions
from reverie._write.forget import erase_contributions
from reverie.errors import InvalidInput

_MAX_SOURCES_NAMED = 3


def forget(runtime: Runtime, caller: Caller, request: requests.AgentForget) -> Removal:
    """Erase a record if the calling agent wrote all its versions. Otherwise retire it, so that it can be restored."""
    visible = Selection.of(caller)
    with runtime.store.write() as tx:
        stored = access.lock_record(tx, caller, request.id, "delete")
        _require_unprotected(tx, caller, stored, request.protect)
        if stored.record.derived and (sources := _sources(tx, caller, stored)):
            named = ", ".join(source.id for source in sources[:_MAX_SOURCES_NAMED])
            kind = stored.record.kind
            raise InvalidInput(f"this {kind} goes only when what it was made from is forgotten, such as {named}")
        history = [stored, *versions.earlier_versions(tx, stored, Selection(visible.reader, "/", stated=True))]
        if all(one.record.author == caller.user and not belongs_to_person(one.record) for one in history):
            seqs = {one.seq for one in history}
            access.require_reach(tx, stored.dataset, visible, seqs)
            derived.erase(tx, stored.dataset, seqs)
            return Removal(len(seqs), retired=False)
        if stored.record.status not in ("superseded", "expired"):
            for one in [stored, *_agent_values_under_key(tx, stored)]:
                versions.end(tx, visible, one, max(tx.time, one.record.at))
        return Removal(0, retired=True)


def resolve(runtime: Runtime, caller: Caller, request: requests.AgentResolve) -> bool:
    """Settle a dispute between records for an agent. Return False, leaving it open, if that would overrule a person."""
    with runtime.store.write() as tx:
        kept, dropped = disputes.lock_sides(tx, caller, request.resolve)
        for old in dropped:
            _require_unprotected(tx, caller, old, request.protect)
        closed_disputes = _disputes_among(tx, caller, kept)
        for involved in closed_disputes:
            refuse_protected(involved, request.protect, "end a dispute with")
        if from_people := [old for old in dropped if any(map(belongs_to_person, _with_sources(tx, caller, old)))]:
            disputes.open_disputes(tx, kept[0], from_people)
            return False
        if any(record.key and belongs_to_person(record) for involved in closed_disputes for record in involved):
            return False  # A key has one value, so the two cannot both hold.
        disputes.settle(tx, caller, kept, dropped)
        return True


def _agent_values_under_key(tx: Transaction, stored: Stored) -> list[Stored]:
    """Return the values that agents wrote under a person's key, which would take over if `stored` were retired."""
    if not (stored.record.key and belongs_to_person(stored.record)):
        return []
    others = records.others_with_key(tx, stored.dataset, stored.record, stored.private_to)
    return [one for one in others if not belongs_to_person(one.record)]


def _sources(tx: Transaction, caller: Caller, stored: Stored) -> list[Record]:
    seqs = derived.source_seqs(tx, stored)
    return [source.record for source in records.with_seqs(tx, stored.dataset, Selection.of(caller), seqs)]


def _with_sources(tx: Transaction, caller: Caller, stored: Stored) -> list[Record]:
    """Return the record and, for a fact, the texts that it came from, which may be pinned or more trusted."""
    return [stored.record, *(_sources(tx, caller, stored) if stored.record.kind in CONSOLIDATED else ())]


def _require_unprotected(tx: Transaction, caller: Caller, stored: Stored, protect: Protect) -> None:
    """Raise if `protect` forbids an agent to change `stored`, any of its source texts or any of its past versions."""
    history = records.with_seqs(tx, stored.dataset, Selection.of(caller), links.whole_history(tx, stored))
    past = [one.record for one in history if one.record.status != "current"]
    refuse_protected([*_with_sources(tx, caller, stored), *past], protect)


def _disputes_among(tx: Transaction, caller: Caller, kept: Sequence[Stored]) -> list[list[Record]]:
    """Find the disputes between the records `kept`. For each, return both records and their source texts."""
    dataset = kept[0].dataset
    facts = [fact for own in derived.facts_by_text(tx, dataset, [one.seq for one in kept]).values() for fact in own]
    among = {one.seq: one for one in (*kept, *facts) if one.record.status == "current"}
    return [
        [*_with_sources(tx, caller, among[link.source]), *_with_sources(tx, caller, among[link.target])]
        for link in links.touching(tx, dataset, among)
        if link.relation == "disputes" and {link.source, link.target} <= among.keys()
    ]


def reset(runtime: Runtime, caller: Caller, request: requests.Reset) -> int:
    """Erase the records that a framework wrote for this caller, leave all others, and return how many were erased."""
    count = 0
    with runtime.store.write() as tx:
        owned = access.owned(tx, caller) if request.all_datasets or request.sessions else []
        places = [one for one in owned if (request.sessions if one.is_session else request.all_datasets)]
        if not request.all_datasets and (own := access.require_dataset(tx, caller, None, "delete")):
            places.append(own)
        for dataset in datasets.lock_each(tx, places):
            access.check_rights(tx, caller, dataset, "delete")
            count += _reset_in(tx, caller, dataset, request)
    return count


def _is_from_framework(record: Record, mark: Mark) -> bool:
    """Return whether the framework with the metadata key `mark` wrote `record`, and no person has since endorsed it.

    Neither framework pins or verifies a record, and CrewAI writes facts only with the origin "agent".
    """
    is_endorsed = mark == "crewai_written" and record.kind == "fact" and record.origin != "agent"
    return mark in record.metadata and not (record.derived or record.pinned or record.verified or is_endorsed)


def _reset_in(tx: Transaction, caller: Caller, dataset: DatasetRow, request: requests.Reset) -> int:
    """Erase a framework's records in `dataset` and return how many. Restore the facts that they had superseded."""
    selection = Selection.of(caller, request.scope, author=caller.user, stated=True)
    own = {one.seq for one in records.read_all(tx, dataset, selection) if _is_from_framework(one.record, request.mark)}
    if not own:
        return 0
    gone = own | derived.erased_with(tx, dataset, own)
    if dataset.is_session and gone.issuperset(Search(tx, dataset, UNRESTRICTED).all_seqs().tolist()):
        erase.drop_dataset(tx, dataset)
        return len(own)
    displaced = _superseded_only_by(tx, dataset, gone)
    erase_contributions(tx, dataset, own)
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, displaced):
        record = stored.record
        if not record.derived or any(text.record.status == "current" for text in derived.roots(tx, stored)):
            derived.revive(tx, stored, record.expires)
            derived.revive_with(tx, stored, record.expires)
    return len(own)


def _superseded_only_by(tx: Transaction, dataset: DatasetRow, gone: set[int]) -> list[int]:
    """Return the facts that were superseded automatically, and only by the records `gone`."""
    ended = {link.target for link in links.touching(tx, dataset, gone) if link.relation == "supersedes"} - gone
    return [seq for seq in ended if links.follow_versions(tx, dataset, [seq], "later", links.HISTORY) <= gone]
