"""What a client is told when the fault is the server's, or the request's method."""

import pytest
from served import client, refusal

from reverie import StoreError
from reverie._store.database import Store
from reverie.cli import main

TOOL = {"name": "remember", "arguments": {"text": "The kiln is hot."}}
WRITES = {
    "/v1/remember": {"json": TOOL["arguments"]},
    "/v1/ingest?name=a.md": {"content": b"The kiln is hot."},
    "/mcp": {"json": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": TOOL}},
}


@pytest.mark.parametrize("path", WRITES)
@pytest.mark.parametrize(("failure", "told"), [(StoreError, "reverie doctor"), (RuntimeError, "failed unexpectedly")])
def test_a_failure_is_logged_and_no_interface_names_the_store(sqlite_store, monkeypatch, caplog, path, failure, told):
    def broken(*_, **__):
        raise failure("cannot write to /srv/secret.db")

    http = client(sqlite_store)
    monkeypatch.setattr(Store, "write", broken)
    reply = http.post(path, headers={"Accept": "application/json, text/event-stream"}, **WRITES[path])
    assert told in reply.text
    assert f"{failure.__name__} at" in caplog.text
    assert "secret" not in reply.text + caplog.text


@pytest.mark.parametrize("path", ["/mcp", "/v1/recall"])
def test_a_wrong_method_is_told_the_right_one(sqlite_store, path):
    reply = client(sqlite_store).get(path)
    assert refusal(reply) == (405, "invalid_input")
    assert "takes POST" in reply.text


def test_serve_says_so_when_the_environment_names_a_server(monkeypatch, capsys, listener):
    with listener.serving(None) as url:
        monkeypatch.setenv("REVERIE_URL", url)
        assert main(["serve", "--port", "0"]) == 2
    assert "REVERIE_URL names a server" in capsys.readouterr().err
