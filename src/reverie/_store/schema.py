"""The tables. Times are microseconds since 1970 in UTC, and lists and metadata are JSON text.

Everything that belongs to a dataset has a key that starts with it, and names a record by `seq`, its number there.
A change here needs a step in `migrations`.
"""

from typing import Any

import numpy as np
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    false,
    text,
)
from sqlalchemy import Text as AnyText
from sqlalchemy.types import UserDefinedType

metadata = MetaData()

#: Compared byte by byte on every database, whatever its locale. Ranges of scopes depend on that.
Text = AnyText().with_variant(AnyText(collation="C"), "postgresql")


class _HalfVector(UserDefinedType[bytes]):
    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "halfvec"


#: How `contents.terms` packs a record's terms.
TERM = np.dtype([("id", "<i4"), ("count", "u1")])

#: The keys of a passage's metadata that `records.place` can override. They are numbers, so they hold no one's text.
POSITIONS = ("page", "slide", "row", "line", "last_line")


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """PostgreSQL's back end copies the condition, since naming its dialect here would make every process import it."""
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


migrations = Table("migrations", metadata, _key("version", Integer), _required("applied_at", BigInteger))

settings = Table("settings", metadata, _key("name", Text), _required("value", Text))

#: A session is kept as a hidden dataset, so that every query and index serves both. Ids are never reused.
datasets = Table(
    "datasets",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("owner", Text),
    _required("name", Text),
    _required("is_session", Boolean),
    _required("created_at", BigInteger),
    Column("idle_until", BigInteger),
    _counter("last_seq"),
    _counter("records"),
    _counter("length"),  # The sum of its records' lengths in terms.
    _counter("unembedded"),
    _counter("vectors"),
    _counter("last_vector"),
    _counter("vector_epoch"),  # Goes up when the embedder changes.
    _counter("private_records"),  # The parts of `records` and `length` that are private.
    _counter("private_length"),
    Column("idle", BigInteger),  # The lifetime that a session was given. See `lifetimes`.
    Column("idle_is_own", Boolean, nullable=False, server_default=false()),  # By `idle=`, not by a handle's default.
    Index("datasets_by_owner", "owner", "is_session", "name", unique=True),
    Index("datasets_by_name", "name"),
    sqlite_autoincrement=True,
)

#: Users and groups share one set of names. A user needs a row only once something is shared with them.
principals = Table("principals", metadata, _key("name", Text), _required("is_group", Boolean))

members = Table(
    "members",
    metadata,
    _key("group_name", Text),
    _key("user_name", Text),
    Index("members_by_user", "user_name"),
)

grants = Table(
    "grants",
    metadata,
    _key("dataset_id"),
    _key("grantee", Text),
    _key("permission", Text),
    Index("grants_by_grantee", "grantee"),
)

api_keys = Table(
    "api_keys",
    metadata,
    _key("id", Text),
    _required("digest", LargeBinary),
    _required("user_name", Text),
    Column("name", Text),
    _required("read_only", Boolean),
    _required("created_at", BigInteger),
)

#: Names that have been shared with a user, so that a write after a revocation fails and starts no new dataset.
shared_names = Table("shared_names", metadata, _key("user_name", Text), _key("name", Text))

#: Hashes of what has been erased or revoked, which a load does not bring back. See `removals`.
removals = Table("removals", metadata, _key("mark"), _required("reset", Boolean), sqlite_with_rowid=False)

#: Only for a dataset whose policy is not the default. `retention` maps a kind to seconds.
policies = Table(
    "policies",
    metadata,
    _key("dataset_id"),
    _required("require_verified", Boolean),
    _required("retention", Text),
    _required("redact", Boolean),
)

#: A session's note that `improve` has copied to the dataset `target`.
promotions = Table(
    "promotions",
    metadata,
    _key("dataset_id"),
    _key("target"),
    _key("seq"),
    _key("verified", Boolean),
    Column("copy", BigInteger),  # The `seq` of the record that was made there, unless the note was a repeat.
)

#: A keyed record that nothing has superseded, and that is not in its key's slot. See `writing.keys`.
BESIDE_KEY = "key_id IS NOT NULL AND slot IS NULL AND NOT superseded"

