"""The real openai SDK against a server on loopback."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from reverie import Memory
from reverie._models.embedder.protocol import embed_documents, spec_of
from reverie.embedders import EndpointEmbedder, HashEmbedder, load_embedder
from reverie.errors import InvalidInput, MissingExtra, ModelError

KEY = "sk-not-a-real-key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "authorization": self.headers["Authorization"]})
        if self.server.silent:
            self.server.closing.wait()
            return
        vectors = HashEmbedder(request.get("dimensions", 16)).embed(request["input"]).tolist()
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        status, reply = self.server.replies.pop(0) if self.server.replies else (200, {"data": data[::-1]})
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies, server.silent, server.closing = [], [], False, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def test_a_spec_takes_its_address_and_key_from_the_environment(server):
    embedder = load_embedder("openai:small")
    assert (embedder.name, server.requests) == ("openai:small", [])
    embedder.embed(["a"])
    assert embedder.dimensions == 16
    assert [(sent["model"], sent["authorization"]) for sent in server.requests] == [("small", f"Bearer {KEY}")]


def test_texts_go_in_batches_and_come_back_in_order(server):
    texts = list("abcde")
    np.testing.assert_allclose(EndpointEmbedder("small", batch_size=2).embed(texts), HashEmbedder(16).embed(texts))
    assert [len(sent["input"]) for sent in server.requests] == [2, 2, 1]


def test_a_long_text_is_sent_to_its_last_word(server):
    (windows,) = embed_documents(EndpointEmbedder("small"), ["word " * 1000 + "zebra"])
    assert len(windows) > 1
    assert server.requests[-1]["input"][-1].endswith("zebra")


def test_shortened_vectors_are_another_model():
    embedder = EndpointEmbedder("small", dimensions=8)
    assert (embedder.name, embedder.embed(["a"]).shape) == ("openai:small@8", (1, 8))


def test_a_local_server_needs_no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert EndpointEmbedder("small").dimensions == 16


def test_an_address_given_in_code_is_never_reduced_to_a_spec(server):
    assert spec_of(EndpointEmbedder("small", base_url=server.url)) is None


def test_a_rate_limit_is_retried(server):
    server.replies = [(429, {})]
    assert EndpointEmbedder("small").embed(["a"]).shape == (1, 16)


def test_the_key_shows_in_no_repr_or_message(server):
    server.replies = [(401, {"error": {"message": f"Incorrect key {KEY}"}})]
    embedder = EndpointEmbedder("small", api_key=KEY)
    with pytest.raises(ModelError, match="401") as caught:
        embedder.embed(["a"])
    assert KEY not in repr(embedder) + str(caught.value)


@pytest.mark.parametrize(
    "reply",
    [{}, "text", {"data": []}, {"data": [{"index": 5, "embedding": [1]}]}, {"data": [{"index": 0, "embedding": None}]}],
)
def test_a_malformed_reply_is_a_model_error(server, reply):
    server.replies = [(200, reply)]
    with pytest.raises(ModelError):
        EndpointEmbedder("small").embed(["a"])


def test_a_server_that_never_answers_times_out(server):
    server.silent = True
    with pytest.raises(ModelError, match="timed out"):
        EndpointEmbedder("small", timeout=0.2, retries=0).embed(["a"])


@pytest.mark.parametrize("option", [{"timeout": None}, {"timeout": float("inf")}, {"batch_size": 0}, {"retries": -1}])
def test_a_bad_option_is_refused(option):
    with pytest.raises(InvalidInput, match=next(iter(option))):
        EndpointEmbedder("small", **option)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(MissingExtra, match=r"\[openai\]"):
        load_embedder("openai:small")


def test_a_store_that_used_its_own_server_does_not_fall_back_to_openai(tmp_path, monkeypatch):
    with Memory(tmp_path / "store.db", embedder="openai:tiny") as memory:
        memory.remember("The attic is dry.")
    with Memory(tmp_path / "store.db") as memory:
        assert memory.recall("attic", method="vectors")[0].text == "The attic is dry."
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.delenv("OPENAI_API_KEY")  # So that nothing is sent even if this fails.
    with Memory(tmp_path / "store.db") as memory, pytest.raises(ModelError, match="which is not set"):
        memory.remember("The cellar is damp.")
