"""Unchanged text keeps its record through edits and moves, and what was deleted, corrected or forgotten stays so."""

import io
import json
import os
import shutil
from datetime import timedelta

import pytest

from reverie import Memory

MANUAL = "# Ferry\n\n## Fares\n\nA single ticket costs 4 euros.\n\n## Pets\n\nDogs travel on the upper deck.\n"
CREW = "The night crew of the ferry meets at the north quay at ten, and the harbour master hands out the radios.\n"


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").joinpath("staff").mkdir(parents=True)
    (folder / "manual.md").write_text(MANUAL)
    (folder / "staff" / "crew.txt").write_text(CREW)
    return folder


@pytest.fixture
def local():
    """One store is enough for what is decided beside the files."""
    with Memory(":memory:", embedder="hash") as memory:
        yield memory


def ids(memory):
    return {record.text: (record.id, record.at) for record in memory.list()}


def sources(memory, **options):
    return sorted({record.source for record in memory.list(**options)})


def outcomes(report):
    return {os.path.basename(file.source): file.outcome for file in report.files}  # noqa: PTH119


def rewrite(old, new, text):
    """As an editor saves a file: another file takes its place."""
    new.write_text(text)
    old.unlink()


def test_text_that_moves_down_keeps_its_id_date_and_links_and_cites_its_new_line(memory, docs, clock, new_url):
    memory.ingest(manual := docs / "manual.md")
    before, fare = ids(memory), memory.recall("single ticket")[0]
    relation = memory.graph.relate("Ticket", "costs", value="4 euros", evidence=[fare.id])
    clock.advance(days=1)
    manual.write_text("\n" + MANUAL)
    [file] = memory.ingest(manual).files
    assert (file.outcome, file.added, file.retired) == ("updated", 0, 0)
    assert before.items() <= ids(memory).items()
    assert memory.get(relation.id).status == "current"
    assert memory.get(fare.id).citation == "manual.md, Ferry > Fares, line 6"
    memory.export(exported := io.StringIO())
    with Memory(new_url(), embedder="hash") as other:
        other.load(io.StringIO(exported.getvalue()))
        for store in memory, other:
            assert [record.id for record in store.list(where={"line": 6})] == [fare.id]
            assert list(store.list(where={"line": 5})) == []


def test_rows_keep_their_ids_when_they_move_across_batches(memory, tmp_path):
    rows = [f"bolt {number % 505},bin {number % 505}\n" for number in range(510)]
    (path := tmp_path / "parts.csv").write_text("part,bin\n" + "".join(rows))
    memory.ingest(path)
    before = {record.id for record in memory.list()}
    path.write_text("part,bin\nwasher,bin 0\n" + "".join(reversed(rows[:-1])))
    [file] = memory.ingest(path).files
    after = {record.id: record for record in memory.list()}
    assert (file.added, file.retired, len(before & after.keys())) == (1, 1, 509)
    lines = [""] * 2 + path.read_text().splitlines()[1:]
    assert all(one.text == "part: {}\nbin: {}".format(*lines[one.metadata["row"]].split(",")) for one in after.values())


def test_conversations_in_a_file_keep_their_ids_below_a_new_line(memory, tmp_path):
    chats = [json.dumps({"messages": [{"role": "user", "content": text}]}) + "\n" for text in ("Ahoy", "Anchor")]
    (path := tmp_path / "chats.jsonl").write_text("".join(chats))
    memory.ingest(path)
    before = ids(memory)
    path.write_text("\n" + "".join(chats))
    memory.ingest(path)
    assert (ids(memory), len({record.thread for record in memory.list()})) == (before, 2)


@pytest.mark.parametrize("again", ["folder", "file"])
def test_a_renamed_file_keeps_its_ids_and_is_forgotten_whole_by_its_new_path(memory, docs, again):
    (old := docs / "staff" / "crew.txt").write_text(CREW.replace("ten", "nine"))
    memory.ingest(docs)
    old.write_text(CREW)
    memory.ingest(docs)
    before, new = ids(memory), old.rename(docs / "rota.txt")
    assert outcomes(memory.ingest(docs if again == "folder" else new))["rota.txt"] == "moved"
    record = memory.recall("night crew")[0]
    assert (ids(memory), record.citation, record.title) == (before, "rota.txt, line 1", "rota")
    new.write_text("\n" + CREW)
    assert (memory.ingest(new).files[0].added, memory.get(record.id).title) == (0, "rota")
    assert memory.forget(source=new) == 2
    assert sources(memory, status="all") == [str(docs / "manual.md")]


@pytest.mark.parametrize("move", [os.rename, lambda old, new: (shutil.copytree(old, new), shutil.rmtree(old))])
def test_the_ingested_folder_is_followed_with_its_edits_and_deletions(local, docs, move):
    for name in "abcd":
        (docs / f"{name}.txt").write_text(f"Berth {name}.")
    local.ingest(docs)
    before = ids(local)
    move(docs, moved := docs.with_name("handbook"))
    (moved / "a.txt").unlink()
    rewrite(moved / "b.txt", moved / "b.new", "Closed for dredging until spring.")
    (moved / "b.new").rename(moved / "b.txt")
    counts = local.ingest(moved).counts
    assert (counts["moved"], counts["pruned"], counts["added"]) == (5, 1, 0)
    assert before.keys() - dict(ids(local).items() & before.items()).keys() == {"Berth a.", "Berth b."}
    assert all(source.startswith(str(moved)) for source in sources(local))