#: What changes about a record, and what it is looked up by.
records = Table(
    "records",
    metadata,
    _key("dataset_id"),
    _key("seq"),
    _required("superseded", Boolean),
    _required("at", BigInteger),
    Column("until", BigInteger),
    Column("private_to", Text),
    _required("kind", Text),
    _required("scope", Text),
    Column("thread_id", BigInteger),
    Column("turn", Integer),  # Its place in its thread.
    _required("length", Integer),
    _required("importance", Double),
    _required("feedback", Integer),
    _required("origin", Text),
    _required("verified", Boolean),
    _required("confidence", Double),
    _required("pinned", Boolean),
    _required("embedded", Boolean),
    _required("id", Text),
    _required("author", Text),
    _required("recorded_at", BigInteger),
    Column("expires", BigInteger),
    Column("affirmed", BigInteger),  # The latest time after `at` at which it was said again.
    Column("slot", LargeBinary),  # A hash of the key or the fact, held only by the current record. See `writing.slots`.
    Column("key_id", BigInteger),
    Column("key", Text),
    Column("thread", Text),
    _required("sources", Text),
    _required("derived", Boolean),
    Column("given_scope", Text),
    _required("inferred", Text),
    Column("topics", Text),  # Inferred categories, which can change and so are not in `contents`.
    Column("document_id", BigInteger),  # These three are hashes, for a document's passages. See `documents`.
    Column("text_id", BigInteger),
    Column("stamp", BigInteger),  # Once its file is stored whole: a hash of the file, the options and the policy.
    Column("scheduled", Boolean),  # True if it is hidden until `at`, because an earlier version holds till then.
    Column("edition", BigInteger),  # A hash of the version of the file that last had this passage.
    Column("fingerprint", BigInteger),  # A hash by which the file is recognised under another path.
    Column("disk", Text),  # Hashes of the machine, mount and folder where the file was last seen.
    Column("place", Text),  # JSON that overrides `contents` for a passage that moved: line, row, page, file's title.
    Column("by_source", Text),  # JSON of what each source gave, once a second has repeated it. See `writing.sources`.
    Index("records_by_id", "dataset_id", "id", unique=True),
    Index("records_by_scope", "dataset_id", "scope"),
    _partial("records_by_slot", "dataset_id", "slot", where="slot IS NOT NULL", unique=True),
    _partial("records_by_key", "dataset_id", "key_id", "at", where="key_id IS NOT NULL"),
    # SQLite takes it only if it has every column that the query names.
    _partial("records_beside_key", "dataset_id", "key_id", "slot", "superseded", where=BESIDE_KEY),
    _partial("records_by_turn", "dataset_id", "thread_id", "turn", where="thread_id IS NOT NULL"),
    _partial("records_by_text", "dataset_id", "document_id", "text_id", where="document_id IS NOT NULL"),
    _partial("records_private", "dataset_id", "private_to", "length", "seq", where="private_to IS NOT NULL"),
    _partial(
        "records_by_fingerprint",
        *("dataset_id", "fingerprint", "private_to"),
        where="fingerprint IS NOT NULL AND private_to IS NOT NULL",
    ),
    _partial("records_unembedded", "dataset_id", "embedded", where="NOT embedded"),
    sqlite_with_rowid=False,
)

#: What a record says. Rows never change, which is what lets SQLite erase them: see `SQLite.erase_text`.
contents = Table(
    "contents",
    metadata,
    _key("dataset_id"),
    _key("seq"),
    Column("speaker", Text),
    Column("title", Text),
    _required("terms", LargeBinary),
    _required("categories", Text),
    _required("metadata", Text),
    _required("text", Text),
)

#: `source` stands in a `relation` to `target`, as in "source replaces target".
links = Table(
    "links",
    metadata,
    _key("dataset_id"),
    _key("source"),
    _key("relation", Text),
    _key("target"),
    Index("links_by_target", "dataset_id", "target", "relation"),
    sqlite_with_rowid=False,
)

#: One time for each day on which a record was said again, apart from the last time. See `repeat_days`.
repeat_days = Table(
    "repeat_days",
    metadata,
    _key("dataset_id"),
    _key("seq"),
    _key("day"),
    _required("at", BigInteger),
    sqlite_with_rowid=False,
)

