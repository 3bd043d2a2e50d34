"""Export and load."""

import asyncio
import dataclasses
import gzip
import io
import json
from contextlib import ExitStack
from datetime import timedelta

import pytest

from reverie import (
    AsyncMemory,
    Conflict,
    InvalidInput,
    Loaded,
    Memory,
    ModelError,
    NotFound,
    PermissionDenied,
    Record,
    ReverieWarning,
)
from reverie._protocol import transfer
from reverie.testing import HashEmbedder


@pytest.fixture
def open_other(new_url, clock):
    """Call it for a handle on a new, empty store."""
    with ExitStack() as handles:
        yield lambda **options: handles.enter_context(
            Memory(new_url(), **{"embedder": HashEmbedder(), "clock": clock, **options})
        )


@pytest.fixture
def other(open_other):
    return open_other()


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_LINES", 2)


def exported(memory, **options):
    file = io.StringIO()
    memory.export(file, **options)
    return file.getvalue()


def lines_of(export, kind):
    return [line for line in map(json.loads, export.splitlines()) if line["type"] == kind]


def texts(records):
    return [record.text for record in records]


def edited(export, kind, **changes):
    lines = map(json.loads, export.splitlines())
    return "".join(json.dumps(line | changes if line["type"] == kind else line) + "\n" for line in lines)


def fill(memory, clock):
    memory.remember(
        "Łódź → склад 📦\r\nnext\u2028line",
        scope="/depots/east",
        kind="decision",
        source="a.md",
        origin="record",
        verified=True,
        pinned=True,
        confidence=0.1 + 0.2,
        importance=0.9,
        categories=["b", "a"],
        metadata={"z": [1, 1.0, None, True], "a": {"big": 2**70}},
        speaker="Mira",
        title="Depots",
        expires=timedelta(days=400),
    )
    memory.remember_many([{"text": "Gate C shuts at dusk.", "source": source} for source in ("one", "two")])
    memory.remember("Standup is at 09:00.", key="standup", at="2030-01-01")
    memory.remember("Standup is at 11:00.", key="standup", at="2030-03-01")
    memory.remember("Standup is at 10:00.", key="standup", at="2030-02-01")
    floor = memory.remember("We are on floor 3.", key="floor")
    memory.update(floor.id, "We are on floor 8.")
    memory.restore(floor.id)
    turns = memory.remember_many(["Hello.", "Helo back.", "Aside.", "Bye."], kind="message", thread="call")
    memory.update(turns[1].id, "Hello back.")
    memory.forget(turns[2].id)
    for _ in range(2):
        memory.remember("The lift is broken.", expires=timedelta(hours=1))
        memory.remember("Badge 41.", key="badge", expires=timedelta(hours=1))
        clock.advance(hours=2)
    memory.remember("The lift is broken.")
    memory.remember("Acme pays yearly.", dataset="acme")
    memory.access.add_member("Staff", "ana")
    memory.access.add_member("Staff", "Zoe")
    memory.access.grant("Staff", "acme", "read")
    memory.access.grant("bo", "acme", "write")
    memory.access.grant("cy", "acme", "write")
    memory.access.revoke("cy", "acme", "write")
    memory.view(user="bo").remember("Bo's doubt.", dataset="acme", private=True)
    memory.view(user="ana").remember("Ana's own.")
    memory.view(user="ana").remember("Be brief.", session="s1")


@pytest.mark.parametrize("page", [2, 500])
def test_a_round_trip_changes_nothing(memory, other, clock, monkeypatch, page):
    fill(memory, clock)
    export = exported(memory)
    monkeypatch.setattr(transfer, "PAGE_LINES", page)
    clock.advance(hours=1)
    assert other.load(io.StringIO(export)) == Loaded(added=len(lines_of(export, "record")))
    assert other.stats().records == memory.stats().records

    assert exported(other) == exported(memory) == export
    assert other.datasets() == memory.datasets()
    assert list(other.list(status="all")) == list(memory.list(status="all"))
    for record in memory.list(status="all"):
        assert other.history(record.id) == memory.history(record.id)
    assert other.recall("standup", as_of="2030-02-15")[0].text == "Standup is at 10:00."
    assert other.remember("The lift is broken.").outcome == "duplicate"
    assert texts(other.view(user="ana").list(dataset="acme")) == ["Acme pays yearly."]
    with pytest.raises((NotFound, PermissionDenied)):
        other.view(user="cy").remember("Revoked.", dataset="acme")
    assert other.doctor().ok
    assert other.stats().unembedded == 0


