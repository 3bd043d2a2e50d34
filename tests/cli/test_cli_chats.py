import json

import pytest

pytestmark = pytest.mark.reads_chats


def test_a_profile_is_shown_corrected_and_put_in_a_context(cli):
    cli.remember("I live in Chicago, any good parks?", "--kind", "message", "--at", "2025-01-10")
    assert "> I live in Chicago (2025-01-10)" in cli.ok("profile")
    [fact] = cli.json("profile")["facts"]
    assert fact["id"] in cli.ok("profile", "--ids")
    cli.ok("update", fact["id"], "I live in Evanston")
    assert "Chicago (outdated by [" in cli.ok("context", "parks in Chicago")
    cli.ok("forget", cli.json("profile")["facts"][0]["id"])
    assert "nothing is known" in cli("profile").err


def test_chats_are_scored(cli, tmp_path):
    texts = ["I live in Chicago.", "I moved to New York.", "I play the cello."]
    items = [{"id": n, "text": text, "kind": "message", "at": f"2025-0{n + 1}-01"} for n, text in enumerate(texts)]
    questions = [
        {"text": "Do I live in Chicago?", "group": "changed", "evidence": [1], "stale": [0]},
        {"text": "Do I play the cello?", "group": "changed", "evidence": [0], "stale": [2]},
        {"text": "Do I live in Chicago?", "group": "kept", "evidence": [0]},
    ]
    store = {"items": items, "questions": questions, "profile": {"has": ["Cello", "tuba"], "not": ["chicago"]}}
    (file := tmp_path / "lives.jsonl").write_text(json.dumps(store))
    measures = cli.json("eval", "chats", file)["measures"]
    assert [(one["count"], one["total"]) for one in measures.values()] == [
        (1, 2),
        (1, 2),
        (1, 1),
        (1, 1),
        (1, 2),
        (0, 1),
    ]
    file.write_text(json.dumps(store | {"questions": [questions[0] | {"stale": [7]}]}))
    assert "the stale turn '7'" in cli.error("eval", "chats", file)
