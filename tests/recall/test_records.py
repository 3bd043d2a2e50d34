"""Writing records and reading them back."""

from datetime import UTC, date, datetime, timedelta, timezone
from uuid import UUID

import pytest

from reverie import InvalidInput, NotFound, ReverieError


def test_a_record_keeps_every_detail_for_another_handle(memory, open_memory, clock):
    details = {
        "dataset": "harbour",
        "scope": "/cranes/east",
        "kind": "decision",
        "key": "lift-limit",
        "at": datetime(2029, 4, 5, 6, 7, 8, 901234, tzinfo=UTC),
        "expires": datetime(2040, 1, 1, tzinfo=UTC),
        "source": "minutes/april.txt",
        "origin": "record",
        "verified": True,
        "confidence": 0.123456789,
        "importance": 0.9,
        "categories": ["cranes", "safety"],
        "metadata": {"tonnes": 40, "by": {"names": ["Ines", None]}, "ratio": 0.1, "ok": True, "big": 2**70},
        "private": True,
        "pinned": True,
        "speaker": "Ines",
        "thread": "april-meeting",
        "title": "Lift limits",
    }
    saved = memory.remember("The east crane lifts forty tonnes at most.", **details)

    other = open_memory()
    for record in (other.get(saved.id), other.recall("east crane", datasets=["harbour"])[0]):
        assert {name: getattr(record, name) for name in details} == details
        assert (record.recorded_at, record.until) == (clock(), details["expires"])
        assert record.sources == ["minutes/april.txt"]


def test_a_bare_text_is_a_current_fact_from_the_user_said_now(memory, clock):
    saved = memory.remember("The ferry leaves from pier two.")
    record = memory.get(saved.id)

    assert (saved.outcome, saved.related) == ("added", [])
    assert (record.kind, record.status, record.origin, record.author) == ("fact", "current", "user", "admin")
    assert (record.dataset, record.scope, record.session, record.key) == ("main", "/", None, None)
    assert (record.at, record.recorded_at, record.until) == (clock(), clock(), None)
    assert (record.categories, record.metadata, record.sources) == ([], {}, [])
    assert (record.verified, record.private, record.pinned) == (False, False, False)


@pytest.mark.parametrize("text", ["Århus ← причал 🚢", "  padded\r\n\tlines \n", "cafe\u0301", "'; DROP --", "?!"])
def test_text_comes_back_exactly(memory, text):
    assert memory.get(memory.remember(text).id).text == text


def test_metadata_named_like_a_field_is_plain_data(memory):
    metadata = {"dataset": "green", "id": "12", "text": "other", "status": "expired"}
    saved = memory.remember("The mast is aluminium.", metadata=metadata)

    [record] = memory.list(where={"dataset": "green"})
    assert (record.id, record.dataset, record.status, record.metadata) == (saved.id, "main", "current", metadata)


def test_changing_a_result_does_not_change_the_store(memory):
    memory.remember("The mast is aluminium.", metadata={"parts": ["top"]})
    memory.recall("mast")[0].metadata["parts"].append("foot")
    assert memory.recall("mast")[0].metadata == {"parts": ["top"]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2028-02-29", datetime(2028, 2, 29, tzinfo=UTC)),
        (date(2028, 2, 29), datetime(2028, 2, 29, tzinfo=UTC)),
        (datetime(2028, 2, 29, 7), datetime(2028, 2, 29, 7, tzinfo=UTC)),
        ("2028-03-01T02:00+05:45", datetime(2028, 2, 29, 20, 15, tzinfo=UTC)),
        (datetime(2028, 2, 29, 23, tzinfo=timezone(timedelta(hours=-3))), datetime(2028, 3, 1, 2, tzinfo=UTC)),
        ("1969-12-31T23:59:59.999999", datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=UTC)),
        (datetime.min, datetime.min.replace(tzinfo=UTC)),
        (datetime.max, datetime.max.replace(tzinfo=UTC)),
    ],
)
def test_times_come_out_as_aware_utc(memory, given, expected):
    at = memory.get(memory.remember("The tide turned.", at=given).id).at
    assert (at, at.utcoffset()) == (expected, timedelta(0))
    assert memory.recall("tide")[0].at == expected


def test_the_local_time_zone_changes_no_instant(memory, url, children):
    code = """
        with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
            for at in ("2027-01-01T00:10Z", "2027-01-01T00:10"):
                print(memory.get(memory.remember("Fireworks", kind="message", at=at).id).at.isoformat())
    """
    assert children.run(code, url, env={"TZ": "Pacific/Pago_Pago"}).split() == ["2027-01-01T00:10:00+00:00"] * 2
    assert {record.at for record in memory.list()} == {datetime(2027, 1, 1, 0, 10, tzinfo=UTC)}