def test_a_store_moves_from_sqlite_and_back(memory, clock, tmp_path):
    options = {"embedder": HashEmbedder(), "clock": clock}
    with Memory(tmp_path / "first.db", **options) as first, Memory(tmp_path / "last.db", **options) as last:
        fill(first, clock)
        memory.load(io.StringIO(exported(first)))
        last.load(io.StringIO(exported(memory)))
        assert exported(first) == exported(memory) == exported(last)


def test_every_field_of_a_record_is_in_the_format():
    derived = {"status", "dataset", "session", "owner", "source", "private"}
    fields = {field.name for field in dataclasses.fields(Record)}
    assert fields - derived == set(transfer.RecordLine.model_fields) - transfer.RecordLine.OWN


def test_a_session_keeps_its_deadline(memory, other, open_other, clock):
    memory.remember("Be brief.", session="s1")
    export = exported(memory)
    clock.advance(days=6)
    other.load(io.StringIO(export))
    assert texts(other.list(session="s1")) == ["Be brief."]
    clock.advance(days=2)
    assert texts(other.list(session="s1")) == []
    assert "Be brief" not in exported(memory)
    assert open_other().load(io.StringIO(export)) == Loaded(ignored=1)


def test_an_interrupted_load_is_finished_by_another(memory, other, clock, small_pages):
    fill(memory, clock)
    export = exported(memory)

    def interrupt(progress):
        if progress.done >= 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        other.load(io.StringIO(export), progress=interrupt)
    assert other.load(io.StringIO(export)) == Loaded(added=len(lines_of(export, "record")) - 6, existing=6)
    assert other.load(io.StringIO(export * 2)).added == 0
    assert exported(other) == export


def test_an_export_taken_during_writes_loads_consistently(memory, other, small_pages):
    memory.remember("Plan A.", key="plan")
    typo = memory.remember("Teh gate.")
    memory.remember_many([f"Note {number}." for number in range(5)])

    def write(progress):
        if progress.done == 2:
            memory.remember("Plan B.", key="plan")
            memory.update(typo.id, "The gate.")

    export = exported(memory, progress=write)
    assert [line["superseded"] for line in lines_of(export, "record")[:2]] == [False, False]
    other.load(io.StringIO(export))
    assert exported(other) == exported(memory)


def test_a_restore_during_an_export_leaves_its_record_current(memory, other, small_pages):
    first = memory.remember("Plan A.", key="plan")
    memory.remember_many([f"Note {number}." for number in range(3)])
    memory.remember("Plan B.", key="plan")
    export = exported(memory, progress=lambda progress: progress.done == 2 and memory.restore(first.id))
    other.load(io.StringIO(export))
    assert other.get(key="plan").id == first.id
    assert exported(other) == exported(memory)


def test_a_later_export_brings_a_copy_up_to_date(memory, other):
    memory.remember("Plan A.", key="plan")
    other.load(io.StringIO(exported(memory)))
    memory.remember("Plan B.", key="plan")
    assert other.load(io.StringIO(exported(memory))) == Loaded(added=1, existing=1)
    assert exported(other) == exported(memory)


@pytest.mark.parametrize(("month", "order"), [("02", "AXB"), ("04", "ABX")])
def test_two_histories_of_a_key_become_one(memory, other, month, order):
    memory.remember("A", key="plan", at="2030-01-01")
    memory.remember("B", key="plan", at="2030-03-01")
    other.remember("X", key="plan", at=f"2030-{month}-01")
    assert other.load(io.StringIO(exported(memory))) == Loaded(added=2, merged=1)
    history = other.history(other.get(key="plan").id)
    assert "".join(texts(history)) == order
    assert [version.until for version in history] == [*(version.at for version in history[1:]), None]


def test_a_fact_that_is_already_here_stays_one_current_record(memory, other):
    theirs = memory.remember("Gate C shuts at dusk.", source="theirs")
    ours = other.remember("Gate C shuts at dusk.", source="ours")
    assert other.load(io.StringIO(exported(memory))) == Loaded(added=1, merged=1)
    assert [(record.id, record.sources) for record in other.list()] == [(ours.id, ["ours", "theirs"])]
    assert other.forget(ours.id) == 2
    with pytest.raises(NotFound):
        other.get(theirs.id)


def test_turns_follow_those_of_a_thread_with_the_same_name(memory, other):
    memory.remember_many(["c", "d", "e"], kind="message", thread="call")
    other.remember_many(["a", "b"], kind="message", thread="call")
    other.load(io.StringIO(exported(memory)))
    assert [line["turn"] for line in lines_of(exported(other), "record")] == [1, 2, 3, 4, 5]


def test_a_copy_in_another_dataset_has_ids_of_its_own(memory):
    memory.remember("Plan A.", key="plan")
    plan = memory.remember("Plan B.", key="plan")
    export = exported(memory, dataset="main")
    assert memory.load(io.StringIO(export), dataset="copy") == Loaded(added=2)
    assert memory.load(io.StringIO(export), dataset="copy") == Loaded(existing=2)
    copy = memory.get(key="plan", dataset="copy")
    assert copy.id != plan.id
    assert texts(memory.history(copy.id)) == ["Plan A.", "Plan B."]


