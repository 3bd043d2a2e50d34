import json

import pytest

STORE = {
    "items": [{"id": "1", "text": "Marta has the spare key."}, {"id": "2", "text": "Visitors park on level two."}],
    "questions": [{"text": "Who has the spare key?", "group": "people", "evidence": ["1"]}],
}


@pytest.fixture
def command(tmp_path):
    (tmp_path / "set.jsonl").write_text(json.dumps(STORE) + "\n")
    return "eval", "retrieval", tmp_path / "set.jsonl", "--cache", tmp_path / "cache.db"


def test_the_report_shows_groups_and_baselines_without_touching_the_users_store(cli, command, store):
    rows = [line.split() for line in cli.ok(*command).splitlines()]
    assert ["recall@10", "questions", "Reverie", "BM25", "vectors"] in rows
    assert rows.count(["people", "1", "1.000", "1.000", "1.000"]) == 2
    assert not store.exists()
    assert command[-1].exists()


def test_json_holds_the_chosen_k_and_five(cli, command):
    report = cli.json(*command, "--k", 1)
    assert report["overall"]["recall"]["keywords"] == {"1": 1.0, "5": 1.0}
    assert report["groups"] == {"people": report["overall"]}


def test_a_named_store_is_left_as_it_was(cli, command, store):
    cli.remember("Mine")
    before = cli.json("datasets")
    cli.ok(*command, "--url", store)
    assert cli.json("datasets") == before


def test_a_bad_line_stops_the_run_before_any_work(cli, command):
    command[2].write_text(json.dumps(STORE) + "\n{broken\n")
    assert "line 2" in cli.error(*command)
    assert not command[-1].exists()


def test_a_model_that_cannot_load_gives_no_figures(cli, command, broken_model):
    result = cli(*command, "--embedder", broken_model)
    assert (result.status, result.out) == (1, "")


def test_confidence_is_scored_with_unanswerable_and_foreign_questions(cli, command, tmp_path):
    stranger = {"text": "How do volcanoes form?", "evidence": []}
    command[2].write_text(json.dumps(STORE | {"questions": [*STORE["questions"], stranger]}))
    (tmp_path / "other.jsonl").write_text(json.dumps({"items": [], "questions": [stranger]}))
    command = *command, "--depth", "fast", "--foreign", tmp_path / "other.jsonl"
    report = cli.json(*command)
    assert (report["depth"], report["auroc"], report["foreign_doubted"]) == ("fast", 1, 1)
    assert "calibration error@10" in cli.ok(*command)