#: The trace `seq` is of a call that was given the record with this id, which may be in another dataset.
#: A note that a run wrote is tied in the same way to a private record that it copies. See `quotations`.
quotations = Table(
    "quotations",
    metadata,
    _key("dataset_id"),
    _key("seq"),
    _key("record", Text),
    Index("quotations_by_record", "record"),
    sqlite_with_rowid=False,
)

terms = Table(
    "terms",
    metadata,
    _key("dataset_id"),
    _key("term", Integer),
    _required("records", BigInteger),
    sqlite_with_rowid=False,
)

postings = Table(
    "postings",
    metadata,
    _key("dataset_id"),
    _key("term", Integer),
    _key("seq"),
    _required("weight", SmallInteger),
    sqlite_with_rowid=False,
)

#: One row for each window of a record. `serial` only grows, so a process can fetch just what it has not seen.
vectors = Table(
    "vectors",
    metadata,
    _key("dataset_id"),
    _key("serial"),
    _required("seq", BigInteger),
    _required("embedding", LargeBinary().with_variant(_HalfVector(), "postgresql")),
    Index("vectors_by_record", "dataset_id", "seq"),
)

#: LLM work that is still to be done on a record. No text is kept here, not even in `error`.
jobs = Table(
    "jobs",
    metadata,
    _key("dataset_id"),
    _key("seq"),
    _required("status", Text),
    Column("due", BigInteger),  # When a worker may take it. For a running job, that is the end of its lease.
    Column("lease", Text),
    _counter("attempts"),
    _required("batch", Integer),  # The most jobs that may share its call.
    Column("error", Text),
    sqlite_with_rowid=False,
)

#: State that is not memory: a run, or a thread of checkpoints. `journal` is its number in the dataset.
journals = Table(
    "journals",
    metadata,
    _key("dataset_id"),
    _key("journal"),
    _required("kind", Text),
    _required("name", Text),
    _required("author", Text),
    _required("scope", Text),
    _required("status", Text),
    Column("parent", Text),  # The name of the journal that started it, and that it is erased with.
    _required("created_at", BigInteger),
    _required("updated_at", BigInteger),
    Column("lease", Text),
    Column("lease_until", BigInteger),
    Index("journals_by_name", "dataset_id", "kind", "name", unique=True),
    sqlite_with_rowid=False,
)

#: What happened in a journal, in order. `label` finds an entry again, and all that it says is in its payload.
entries = Table(
    "entries",
    metadata,
    _key("dataset_id"),
    _key("journal"),
    _key("position"),
    _required("kind", Text),
    _required("label", Text),
    _required("author", Text),
    _required("at", BigInteger),
    _required("payload", BigInteger),
    Index("entries_by_label", "dataset_id", "journal", "kind", "label"),
    sqlite_with_rowid=False,
)

#: An entry's JSON. As in `contents`, rows never change.
payloads = Table("payloads", metadata, _key("dataset_id"), _key("serial"), _required("text", Text))

#: Each record, of any dataset, or user's replies, that a run or a thread holds a copy of. See `store.copies`.
copies = Table(
    "copies",
    metadata,
    _key("dataset_id"),
    _key("journal"),
    _key("record", Text),
    Index("copies_by_record", "record"),
    sqlite_with_rowid=False,
)

#: A write that was made under an idempotency key. `id` and `digest` are hashes, and `bare` is its reply with no text.
attempts = Table(
    "attempts",
    metadata,
    _key("id", LargeBinary),
    _required("digest", LargeBinary),
    _required("at", BigInteger),
    Column("bare", Text),
    Column("home", BigInteger),  # These two are the key of its whole reply.
    Column("reply", BigInteger),
    Index("attempts_by_home", "home", "at"),
    sqlite_with_rowid=False,
)

#: An attempt's reply, which goes with any erasure in its dataset. As in `contents`, rows never change.
replies = Table("replies", metadata, _key("dataset_id"), _key("serial"), _required("text", Text))

#: The tables that hold users' text, which is destroyed with `Backend.erase_text`.
ERASABLE = (contents, payloads, replies)

#: What the whole store has spent on LLMs in "total", and in each month and day, such as "2030-06" and "2030-06-01".
spending = Table("spending", metadata, _key("period", Text), _counter("calls"), _counter("tokens"))