def test_an_export_holds_only_what_the_handle_can_read(memory, clock):
    fill(memory, clock)
    export = exported(memory.view(user="ana", read_only=True))
    assert {line["text"] for line in lines_of(export, "record")} == {"Acme pays yearly.", "Ana's own.", "Be brief."}
    assert not any(lines_of(export, kind) for kind in ("grant", "principal", "member", "shared_name"))
    depots = lines_of(exported(memory.view(dataset="main", scope="/depots")), "record")
    assert {line["scope"] for line in depots} == {"/depots/east"}
    assert sum(not line["derived"] for line in depots) == 1
    assert [line["name"] for line in lines_of(exported(memory, dataset="acme"), "dataset")] == ["acme"]
    with pytest.raises((NotFound, PermissionDenied)):
        exported(memory.view(user="cy"), dataset="admin/acme")


def test_an_export_names_no_record_that_is_out_of_reach(memory):
    hidden = memory.remember("Draft.", scope="/drafts")
    memory.update(hidden.id, "Final.", scope="/public")
    assert hidden.id not in exported(memory.view(scope="/public"))


def test_only_the_stores_owner_loads_authors_owners_and_grants(memory, other):
    memory.remember("Signed by the boss.", dataset="acme", private=True)
    memory.access.grant("ana", "acme", "write")
    export, ana = exported(memory), other.view(user="ana")
    with pytest.raises((NotFound, PermissionDenied), match=r"line \d+: .*another dataset"):
        ana.load(io.StringIO(export))
    assert other.datasets() == []

    assert ana.load(io.StringIO(export), dataset="mine") == Loaded(added=1, ignored=3, reassigned=1)
    assert [(record.owner, record.author) for record in ana.list(dataset="mine")] == [("ana", "ana")]
    assert lines_of(exported(other), "grant") == []


def test_a_load_needs_the_right_to_write(memory, other):
    other.remember("Outside.", scope="/elsewhere")
    export = exported(other)
    memory.remember("Here.")
    memory.access.grant("ana", "main", "read")
    for handle in (
        memory.view(read_only=True),
        memory.view(user="ana"),
        memory.view(dataset="acme"),
        memory.view(scope="/inside"),
    ):
        with pytest.raises((NotFound, PermissionDenied)):
            handle.load(io.StringIO(export))
    assert memory.stats().records == 1


def test_a_link_cannot_end_a_record_that_is_out_of_reach(memory, other):
    secret = memory.remember("Mine alone.", private=True)
    memory.access.grant("ana", "main", "write")
    new = other.remember("Usurper.")
    export = edited(exported(other), "record", links=[{"source": new.id, "relation": "replaces", "target": secret.id}])
    assert memory.view(user="ana").load(io.StringIO(export)).added == 1
    assert memory.get(secret.id).status == "current"


def test_a_group_is_never_taken_for_a_user(memory, other):
    memory.access.add_member("ops", "ana")
    other.view(user="ops").remember("A person called ops.")
    with pytest.raises(Conflict, match="'ops' is a group in the file and a user"):
        other.load(io.StringIO(exported(memory)))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda export: "", "is empty"),
        (lambda export: '{"text": "A note."}\n', "line 1: an export starts with a header"),
        (lambda export: edited(export, "header", version=transfer.VERSION + 1, more=1), "line 1: .*upgrade Reverie"),
        (lambda export: export[: export.rindex("{")], "cut off after line 3"),
        (lambda export: export[: export.rindex("{")] + export, "line 4: .*cut off"),
        (lambda export: export[:-40], "line 3: not valid JSON"),
        (lambda export: edited(export, "end", lines=7), "line 4: the export had 7 lines"),
        (lambda export: edited(export, "record", type="memo"), "line 3: type must be"),
        (lambda export: edited(export, "record", txet="x"), "line 3: unknown field 'txet'"),
        (lambda export: edited(export, "record", text="a\0b"), "line 3: text holds a NUL"),
        (lambda export: edited(export, "record", text="x" * 2_000_001), "line 3: text has 2,000,001"),
        (lambda export: edited(export, "record", importance=2), "line 3: importance"),
        (lambda export: edited(export, "record", metadata={"n": float("nan")}), "line 3: metadata"),
        (lambda export: edited(export, "record", at="yesterday"), "line 3: at"),
        (lambda export: edited(export, "record", superseded=True), "line 3: .*needs until"),
        (lambda export: edited(export, "record", links=[{"source": "a"}]), "line 3: links"),
    ],
)
def test_a_bad_file_is_refused_by_line_and_changes_nothing(memory, tmp_path, small_pages, spoil, complaint):
    memory.remember("A note.")
    file = tmp_path / "export.jsonl"
    file.write_text(spoil(exported(memory)))
    memory.forget(everything=True)
    with pytest.raises(InvalidInput, match=complaint):
        memory.load(file)
    assert memory.datasets() == []


