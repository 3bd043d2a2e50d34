"""Format 1 kept only a session's deadline."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from sample_store import CHAT, HERE, opened

DAY = 86_400_000_000


@pytest.mark.parametrize(("days", "lifetime"), [(7, None), (365, timedelta(days=365)), (1, timedelta(days=1))])
def test_a_history_keeps_only_a_lifetime_that_was_given(tmp_path, days, lifetime):
    file = shutil.copy(HERE / "format-1" / "store.sqlite", tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE datasets SET idle_until = created_at + ? WHERE name = 'call'", [days * DAY])
    with opened(file) as memory:
        memory.remember("A hunch.", session="call")
        [info] = [one for one in memory.sessions() if one.id == "call"]
        assert info.expires == (lifetime and info.created_at + lifetime)
        assert memory.session("call").messages() == CHAT


@pytest.mark.parametrize(("change", "lasts"), [("pinned = 1", True), ("kind = 'message'", True), ("pinned = 0", False)])
def test_a_session_of_notes_lasts_if_one_is_pinned_or_is_a_message(tmp_path, change, lasts):
    file = shutil.copy(HERE / "format-1" / "defaults.sqlite", tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            f"UPDATE records SET {change} WHERE dataset_id = (SELECT id FROM datasets WHERE name = 'notes')"
        )
    with opened(file) as memory:
        [info] = [one for one in memory.sessions() if one.id == "notes"]
        assert (info.expires is None) == lasts