def test_a_file_that_was_renamed_and_edited_is_followed_and_a_stranger_is_not(memory, docs):
    memory.ingest(docs)
    (docs / "staff" / "crew.txt").rename(docs / "rota.txt").write_text(CREW.replace("ten", "eleven"))
    rewrite(docs / "manual.md", docs / "menu.md", "# Menu\n\nSoup is served at noon.\n")
    assert outcomes(memory.ingest(docs)) == {"rota.txt": "moved", "menu.md": "added", "manual.md": "pruned"}
    assert memory.forget(source=docs / "rota.txt") == 2


@pytest.mark.parametrize("named", ["", "acme.txt"])
def test_a_deleted_files_successor_from_one_template_takes_neither_its_readers_nor_its_history(memory, tmp_path, named):
    (acme := tmp_path / "acme.txt").write_text(f"{CREW} Billed to Acme.")
    memory.ingest(tmp_path / named, scope="/acme")
    acme.unlink()  # First, so that its inode is free for the next file.
    (globex := tmp_path / "globex.txt").write_text(f"{CREW} Billed to Globex.")
    assert outcomes(memory.ingest(tmp_path)) == {"globex.txt": "added", "acme.txt": "pruned"}
    assert sources(memory.view(scope="/acme"), status="all") == [str(acme)]
    assert (memory.forget(source=globex), sources(memory, status="all")) == (1, [str(acme)])


def test_a_loaded_file_is_not_taken_for_one_that_differs_only_at_its_end(local, tmp_path):
    rows = "part,bin\n" + "".join(f"bolt {number},{number}\n" for number in range(101))
    (acme := tmp_path / "acme.csv").write_text(rows + "Acme,1\n")
    local.ingest(acme)
    local.export(exported := io.StringIO())
    rewrite(acme, tmp_path / "globex.csv", rows + "Globex,1\n")
    with Memory(":memory:", embedder="hash") as other:
        other.load(io.StringIO(exported.getvalue()))
        assert outcomes(other.ingest(tmp_path)) == {"globex.csv": "added", "acme.csv": "pruned"}


def test_a_file_that_is_renamed_onto_another_takes_its_place(local, docs):
    (draft := docs / "draft.txt").write_text("The crew now meets at the south quay.")
    local.ingest(docs)
    record = local.recall("south quay")[0]
    crew = draft.replace(docs / "staff" / "crew.txt")
    local.ingest(docs)
    assert [one.id for one in local.list() if "quay" in one.text] == [record.id]
    assert local.forget(source=crew) == 2


def test_a_deleted_file_stops_answering_and_stays_in_history(memory, docs, clock):
    memory.ingest(docs)
    before = clock()
    clock.advance(days=1)
    shutil.rmtree(docs / "staff")
    assert outcomes(memory.ingest(docs))["crew.txt"] == "pruned"
    assert "quay" not in memory.recall("night crew").context()
    assert memory.recall("night crew", as_of=before)[0].text == CREW.strip()
    (docs / "manual.md").unlink()
    assert outcomes(memory.ingest([docs / "manual.md", docs / "typo.md"])) == {
        "manual.md": "pruned",
        "typo.md": "failed",
    }
    assert sources(memory) == []


def test_a_copy_and_a_temporary_files_successor_retire_nothing(local, docs, tmp_path):
    local.ingest(docs)
    assert local.ingest(shutil.copytree(docs, tmp_path / "copy")).counts["added"] == 2
    for number in range(2):
        (download := tmp_path / f"invoice-{number}.txt").write_text(f"{CREW} Invoice {number}.")
        local.ingest(download)
        download.unlink()
    assert len(sources(local)) == 6


def test_an_empty_mount_point_retires_nothing_until_asked(local, docs):
    local.ingest(docs)
    docs.rename(docs.with_name("unplugged"))
    assert outcomes(local.ingest(docs)) == {"docs": "failed"}
    docs.mkdir()
    assert (local.ingest(docs).counts["missing"], len(sources(local))) == (2, 2)
    assert (local.ingest(docs, prune=True).counts["pruned"], sources(local)) == (2, [])


@pytest.mark.parametrize("absent", ["machine", "disk"])
def test_files_of_another_machine_or_an_unmounted_disk_are_not_taken_for_gone(local, docs, monkeypatch, absent):
    with monkeypatch.context() as patch:
        if absent == "machine":
            patch.setattr("socket.gethostname", lambda: "another-laptop")
        else:
            patch.setattr("os.path.ismount", lambda path: path == docs / "staff")
        local.ingest(docs)
    (docs / "staff" / "crew.txt").rename(docs / "crew-copy.txt")
    assert outcomes(local.ingest(docs)) == {"crew-copy.txt": "added", "manual.md": "unchanged", "crew.txt": "missing"}