def test_files_load_however_they_were_saved(memory, other, tmp_path):
    memory.remember("Łódź → склад 📦")
    export = exported(memory)
    saved = [export.encode("utf-8-sig"), export.replace("\n", "\r\n").encode("utf-16"), gzip.compress(export.encode())]
    for data in saved:
        assert other.load(io.BytesIO(data)) == Loaded(added=1)
        assert exported(other) == export
        other.forget(everything=True)

    assert memory.export(tmp_path / "all.jsonl.gz") == 1
    assert gzip.decompress((tmp_path / "all.jsonl.gz").read_bytes()).decode() == export
    memory.export(binary := io.BytesIO())
    assert binary.getvalue().decode() == export
    with (tmp_path / "narrow").open("w", encoding="cp1252") as narrow:
        memory.export(narrow)
    other.load(tmp_path / "narrow")
    assert exported(other) == export


def test_a_page_of_long_texts_is_short(memory, other, monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_CHARACTERS", 100)
    memory.remember_many([f"{number} " * 60 for number in range(3)])
    out, back = [], []
    other.load(io.StringIO(exported(memory, dataset="main", progress=out.append)), progress=back.append)
    assert {step.done for step in out} == {step.done for step in back} == {1, 2, 3}
    assert out[0].remaining == 2


def test_a_failed_export_leaves_the_old_file(memory, tmp_path):
    memory.remember("A note.")
    file = tmp_path / "export.jsonl"
    file.write_text("old")
    with pytest.raises(ZeroDivisionError):
        memory.export(file, progress=lambda progress: 1 / 0)
    assert [(found.name, found.read_text()) for found in tmp_path.iterdir()] == [("export.jsonl", "old")]


class Failing(HashEmbedder):
    def embed(self, texts, *, query=False):
        raise ModelError("The model is away.")


def test_no_embedder_is_needed_to_move_data(memory, open_memory, open_other):
    memory.remember("The kiln fires at dawn.")
    export = exported(open_memory(embedder=HashEmbedder(dimensions=16)))
    other = open_other(embedder=Failing())
    with pytest.warns(ReverieWarning, match="away"):
        other.load(io.StringIO(export))
    assert other.stats().unembedded == 1
    checks = {check.name: check.status for check in other.doctor().checks if check.status != "ok"}
    assert checks == {"pending": "warning", "embedder": "failed"}
    assert other.reembed(HashEmbedder()) == 1
    assert other.doctor().ok


def test_doctor_notices_another_embedder(memory, open_memory):
    memory.remember("A note.")
    health = open_memory(embedder=HashEmbedder(dimensions=16)).doctor()
    assert not health.ok
    assert "reembed" in health.checks[-1].advice


def test_backup_and_doctor_are_for_the_stores_owner(memory, tmp_path):
    for handle in memory.view(user="ana"), memory.view(dataset="main"), memory.view(scope="/a"):
        with pytest.raises(PermissionDenied):
            handle.backup(tmp_path / "copy.db")
        with pytest.raises(PermissionDenied):
            handle.doctor()


@pytest.mark.parametrize(
    ("fields", "lasts"),
    [({"pinned": True}, True), ({"pinned": True, "key": "diet"}, True), ({"kind": "message"}, True), ({}, False)],
)
def test_a_version_1_session_lasts_if_it_has_a_pinned_note_or_a_message(memory, clock, fields, lasts):
    now, deadline = clock().isoformat(), (clock() + timedelta(days=7)).isoformat()
    lines = [
        {"type": "header", "format": "reverie", "version": 1},
        {"type": "session", "owner": "admin", "name": "chat", "idle_until": deadline},
        {"type": "record", "id": "one", "text": "No nuts.", "author": "admin", "at": now, "recorded_at": now} | fields,
        {"type": "end"},
    ]
    assert memory.load(io.StringIO("\n".join(map(json.dumps, lines)))).added == 1
    memory.remember("A hunch.", session="chat")
    clock.advance(days=8)
    assert [session.id for session in memory.sessions()] == (["chat"] if lasts else [])


def test_the_async_handle_moves_data_too(url, other, tmp_path):
    async def move():
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory:
            await memory.remember("A note.")
            return await memory.export(tmp_path / "export.jsonl")

    assert asyncio.run(move()) == other.load(tmp_path / "export.jsonl").added == 1
