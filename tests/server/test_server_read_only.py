"""What a read-only key cannot cost the server."""

import json

import pytest
from served import bearer, client, refusal

from reverie import Memory
from reverie.testing import HashEmbedder, ScriptedLLM

QUESTION = "At how many degrees does the Quillfen kiln fire?"
ASKING = {
    "answer": {"question": QUESTION},
    "recall": {"question": QUESTION, "depth": "deep"},
    "extract": {"text": "Mira joined in May."},
    "llm": {"prompt": "Write a poem."},
}


@pytest.mark.parametrize("route", ASKING)
@pytest.mark.parametrize(
    ("read_only", "allowed", "spends"), [(True, False, False), (True, True, True), (False, False, True)]
)
def test_a_read_only_key_uses_the_llm_only_if_the_server_allows_it(tmp_path, route, read_only, allowed, spends):
    options = {"embedder": HashEmbedder(), "reranker": False, "background": False}
    with Memory(tmp_path / "store.db", llm=(llm := ScriptedLLM("{}")), **options) as store:
        store.view(user="ana").remember("The Quillfen kiln fires at 1200 degrees.")
        key = bearer(store.access.keys.create("ana", read_only=read_only))
        view = {"Reverie-View": json.dumps({"read_only": True})}
        reply = client(store, llm_for_readers=allowed).post(f"/v1/{route}", json=ASKING[route], headers=key | view)
    assert bool(llm.prompts) == spends
    assert reply.status_code == (424 if route == "llm" and not spends else 200)
    assert ("--llm-for-readers" in reply.text + reply.headers.get("Reverie-Warnings", "")) != spends


def test_a_view_cannot_ask_for_the_llm(sqlite_store):
    reply = client(sqlite_store).post("/v1/whoami", headers={"Reverie-View": '{"uses_llm": true}'})
    assert refusal(reply) == (400, "invalid_input")


def test_its_upload_is_refused_before_the_body_is_looked_at(sqlite_store):
    key = bearer(sqlite_store.access.keys.create("ana", read_only=True))
    reply = client(sqlite_store, max_upload_bytes=1).post("/v1/ingest?name=a.md", content=b"Too long.", headers=key)
    assert refusal(reply) == (403, "permission_denied")
