"""The sample store, with what format 1's defaults did to a dataset, on SQLite and as a dump of PostgreSQL.

It was saved by running this file with the release that wrote format 1, given the URL of an empty PostgreSQL database
and the path of `pg_dump`.
"""

import re
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from sample_store import CHAT, HERE, fill, opened

SQLITE, POSTGRES = HERE / "format-1" / "defaults.sqlite", HERE / "format-1" / "defaults.postgres.sql"
SCHEMA = "saved_store"
LONG_NOTE = "The mill grinds on Fridays. The miller is called Oda."


def add_defaults(memory):
    shop = memory.view(dataset="shop")
    shop.view(scope="/customers/acme").remember("Acme ships in spring.")
    internal = [shop.remember(f"Internal: we overcharged Acme for {what}.") for what in ("ink", "oil", "tar", "wax")]
    shop.graph.relate("Acme", "was overcharged by", "Shop", evidence=[internal[0].id])
    shop.remember_many([f"Trace {n}: the card ends in 441{n}." for n in range(5)], kind="trace", scope="/traces")
    shop.improve()
    for price, year in ((10, 2030), (20, 2033), (30, 2035)):
        shop.remember(f"A ticket costs {price} euros.", key="price", at=f"{year}-01-01")
    shop.remember(LONG_NOTE, speaker="Oda", metadata={"b": "é", "a": 1.5}, categories=["mill", "flour"], title="Mill")
    memory.session("for-a-year", idle=timedelta(days=365)).add(*CHAT)
    memory.remember("A passing thought.", session="notes")


if __name__ == "__main__":
    database, pg_dump = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        for url in (Path(scratch, "store.db"), f"{database}&schema={SCHEMA}"):
            with opened(url) as memory:
                assert memory.stats().format == 1
                fill(memory)
                add_defaults(memory)
                if isinstance(url, Path):
                    memory.compact()
                    memory.backup(SQLITE)
    command = [pg_dump, database, f"--schema={SCHEMA}", "--no-owner", "--rows-per-insert=1000"]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    POSTGRES.write_text(re.sub(r"^(--|\\|SET |SELECT pg_catalog.set_config).*\n|^\n", "", dump, flags=re.MULTILINE))