def test_a_folder_with_a_source_follows_its_files_wherever_it_is(local, docs):
    local.ingest(docs, source="ferry")
    before, moved = ids(local), docs.rename(docs.with_name("checkout"))
    (moved / "manual.md").rename(moved / "guide.md")
    (moved / "staff" / "crew.txt").unlink()
    assert outcomes(local.ingest(moved, source="ferry")) == {"guide.md": "moved", "crew.txt": "pruned"}
    assert ids(local).items() < before.items()


def test_loaded_records_are_followed_by_their_words(memory, docs, new_url):
    memory.ingest(docs)
    memory.export(exported := io.StringIO())
    with Memory(new_url(), embedder="hash") as other:
        other.load(io.StringIO(exported.getvalue()))
        assert other.ingest(docs.rename(docs.with_name("handbook"))).counts["moved"] == 2
        assert ids(other) == ids(memory)


def test_streams_of_one_name_both_stay_unless_a_source_makes_them_one(memory):
    for text in "Acme pays in 30 days.", "Globex pays in 60 days.", "Acme pays in 30 days.":
        memory.ingest(io.StringIO(text), name="contract.txt")
        memory.ingest(io.StringIO(text.replace("pays", "ships")), name="contract.txt", source="shipping")
    assert sorted(ids(memory)) == ["Acme pays in 30 days.", "Acme ships in 30 days.", "Globex pays in 60 days."]
    assert memory.recall("Globex pays")[0].citation == "contract.txt, line 1"
    assert memory.forget(source="contract.txt") == 2


def test_a_correction_lasts_until_the_file_changes_that_passage(memory, docs):
    memory.ingest(manual := docs / "manual.md")
    fixed = memory.update(memory.recall("single ticket")[0].id, text="A single ticket costs 5 euros.").id
    for text in MANUAL, "\n" + MANUAL.replace("upper", "lower"):
        manual.write_text(text)
        memory.ingest(manual)
        assert [record.id for record in memory.list() if "ticket" in record.text] == [fixed]
    manual.write_text(MANUAL.replace("4 euros", "6 euros"))
    memory.ingest(manual)
    assert [record.text[-8:] for record in memory.list() if "ticket" in record.text] == ["6 euros."]


def test_a_forgotten_or_expired_passage_is_not_brought_back_by_an_unchanged_file(memory, docs, clock):
    memory.ingest(docs / "manual.md")
    memory.ingest(docs / "staff", expires=timedelta(days=1))
    memory.forget(memory.recall("single ticket")[0].id)
    clock.advance(days=2)
    (docs / "manual.md").rename(docs / "guide.md")
    for options in {}, {"scope": "/ferry"}, {"private": True}:
        memory.ingest(docs, **options)
        assert [record.text[-11:] for record in memory.list()] == ["upper deck."]


def test_a_forgotten_passage_stays_out_of_an_edited_file_until_the_file_is_forgotten(memory, tmp_path):
    def rows():
        return sorted(record.text.split()[1] for record in memory.list())

    (crew := tmp_path / "crew.csv").write_text("name,cabin\nInes,1\nOlaf,2\nPia,3\n")
    memory.ingest(crew)
    for record in list(memory.list())[1::-1]:
        memory.forget(record.id)
    crew.write_text("name,cabin\nRui,4\nInes,1\nOlaf,2\nPia,3\n")
    memory.ingest(crew := crew.rename(tmp_path / "staff.csv"), scope="/ferry")
    assert (rows(), memory.ingest(crew).files[0].outcome) == (["Pia", "Rui"], "unchanged")
    memory.forget(source=crew)
    memory.ingest(crew)
    assert rows() == ["Ines", "Olaf", "Pia", "Rui"]


def test_a_passage_forgotten_in_one_scope_is_stored_in_another(local, docs):
    east, west = local.view(scope="/east"), local.view(scope="/west")
    east.ingest(docs / "manual.md")
    east.forget(east.recall("single ticket")[0].id)
    assert west.ingest(docs / "manual.md").files[0].added == 2


def test_a_forgotten_message_stays_out_of_a_chat_that_grows_and_can_be_said_again(memory):
    chat = [{"role": "user", "content": text} for text in ("Hello.", "I am in cabin 9.", "Thanks.", "I am in cabin 9.")]
    memory.ingest(chat[:3], thread="desk")
    memory.forget(memory.recall("cabin")[0].id)
    memory.ingest(chat, thread="desk")
    assert [record.text for record in memory.list()] == ["Hello.", "Thanks.", "I am in cabin 9."]


def test_an_edited_file_keeps_its_order_through_an_export(local, docs, new_url):
    local.ingest(docs)
    (docs / "manual.md").write_text(MANUAL.replace("4 euros", "5 euros"))
    local.ingest(docs)
    local.export(export := io.StringIO())
    with Memory(new_url(), embedder="hash") as other:
        other.load(io.StringIO(export.getvalue()))
        assert set(outcomes(other.ingest(docs)).values()) == {"unchanged"}
