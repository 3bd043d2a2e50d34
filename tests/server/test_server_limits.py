"""What the server refuses, and what it says of itself."""

import asyncio
import json
import logging

import pytest
from served import bearer, client, refusal

from reverie import InvalidInput, RateLimited
from reverie._protocol.recall import Recall
from reverie._protocol.wire.routes import ROUTES
from reverie._transport import local
from reverie.server import Settings, create_app, listen
from reverie.server._middleware import Throttle
from reverie.server._settings import BURST_SECONDS, MAX_DEPTH

INVALID, DENIED = (400, "invalid_input"), (403, "permission_denied")


@pytest.fixture
def http(sqlite_store):
    return client(sqlite_store, hosts=["Memory.example"], origins=["https://app.example"], max_body_bytes=10_000)


@pytest.mark.parametrize("host", ["localhost:8765", "127.0.0.1", "[::1]:8765", "MEMORY.example:443"])
def test_its_own_names_are_answered(http, host):
    assert http.get("/v1/whoami", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.example", "a@localhost", ""])
def test_another_host_is_refused_on_every_path(http, host):
    for path in ("/v1/whoami", "/", "/metrics", "/mcp"):
        assert refusal(http.get(path, headers={"Host": host})) == DENIED


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://localhost:3000", "http://app.example"])
def test_another_origin_is_refused_even_with_a_key(http, origin):
    assert refusal(http.post("/v1/remember", json={"text": "Hi"}, headers={"Origin": origin})) == DENIED
    assert http.post("/v1/datasets").json() == []


def test_an_allowed_origin_passes_its_preflight(http):
    asking = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    assert http.options("/v1/recall", headers=asking).headers["Access-Control-Allow-Origin"] == "https://app.example"


@pytest.mark.parametrize(
    "body",
    [
        b'{"question": "a", "datasett": "b"}',
        b'{"question": 1}',
        b'{"question": "a", "limit": NaN}',
        b'{"question": "\xff"}',
        b"[]",
        b"{",
        '{"question": "a"}'.encode("utf-16"),
    ],
)
def test_a_body_that_does_not_fit_is_refused(http, body):
    assert refusal(http.post("/v1/recall", content=body)) == INVALID


def test_wrong_routes_methods_and_queries_have_the_same_shape_of_error(http):
    assert refusal(http.get("/nowhere")) == refusal(missed := http.post("/v1/recal")) == (404, "not_found")
    assert "'recall'" in missed.text
    assert refusal(http.get("/v1/recall")) == refusal(http.post("/health")) == (405, "invalid_input")
    assert refusal(http.post("/v1/forget?dry_run=true", json={"everything": True})) == INVALID


@pytest.mark.parametrize("path", ["/v1/remember", "/mcp"])
def test_deep_nesting_is_refused(http, path):
    reply = http.post(path, content='{"text": "\\\\", "metadata": ' + "[" * MAX_DEPTH + "]" * MAX_DEPTH + "}")
    assert refusal(reply) == INVALID
    assert f"{MAX_DEPTH} levels" in reply.text


def test_brackets_in_a_text_are_not_nesting(http):
    assert http.post("/v1/remember", json={"text": 'He said \\" and "' + "[{" * MAX_DEPTH}).status_code == 200


@pytest.mark.parametrize("path", ["/v1/remember", "/v1/ingest", "/mcp"])
@pytest.mark.parametrize(("declared", "chunks_read"), [({"Content-Length": "5000"}, 0), ({}, 3)])
def test_an_endless_body_is_refused_without_being_read_on(sqlite_store, path, declared, chunks_read):
    app = create_app(sqlite_store, Settings.of(max_body_bytes=2_500, max_upload_bytes=2_500))
    headers = {"Host": "localhost", **bearer(sqlite_store.access.keys.create("ana")), **declared}
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"name=a" * (path == "/v1/ingest")}
    scope["headers"] = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    read, sent = [], []

    async def receive():
        read.append(1)
        return {"type": "http.request", "body": b" " * 1_000, "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope, receive, send))
    assert (sent[0]["status"], json.loads(sent[1]["body"])["error"]["code"]) == (413, "too_large")
    assert len(read) == chunks_read


def test_a_key_over_its_rate_is_told_when_to_return_and_holds_up_no_other(sqlite_store):
    http = client(sqlite_store, rate=0.001)
    assert http.get("/v1/whoami").status_code == 200
    assert refusal(reply := http.get("/v1/whoami")) == (429, "rate_limited")
    assert 1 < int(reply.headers["Retry-After"]) <= 1000
    assert http.get("/v1/whoami", headers=bearer(sqlite_store.access.keys.create("ben"))).status_code == 200


def test_the_rate_allows_a_burst_and_then_refills():
    now = 0.0
    throttle = Throttle(2, lambda: now)
    for allowed in (2 * BURST_SECONDS, 2):
        for _ in range(allowed):
            throttle.take("key")
        with pytest.raises(RateLimited):
            throttle.take("key")
        now += 1


def test_health_stays_and_readiness_goes_when_the_store_does(sqlite_store, tmp_path):
    http = client(sqlite_store, None)
    assert (http.get("/health").status_code, http.get("/ready").status_code) == (200, 200)
    sqlite_store.close()
    assert http.get("/health").status_code == 200
    assert refusal(reply := http.get("/ready")) == (503, "store_unavailable")
    assert tmp_path.name not in reply.text


def test_metrics_and_logs_hold_nothing_that_a_client_chose(http, caplog, monkeypatch):
    def broken(runtime, caller, request):
        raise KeyError(request.question)

    caplog.set_level(logging.INFO, "reverie.server")
    monkeypatch.setitem(local.OPERATIONS, Recall, broken)
    http.post("/v1/remember", json={"text": "Quillfen", "dataset": "Quillfen"})
    http.post("/v1/Quillfen?Quillfen", json={"Quillfen": 1})
    http.get("/v1/whoami", headers=bearer("Quillfen"))
    assert refusal(failed := http.post("/v1/recall", json={"question": "Quillfen"})) == (500, "error")
    metrics = http.get("/metrics").text
    log = "\n".join(record.getMessage() for record in caplog.records if record.name == "reverie.server")
    assert 'reverie_requests_total{route="/v1/remember",status="200"} 1.0' in metrics
    assert "/v1/recall 500" in log
    assert "KeyError at test_server_limits.py" in log
    for secret in ("Quillfen", http.headers["Authorization"][-64:]):
        assert secret not in metrics + log + failed.text


def test_the_document_describes_every_route(http):
    paths = http.get("/openapi.json").json()["paths"]
    assert {path for path in paths if path.startswith("/v1/")} == {f"/v1/{name}" for name in [*ROUTES, "ingest"]}


@pytest.mark.parametrize("wrong", [{"hosts": "*"}, {"origins": "app.example"}, {"rate": -1}, {"max_body_bytes": 0}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        Settings.of(**wrong)


def test_it_listens_on_loopback_and_says_when_the_port_is_taken():
    listener, url = listen()
    with listener, pytest.raises(InvalidInput, match="choose another"):
        listen(port=listener.getsockname()[1])
    assert url.startswith("http://127.0.0.1:")
