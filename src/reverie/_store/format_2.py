"""The migration from format 1 to format 2. Once released it never changes, so it must not import `schema`."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, SmallInteger, Text, false, text

if TYPE_CHECKING:
    from alembic.operations import Operations

_PAGE = 2_000
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade(operations: "Operations") -> None:
    """Migrate a store within the caller's transaction."""
    _count_private_records(operations)
    _confine_derived_records(operations)
    _add_details_to_slots(operations)
    _schedule_future_versions(operations)
    _add_copies(operations)
    _give_sessions_lifetimes(operations)
    _track_removals(operations)
    _track_files(operations)
    _end_summaries_of_traces(operations)
    _add_repeat_days(operations)
    _index_quotations(operations)
    _clear_request_digests(operations)
    operations.add_column("records", Column("by_source", _TEXT))
    _mark_facts_unjudged(operations)
    _add_claims(operations)


def _count_private_records(operations: "Operations") -> None:
    for name in ("private_records", "private_length"):
        operations.add_column("datasets", Column(name, BigInteger, nullable=False, server_default="0"))
    operations.execute(
        "CREATE INDEX records_private ON records (dataset_id, private_to, length, seq) WHERE private_to IS NOT NULL"
    )
    private = "FROM records WHERE dataset_id = datasets.id AND private_to IS NOT NULL"
    operations.execute(
        f"UPDATE datasets SET private_records = (SELECT count(*) {private}), "
        f"private_length = (SELECT coalesce(sum(length), 0) {private})"
    )


def _confine_derived_records(operations: "Operations") -> None:
    """Make each summary or relation readable only from the widest scope that its sources were written to.

    Format 1 used the sources' narrower, inferred scope, so a caller limited to that scope could read it.
    """
    widest = (
        "SELECT min(source.given_scope) FROM links JOIN records source "
        "ON source.dataset_id = links.dataset_id AND source.seq = links.target "
        "WHERE links.dataset_id = records.dataset_id AND links.source = records.seq AND relation = 'derives' "
        "AND length(source.given_scope) < length(records.scope) "
        "AND (records.kind = 'summary' OR records.scope = source.scope)"
    )
    operations.execute(
        f"UPDATE records SET given_scope = ({widest}) WHERE given_scope IS NULL "
        f"AND (kind = 'summary' OR key_id IS NOT NULL) AND ({widest}) IS NOT NULL"
    )


def _add_details_to_slots(operations: "Operations") -> None:
    """Extend each fact's deduplication hash (`slot`) to cover its author, metadata and other details."""
    columns = "slot, author, speaker, kind, thread, title, categories, metadata"
    change = text("UPDATE records SET slot = :slot WHERE dataset_id = :dataset AND seq = :seq")
    for facts in _pages(operations, columns, "slot IS NOT NULL AND key_id IS NULL"):
        changes = []
        for dataset, seq, slot, *names, categories, metadata in facts:
            details = json.dumps([*names, sorted(json.loads(categories)), json.loads(metadata), []], sort_keys=True)
            digest = hashlib.blake2b(details.encode(), digest_size=8).digest()
            changes.append({"dataset": dataset, "seq": seq, "slot": slot + digest})
        operations.get_bind().execute(change, changes)
    operations.execute(
        "CREATE INDEX records_beside_key ON records (dataset_id, key_id, slot, superseded) "
        "WHERE key_id IS NOT NULL AND slot IS NULL AND NOT superseded"
    )


def _schedule_future_versions(operations: "Operations") -> None:
    """Mark as scheduled each future-dated version whose predecessor was still current when it was written."""
    operations.add_column("records", Column("scheduled", Boolean))
    operations.execute(
        """
        WITH RECURSIVE earlier (dataset_id, ahead, written, seq) AS (
            SELECT dataset_id, seq, recorded_at, seq FROM records WHERE at > recorded_at AND NOT superseded
            UNION
            SELECT dataset_id, ahead, written, target FROM earlier JOIN links USING (dataset_id)
            WHERE source = seq AND relation IN ('replaces', 'supersedes')
        )
        UPDATE records SET scheduled = TRUE WHERE (dataset_id, seq) IN (
            SELECT dataset_id, ahead FROM earlier JOIN records old USING (dataset_id, seq)
            WHERE old.at <= old.recorded_at AND old.until > written
        )
        """
    )


