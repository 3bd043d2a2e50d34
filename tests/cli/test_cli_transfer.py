import json
import sqlite3
from contextlib import closing


def test_export_pipes_into_load(cli, tmp_path):
    cli.remember("Łódź → склад 📦")
    export, other = cli.ok("export"), tmp_path / "other.db"
    assert cli.ok("load", "--url", other, stdin=export.encode()) == "loaded 1 record\n"
    assert cli.json("load", "-", "--url", other, stdin=export.encode())["existing"] == 1
    assert cli.ok("export", "-", "--url", other) == export


def test_one_dataset_moves_through_a_file(cli, tmp_path, monkeypatch):
    cli.remember("Left behind.")
    cli.remember("Moved.", "--dataset", "acme")
    file = tmp_path / "acme.jsonl.gz"
    with monkeypatch.context() as patch:
        patch.setenv("REVERIE_EMBEDDER", str(tmp_path / "no-such-model"))
        assert cli.ok("export", file, "--dataset", "acme") == f"exported 1 record to {file}\n"
    cli.ok("load", file, "--dataset", "copy")
    assert cli.texts("--dataset", "copy") == ["Moved."]


def test_a_bad_line_is_named_and_fails_the_command(cli):
    cli.remember("A note.")
    assert "line 3: kind" in cli.error("load", stdin=cli.ok("export").replace('"fact"', '"fcat"').encode())
    assert "name the file" in cli.error("load", typed=b"", status=2)


def test_a_mistyped_store_is_not_exported_as_an_empty_one(cli, store, tmp_path):
    for command in ["export"], ["backup", tmp_path / "copy.db"], ["doctor"]:
        assert "does not exist" in cli.error(*command)
    assert not store.exists()


def test_a_backup_is_a_store(cli, tmp_path):
    cli.remember("A note.")
    copy = tmp_path / "copy.db"
    assert cli.ok("backup", copy).startswith("copied ")
    assert "--overwrite" in cli.error("backup", copy)
    cli.ok("backup", copy, "--overwrite")
    assert cli.texts("--url", copy) == ["A note."]


def test_doctors_exit_status_shows_a_failure_and_its_advice_mends_it(cli, store, tmp_path):
    cli.remember("A note.")
    assert "failed" not in cli.ok("doctor")
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("DELETE FROM postings")
    result = cli("doctor")
    assert result.status == 1
    assert "failed  keywords" in result.out
    assert "reverie export" in result.out
    assert json.loads(cli("doctor", "--json").out)["ok"] is False

    cli.ok("load", "--url", tmp_path / "new.db", stdin=cli.ok("export").encode())
    cli.ok("doctor", "--url", tmp_path / "new.db")
