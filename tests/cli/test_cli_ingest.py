import json

import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    (folder / "ports.txt").write_text("The gateway listens on port 8443.\n")
    (folder / "blob.txt").write_bytes(bytes(range(256)) * 8)
    monkeypatch.chdir(tmp_path)
    return folder


def test_a_folder_is_reported_cited_and_forgotten(cli, folder):
    assert cli.ok("ingest", "in").splitlines()[-1] == "1 added, 1 skipped; 1 passage written"
    assert "from ports.txt, line 1" in cli.ok("recall", "gateway port")
    assert cli.json("ingest", "in")["counts"]["unchanged"] == 1
    assert cli.ok("forget", "--source", "in/ports.txt", "--yes") == "forgot 1 record\n"


def test_a_bad_file_that_was_named_fails_and_the_rest_are_stored(cli, folder):
    result = cli("--json", "ingest", "in/blob.txt", "nothing.md", "in/ports.txt")
    outcomes = [(file["outcome"], file["reason"]) for file in json.loads(result.out)["files"]]
    assert (result.status, outcomes) == (1, [("failed", "binary"), ("failed", "not_found"), ("added", None)])


def test_a_broken_line_on_standard_input_shows_in_the_status(cli):
    result = cli("ingest", "-", "--name", "log.jsonl", stdin=b'{"a": 1}\n{"a":\n{"a": 3}\n')
    assert (result.status, len(cli.texts())) == (1, 2)
    assert "log.jsonl, line 2: " in result.out


def test_prune_retires_a_deleted_file(cli, folder):
    cli.ok("ingest", "in")
    (folder / "ports.txt").unlink()
    assert "1 pruned" in cli.ok("ingest", "in", "--prune")
    assert cli.texts() == []


def test_usage_and_store_errors_are_one_line(cli, folder):
    assert "name the files" in cli.error("ingest", typed=b"", status=2)
    cli.ok("ingest", "in")
    assert "read-only" in cli.error("ingest", "in", "--read-only")