def _add_copies(operations: "Operations") -> None:
    key = _key("dataset_id"), _key("journal"), _key("record", _TEXT)
    operations.create_table("copies", *key, sqlite_with_rowid=False)
    operations.create_index("copies_by_record", "copies", ["record"])


def _give_sessions_lifetimes(operations: "Operations") -> None:
    """Infer each session's idle timeout from its deadline. Conversations on format 1's default stop expiring."""
    operations.add_column("datasets", Column("idle", BigInteger))
    operations.add_column("datasets", Column("idle_is_own", Boolean, nullable=False, server_default=false()))
    # A pinned note or a message record makes a session a conversation, which has a journal.
    operations.execute(
        "INSERT INTO journals (dataset_id, journal, kind, name, author, scope, status, created_at, updated_at) "
        "SELECT id, 1, 'conversation', 'messages', owner, '/', '', created_at, created_at FROM datasets "
        "WHERE is_session AND NOT EXISTS (SELECT 1 FROM journals WHERE dataset_id = datasets.id) "
        "AND EXISTS (SELECT 1 FROM records WHERE dataset_id = datasets.id AND (pinned OR kind = 'message'))"
    )
    now, week, slack = operations.get_context().opts["now"], 7 * 86_400_000_000, 60_000_000
    written = "(SELECT coalesce(max(recorded_at), datasets.created_at) FROM records WHERE dataset_id = datasets.id)"
    has_history = "EXISTS (SELECT 1 FROM journals WHERE dataset_id = datasets.id)"
    live = f"is_session AND idle_until > {now}"
    operations.execute(
        f"UPDATE datasets SET idle = idle_until - {written}, idle_is_own = {has_history} WHERE {live} "
        f"AND (idle_until - {written} BETWEEN 0 AND {week - slack} OR idle_until > {now + week + slack})"
    )
    operations.execute(f"UPDATE datasets SET idle_until = NULL WHERE {live} AND idle IS NULL AND {has_history}")


def _track_removals(operations: "Operations") -> None:
    operations.add_column("promotions", Column("copy", BigInteger))
    operations.create_table("removals", _key("mark"), Column("reset", Boolean, nullable=False), sqlite_with_rowid=False)


def _track_files(operations: "Operations") -> None:
    for name, kind in (("edition", BigInteger()), ("fingerprint", BigInteger()), ("disk", _TEXT), ("place", _TEXT)):
        operations.add_column("records", Column(name, kind))
    operations.execute(
        "CREATE INDEX records_by_fingerprint ON records (dataset_id, fingerprint, private_to) "
        "WHERE fingerprint IS NOT NULL AND private_to IS NOT NULL"
    )


def _end_summaries_of_traces(operations: "Operations") -> None:
    """Supersede the summaries that quote traces, since they show one customer's text to another."""
    operations.execute(
        "UPDATE records SET superseded = TRUE, until = at WHERE derived AND kind = 'summary' AND EXISTS ("
        "SELECT 1 FROM links JOIN records source ON source.dataset_id = links.dataset_id AND source.seq = links.target "
        "WHERE links.dataset_id = records.dataset_id AND links.source = records.seq AND source.kind = 'trace')"
    )


def _add_repeat_days(operations: "Operations") -> None:
    key = _key("dataset_id"), _key("seq"), _key("day")
    operations.create_table("repeat_days", *key, Column("at", BigInteger, nullable=False), sqlite_with_rowid=False)


