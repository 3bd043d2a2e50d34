"""The store's tables. A change here needs a step in `migrations`.

Times are microseconds since 1970 in UTC, and lists and metadata are JSON text. A table that belongs to a dataset has a
key that starts with `dataset_id`, and refers to a record by `seq`, the record's number within the dataset.
"""

from typing import Any

import numpy as np
from sqlalchemy import Column, Index, MetaData, Table, bindparam, false, text
from sqlalchemy.types import BigInteger, Boolean, Double, Integer, LargeBinary, SmallInteger, UserDefinedType
from sqlalchemy.types import Text as AnyText

metadata = MetaData()

#: Text that sorts byte by byte, whatever the database's locale. Range queries on scopes depend on that.
Text = AnyText().with_variant(AnyText(collation="C"), "postgresql")


class NamedType(UserDefinedType[Any]):
    """A column type that SQLAlchemy does not know, given by its name in SQL."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: object) -> str:
        return self.name


#: The layout of one item in `contents.terms`: a term's hash, and how often the record has the term.
TERM = np.dtype([("id", "<i4"), ("count", "u1")])

#: The keys of a passage's metadata that `records.place` can override. They are numbers, so they need no erasing.
POSITIONS = ("page", "slide", "row", "line", "last_line")


def _key(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """Define an index of the rows that match `where`. The PostgreSQL backend reuses the SQLite condition set here."""
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


def _dataset_table(name: str, *items: Column[Any] | Index, rowid: bool = False) -> Table:
    """Define a table whose key starts with `dataset_id`. SQLite stores it in key order, unless `rowid` is true."""
    return Table(name, metadata, _key("dataset_id"), *items, sqlite_with_rowid=rowid)


migrations = Table("migrations", metadata, _key("version", Integer), _required("applied_at", BigInteger))

settings = Table("settings", metadata, _key("name", Text), _required("value", Text))

#: Datasets and sessions. A session is a hidden dataset, so every query and index serves both. Ids are never reused.
datasets = Table(
    "datasets",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _required("owner", Text),
    _required("name", Text),
    _required("is_session", Boolean),
    _required("created_at", BigInteger),
    Column("idle_until", BigInteger),  # When a session expires, unless it is used again.
    _counter("last_seq"),
    _counter("records"),
    _counter("length"),  # The total number of terms in its records.
    _counter("unembedded"),  # How many of its records have no vectors yet.
    _counter("vectors"),
    _counter("last_vector"),  # The highest `vectors.serial` so far.
    _counter("vector_epoch"),  # Goes up when the embedder changes.
    _counter("private_records"),  # The parts of `records` and `length` that are private.
    _counter("private_length"),
    Column("idle", BigInteger),  # How long a session may go unused, if that was set.
    Column("idle_is_own", Boolean, nullable=False, server_default=false()),  # Set by `idle=`, not by a default.
    Index("datasets_by_owner", "owner", "is_session", "name", unique=True),
    Index("datasets_by_name", "name"),
    sqlite_autoincrement=True,
)

#: Users and groups, which share one namespace. A user needs a row only once something is shared with them.
principals = Table("principals", metadata, _key("name", Text), _required("is_group", Boolean))

members = Table(
    "members",
    metadata,
    _key("group_name", Text),
    _key("user_name", Text),
    Index("members_by_user", "user_name"),
)

grants = _dataset_table(
    "grants", _key("grantee", Text), _key("permission", Text), Index("grants_by_grantee", "grantee"), rowid=True
)

api_keys = Table(
    "api_keys",
    metadata,
    _key("id", Text),
    _required("digest", LargeBinary),  # A hash of the secret, which is not stored.
    _required("user_name", Text),
    Column("name", Text),
    _required("read_only", Boolean),
    _required("created_at", BigInteger),
)

#: Dataset names that were ever shared with a user, so that a write after a revocation fails and creates no dataset.
shared_names = Table("shared_names", metadata, _key("user_name", Text), _key("name", Text))

#: Tombstones: `mark` is a hash of something erased or revoked. `reset` means that its owner erased all that they had.
removals = Table("removals", metadata, _key("mark"), _required("reset", Boolean), sqlite_with_rowid=False)

#: Write policies. A dataset with no row has the default. `retention` maps a kind of record to seconds.
policies = _dataset_table(
    "policies",
    _required("require_verified", Boolean),
    _required("retention", Text),
    _required("redact", Boolean),
    rowid=True,
)

#: The session notes that `improve` has copied to the dataset `target`, and whether each was verified at the time.
promotions = _dataset_table(
    "promotions",
    _key("target"),
    _key("seq"),
    _key("verified", Boolean),
    Column("copy", BigInteger),  # The `seq` of the copy in `target`, or NULL if the note was a repeat.
    rowid=True,
)

#: Matches a record that has a key and is not superseded, but is not the key's main value, which holds the slot.
BESIDE_KEY = "key_id IS NOT NULL AND slot IS NULL AND NOT superseded"

#: Values of `records.judge_due` that every judge reads. With `LINK_ONLY`, an update is disputed and not applied.
LINK_ONLY, UNJUDGED = 0, 1

#: The value of `records.read_by` for a record whose claims have yet to be found.
UNREAD = 0

#: The columns of a record that can change or that it is looked up by. Its text is in `contents`.
records = _dataset_table(
    "records",
    _key("seq"),
    _required("superseded", Boolean),
    _required("at", BigInteger),  # The record is valid from `at` to `until`.
    Column("until", BigInteger),
    Column("private_to", Text),  # The user whose private record this is.
    _required("kind", Text),
    _required("scope", Text),
    Column("thread_id", BigInteger),
    Column("turn", Integer),  # Its position in its thread.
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
    Column("affirmed", BigInteger),  # When it was last repeated, if that was after `at`.
    Column("slot", LargeBinary),  # A unique hash of the key or the fact. Only the current version holds it.
    Column("key_id", BigInteger),  # This and `thread_id` are `label_id` hashes, for indexing.
    Column("key", Text),
    Column("thread", Text),
    _required("sources", Text),
    _required("derived", Boolean),
    Column("given_scope", Text),  # If `scope` was inferred, the wider scope that the caller wrote to.
    _required("inferred", Text),  # The names of the fields that were inferred.
    Column("topics", Text),  # Inferred categories, which can change and so are not in `contents`.
    Column("document_id", BigInteger),  # A hash of the source of an ingested passage. See `ingest`.
    Column("text_id", BigInteger),  # A hash of the passage's title, speaker and text.
    Column("stamp", BigInteger),  # A hash of the file, options and policy. NULL until the whole file is stored.
    Column("scheduled", Boolean),  # True if it is hidden until `at`, because an earlier version is valid till then.
    Column("edition", BigInteger),  # A hash of the version of the file that last had this passage.
    Column("fingerprint", BigInteger),  # A hash by which the file is recognised under another path.
    Column("disk", Text),  # Hashes of the machine, mount and folder where the file was last seen.
    Column("place", Text),  # JSON with the new line, row, page or title of a passage that moved.
    Column("by_source", Text),  # JSON with the fields that each source gave, once there are two sources.
    Column("judge_due", SmallInteger),  # The first version of the judge that has yet to read it. See `UNJUDGED`.
    Column("read_by", SmallInteger),  # The version of the extractor that read it. NULL if it can hold no claims.
    Column("claim_edits", Text),  # JSON with a user's rulings on spans of its text. It has offsets and no words.
    Index("records_by_id", "dataset_id", "id", unique=True),
    Index("records_by_scope", "dataset_id", "scope"),
    _partial("records_by_slot", "dataset_id", "slot", where="slot IS NOT NULL", unique=True),
    _partial("records_by_key", "dataset_id", "key_id", "at", where="key_id IS NOT NULL"),
    # SQLite uses this index only if it covers every column that the query names.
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
    _partial("records_unjudged", "dataset_id", "seq", "judge_due", where="judge_due IS NOT NULL"),
    _partial("records_unread", "dataset_id", "seq", "read_by", where=f"read_by = {UNREAD}"),
    _partial("records_of_people", "dataset_id", "author", "seq", "read_by", where="read_by IS NOT NULL"),
)

#: A record's text and metadata. Rows never change, which lets SQLite erase them safely: see `SQLite.erase_text`.
contents = _dataset_table(
    "contents",
    _key("seq"),
    Column("speaker", Text),
    Column("title", Text),
    _required("terms", LargeBinary),
    _required("categories", Text),
    _required("metadata", Text),
    _required("text", Text),
    rowid=True,
)

#: Links between the `seq`s of records. A row reads as a sentence, such as "`source` replaces `target`".
links = _dataset_table(
    "links",
    _key("source"),
    _key("relation", Text),
    _key("target"),
    Index("links_by_target", "dataset_id", "target", "relation"),
)

#: The lasting things that people say. A claim is the characters from `start` to `stop` of the record `seq`.
claims = _dataset_table(
    "claims",
    _key("seq"),
    _key("start", Integer),
    _required("stop", Integer),
    _required("person", BigInteger),  # A hash of who said it.
    _required("topic", Text),
    _required("at", BigInteger),  # A profile shows it from `at` to `until`.
    Column("until", BigInteger),
    _required("pinned", Boolean),
    _required("is_correction", Boolean),
    Column("subject_start", Integer),
    Column("subject_stop", Integer),
    Column("relation", Text),  # What the claim at `next_seq` and `next_start` does to this one.
    Column("next_seq", BigInteger),
    Column("next_start", Integer),
    Column("point", LargeBinary),  # Its vector, by which it finds its neighbours. NULL until it has been linked.
    Index("claims_by_topic", "dataset_id", "person", "topic", "until", "at", "seq"),
    _partial("claims_by_next", "dataset_id", "next_seq", "next_start", "seq", where="next_seq IS NOT NULL"),
    _partial("claims_pinned", "dataset_id", "person", "pinned", where="pinned"),
    _partial("claims_unlinked", "dataset_id", "seq", "point", where="point IS NULL"),
    rowid=True,
)

#: When a record was repeated: one time for each day. The latest repeat is in `records.affirmed` instead.
repeat_days = _dataset_table("repeat_days", _key("seq"), _key("day"), _required("at", BigInteger))

#: The record `seq` may quote the record, in any dataset, whose id is `record`, and is erased with it. See `copies.py`.
quotations = _dataset_table(
    "quotations",
    _key("seq"),
    _key("record", Text),
    Index("quotations_by_record", "record"),
)

#: How many of a dataset's records have each term.
terms = _dataset_table("terms", _key("term", Integer), _required("records", BigInteger))

#: The inverted index. `weight` is BM25's term frequency factor, scaled to 255.
postings = _dataset_table("postings", _key("term", Integer), _key("seq"), _required("weight", SmallInteger))

#: One embedding for each window (slice) of a record's text. `serial` only grows, so a cache can fetch just new rows.
vectors = _dataset_table(
    "vectors",
    _key("serial"),
    _required("seq", BigInteger),
    _required("embedding", LargeBinary().with_variant(NamedType("halfvec"), "postgresql")),
    Index("vectors_by_record", "dataset_id", "seq"),
    rowid=True,
)

#: The queue of records for an LLM to read. No user text is kept here, not even in `error`.
jobs = _dataset_table(
    "jobs",
    _key("seq"),
    _required("status", Text),
    Column("due", BigInteger),  # When a worker may take it. For a running job, that is the end of its lease.
    Column("lease", Text),
    _counter("attempts"),
    _required("batch", Integer),  # The most jobs that may share one LLM call with this one.
    Column("error", Text),
)

#: Logs of entries: a run, a thread of checkpoints or a session's history. `journal` is the log's number in the dataset.
journals = _dataset_table(
    "journals",
    _key("journal"),
    _required("kind", Text),
    _required("name", Text),
    _required("author", Text),
    _required("scope", Text),
    _required("status", Text),
    Column("parent", Text),  # The name of the run that started this one. They are erased together.
    _required("created_at", BigInteger),
    _required("updated_at", BigInteger),
    Column("lease", Text),
    Column("lease_until", BigInteger),
    Index("journals_by_name", "dataset_id", "kind", "name", unique=True),
)

#: A journal's entries. `label` is for looking an entry up, and `payload` is the `serial` of its body in `payloads`.
entries = _dataset_table(
    "entries",
    _key("journal"),
    _key("position"),
    _required("kind", Text),
    _required("label", Text),
    _required("author", Text),
    _required("at", BigInteger),
    _required("payload", BigInteger),
    Index("entries_by_label", "dataset_id", "journal", "kind", "label"),
)

#: The JSON bodies of entries. As in `contents`, rows never change.
payloads = _dataset_table("payloads", _key("serial"), _required("text", Text), rowid=True)

#: The ids of the records, in any dataset, and of the users' replies that a journal holds copies of. See `copies.py`.
copies = _dataset_table(
    "copies",
    _key("journal"),
    _key("record", Text),
    Index("copies_by_record", "record"),
)

#: Writes made under an idempotency key. `id` is a hash of the key, and `digest` is a hash of the request.
attempts = Table(
    "attempts",
    metadata,
    _key("id", LargeBinary),
    _required("digest", LargeBinary),
    _required("at", BigInteger),
    Column("bare", Text),  # The reply without any user text, which survives an erasure.
    Column("home", BigInteger),  # `home` and `reply` are the `dataset_id` and `serial` of the full reply in `replies`.
    Column("reply", BigInteger),
    Index("attempts_by_home", "home", "at"),
    sqlite_with_rowid=False,
)

#: The full replies of `attempts`. Any erasure in the dataset erases them. As in `contents`, rows never change.
replies = _dataset_table("replies", _key("serial"), _required("text", Text), rowid=True)

#: The tables that hold users' text. Their rows must be removed with `Backend.erase_text`.
ERASABLE = (contents, payloads, replies)

#: The whole store's LLM usage. `period` is "total", a month such as "2030-06" or a day such as "2030-06-01".
spending = Table("spending", metadata, _key("period", Text), _counter("calls"), _counter("tokens"))

#: Limits `records` to the dataset whose id is bound to the parameter `dataset`.
IN_DATASET = records.c.dataset_id == bindparam("dataset")
#: Join conditions: a record with its contents, and an entry with its journal and with its payload.
OWN_CONTENTS = (contents.c.dataset_id == records.c.dataset_id) & (contents.c.seq == records.c.seq)
OWN_JOURNAL = (journals.c.dataset_id == entries.c.dataset_id) & (journals.c.journal == entries.c.journal)
OWN_PAYLOAD = (payloads.c.dataset_id == entries.c.dataset_id) & (payloads.c.serial == entries.c.payload)
