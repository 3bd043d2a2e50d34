"""Committing so that, if the connection breaks before the answer comes, the outcome can still be learnt.

Each write commits together with a receipt. Whoever is in doubt tries to insert a void receipt with the same id. That
waits for the write if it is still under way, finds its receipt if it committed, and otherwise bars it for good.
"""

import time
from uuid import UUID

from reverie._store.postgres.connection import Address
from reverie._store.postgres.server import Session, connect, quoted, translated
from reverie.errors import OutcomeUnknown, StoreError, StoreUnavailable

#: How long a writer in doubt keeps trying to ask. A restart or a managed failover usually takes less.
SETTLE_SECONDS = 60.0
#: One write in this many clears out old receipts.
_SWEEP_EVERY = 1024

COLUMNS = "id uuid PRIMARY KEY, void boolean NOT NULL, at timestamptz NOT NULL DEFAULT clock_timestamp()"
SWEEP = """
    DELETE FROM receipts WHERE id = ANY (ARRAY(
        SELECT id FROM receipts WHERE NOT void AND at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED
    ))
"""


def commit(session: Session, receipt: UUID) -> None:
    sweep = "" if receipt.int % _SWEEP_EVERY else f"{SWEEP};"
    session.execute(f"{sweep} INSERT INTO receipts VALUES ('{receipt}', false); COMMIT")


def committed(address: Address, receipt: UUID) -> bool:
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        try:
            return _ask(address, receipt)
        except StoreError as error:
            if not isinstance(error, StoreUnavailable) or time.monotonic() >= deadline:
                raise OutcomeUnknown(
                    f"the connection to {address.shown} broke during a commit, and the server could not be asked how "
                    f"it ended ({error}); check whether the change is there before repeating it"
                ) from error
            time.sleep(0.2)


def _ask(address: Address, receipt: UUID) -> bool:
    table = f"{quoted(address.schema)}.receipts"
    with translated(address), connect(address) as session:
        session.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5s'")
        session.execute(f"INSERT INTO {table} VALUES (%s, true) ON CONFLICT DO NOTHING", [receipt])
        return session.execute(f"SELECT FROM {table} WHERE id = %s AND NOT void", [receipt]).rowcount == 1