def _index_quotations(operations: "Operations") -> None:
    """Index each trace by the records that its call was given, so that erasing such a record erases the trace."""
    key = _key("dataset_id"), _key("seq"), _key("record", _TEXT)
    quotations = operations.create_table("quotations", *key, sqlite_with_rowid=False)
    operations.create_index("quotations_by_record", "quotations", ["record"])
    for traces in _pages(operations, "id, metadata", "kind = 'trace'"):
        rows = []
        for dataset, seq, own, metadata in traces:
            about = json.loads(metadata)
            if "function" in about and isinstance(used := about.get("used"), list):
                ids = {id for id in used if isinstance(id, str) and len(id) == len(own)}
                rows += [{"dataset_id": dataset, "seq": seq, "record": id} for id in ids]
        operations.bulk_insert(quotations, rows)


def _clear_request_digests(operations: "Operations") -> None:
    """Clear the request hashes stored with idempotency keys, so that a retry is recognised by its key alone.

    Format 1 hashed a request's Python module, and format 2 hashes its route. The request is not stored to hash again.
    """
    operations.get_bind().execute(text("UPDATE attempts SET digest = :empty"), {"empty": b""})


def _mark_facts_unjudged(operations: "Operations") -> None:
    """Leave the current facts for `improve` to judge, as it does facts that were loaded from a file."""
    operations.add_column("records", Column("judge_due", SmallInteger))
    operations.execute(
        "UPDATE records SET judge_due = 0 WHERE kind IN ('fact', 'decision', 'lesson') AND key_id IS NULL "
        "AND NOT superseded"
    )
    operations.execute(
        "CREATE INDEX records_unjudged ON records (dataset_id, seq, judge_due) WHERE judge_due IS NOT NULL"
    )


def _add_claims(operations: "Operations") -> None:
    """Add the table of claims, and leave every message and fact to be read. Reading skips those that can hold none."""
    operations.add_column("records", Column("read_by", SmallInteger))
    operations.add_column("records", Column("claim_edits", _TEXT))
    operations.execute("UPDATE records SET read_by = 0 WHERE kind IN ('message', 'fact') AND NOT derived")
    required = "stop", "person", "topic", "at", "pinned", "is_correction"
    kinds: dict[str, Any] = {"stop": Integer, "person": BigInteger, "topic": _TEXT, "at": BigInteger}
    kinds |= {"until": BigInteger, "pinned": Boolean, "is_correction": Boolean, "subject_start": Integer}
    kinds |= {"subject_stop": Integer, "relation": _TEXT, "next_seq": BigInteger, "next_start": Integer}
    columns = (Column(name, kind, nullable=name not in required) for name, kind in kinds.items())
    key = _key("dataset_id"), _key("seq"), _key("start", Integer)
    operations.create_table("claims", *key, *columns, Column("point", LargeBinary))
    for index in (
        "records_unread ON records (dataset_id, seq, read_by) WHERE read_by = 0",
        "records_of_people ON records (dataset_id, author, seq, read_by) WHERE read_by IS NOT NULL",
        "claims_by_topic ON claims (dataset_id, person, topic, until, at, seq)",
        "claims_by_next ON claims (dataset_id, next_seq, next_start, seq) WHERE next_seq IS NOT NULL",
        "claims_pinned ON claims (dataset_id, person, pinned) WHERE pinned",
        "claims_unlinked ON claims (dataset_id, seq, point) WHERE point IS NULL",
    ):
        operations.execute(f"CREATE INDEX {index}")


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _pages(operations: "Operations", columns: str, where: str) -> Iterator[Sequence[Any]]:
    """Yield the records that match `where` in pages. Each row has `dataset_id`, `seq` and then `columns`."""
    page = text(
        f"SELECT dataset_id, seq, {columns} FROM records JOIN contents USING (dataset_id, seq) "
        f"WHERE (dataset_id, seq) > (:dataset, :seq) AND {where} ORDER BY dataset_id, seq LIMIT {_PAGE}"
    )
    after = {"dataset": 0, "seq": 0}
    while rows := operations.get_bind().execute(page, after).all():
        yield rows
        after = {"dataset": rows[-1].dataset_id, "seq": rows[-1].seq}