@pytest.mark.parametrize("unknown", ["nonsense", str(UUID(int=7)), UUID(int=7).hex, "1"])
@pytest.mark.parametrize("verb", ["get", "history", "restore", "forget", "update", "replace"])
def test_an_unknown_id_is_not_found_and_changes_nothing(memory, verb, unknown):
    memory.remember("The buoy is yellow.")
    before = list(memory.list(status="all"))
    calls = {
        "update": lambda id: memory.update(id, text="The buoy is red."),
        "replace": lambda id: memory.remember("The buoy is red.", replaces=id),
    }
    with pytest.raises(NotFound):
        (calls.get(verb) or getattr(memory, verb))(unknown)
    assert list(memory.list(status="all")) == before


def test_a_batch_answers_in_order_and_names_only_what_it_wrote(memory):
    memory.remember("An earlier entry.")
    results = memory.remember_many(
        iter(["Oars are in the shed.", {"text": "Sails are in the loft.", "scope": "/loft"}, "Oars are in the shed."]),
        scope="/boats",
    )

    assert [saved.outcome for saved in results] == ["added", "added", "duplicate"]
    assert [memory.get(saved.id).scope for saved in results] == ["/boats", "/loft", "/boats"]
    assert results[0].id == results[2].id
    assert memory.remember_many([]) == []


def test_versions_within_a_batch_follow_one_another(memory):
    results = memory.remember_many(["Flag is red.", "Flag is blue.", "Flag is red."], key="flag")

    assert [saved.outcome for saved in results] == ["added", "replaced", "replaced"]
    assert [record.id for record in memory.history(results[0].id)] == [saved.id for saved in results]
    assert memory.get(key="flag").id == results[2].id


@pytest.mark.parametrize(
    "bad", [{"text": " "}, {"text": "x", "replaces": "missing"}, {"text": "x", "expires": "2001-01-01"}, 7]
)
def test_one_bad_note_keeps_a_long_batch_out(memory, bad):
    with pytest.raises((InvalidInput, NotFound)):
        memory.remember_many([*(f"Crate {n}" for n in range(1_100)), bad], kind="message", dataset="cargo")
    assert memory.stats().records == 0
    assert "cargo" not in [dataset.name for dataset in memory.datasets()]


def test_listing_pages_through_every_record_in_the_order_written(memory):
    saved = memory.remember_many(
        [{"text": f"Entry {n}", "at": f"{4400 - n}-01-01"} for n in range(2_300)], kind="trace"
    )
    assert [record.id for record in memory.list()] == [each.id for each in saved]


def test_records_can_be_forgotten_while_they_are_listed(memory):
    memory.remember_many([f"Entry {n}" for n in range(20)], kind="message")
    assert sum(memory.forget(record.id) for record in memory.list()) == 20
    assert list(memory.list()) == []


def test_listing_and_counts_tell_the_statuses_apart(memory, clock):
    old, new = memory.remember_many(["Berth 1", "Berth 2"], key="berth")
    gone = memory.remember("Fog warning", kind="message", expires=timedelta(hours=1))
    memory.remember("Scratch", session="s")
    clock.advance(hours=1)

    listed = {status: [r.id for r in memory.list(status=status)] for status in ("current", "superseded", "expired")}
    assert listed == {"current": [new.id], "superseded": [old.id], "expired": [gone.id]}
    assert len(list(memory.list(status="all"))) == 3
    stats = memory.stats()
    assert (stats.datasets, stats.sessions, stats.superseded, stats.expired, stats.unembedded) == (1, 1, 1, 1, 0)
    assert stats.records == stats.current + stats.superseded + stats.expired
    assert stats.embedder == "hash"
    assert stats.size > 0


def test_a_dataset_appears_on_its_first_write(memory, clock):
    assert len(memory.recall("anything")) == 0
    assert memory.datasets() == []
    memory.remember_many(["Berth 1", "Berth 2"], key="berth", dataset="harbour")
    [dataset] = memory.datasets()
    assert (dataset.name, dataset.owner, dataset.records, dataset.created_at) == ("harbour", "admin", 1, clock())


def test_the_tree_counts_current_records_with_their_children(memory):
    for scope in ("/", "/a/x", "/a/x", "/a/y", "/b"):
        memory.remember("A note", kind="message", scope=scope)
    memory.remember_many(["Berth 1", "Berth 2"], key="berth", scope="/b")

    assert str(memory.tree()).splitlines() == ["/ (6)", "  /a (3)", "    /a/x (2)", "    /a/y (1)", "  /b (2)"]
    assert (memory.tree(scope="/a").scope, memory.tree(scope="/a").records) == ("/a", 3)


def test_compacting_changes_no_answer(memory):
    memory.remember_many([f"Crate {n} of lemons" for n in range(50)], kind="message", scope="/old")
    memory.remember_many(["Berth one for lemons", "Berth two for lemons"], key="berth")
    memory.forget(scope="/old")
    before = (list(memory.list(status="all")), [match.id for match in memory.recall("lemons")])
    memory.compact()
    assert (list(memory.list(status="all")), [match.id for match in memory.recall("lemons")]) == before


def test_a_closed_handle_says_so(open_memory):
    with open_memory() as memory:
        view = memory.view(scope="/a")
    memory.close()
    for handle in (memory, view):
        with pytest.raises(ReverieError, match="closed"):
            handle.remember("Too late")
