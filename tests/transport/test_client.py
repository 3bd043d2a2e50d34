"""A handle on a server: its key, what it refuses, and what it does when the network fails."""

import asyncio
import json
import socket
import threading
import traceback
from contextlib import ExitStack
from datetime import timedelta

import pytest
from starlette.datastructures import Headers
from starlette.responses import Response

import reverie
from reverie import AsyncMemory, InvalidInput, Memory, OutcomeUnknown, StoreError, StoreUnavailable, Unauthenticated
from reverie._transport import http
from reverie.cli import main
from reverie.server import Settings, create_app
from reverie.testing import HashEmbedder

LOST, SILENT = "the work is done and the connection breaks", "the work is done and no reply comes"


class Network:
    """Stands before a real app, and does to the next requests what `faults` says."""

    def __init__(self, app):
        self.app, self.faults, self.seen, self.ending = app, [], [], threading.Event()

    async def __call__(self, scope, receive, send):
        self.seen.append((scope["path"], Headers(scope=scope)))
        fault = self.faults.pop(0) if self.faults else self.app
        if fault not in (LOST, SILENT):
            return await fault(scope, receive, send)
        await self.app(scope, receive, lambda message: asyncio.sleep(0))
        if fault is SILENT:
            await asyncio.to_thread(self.ending.wait)
        return await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"9")]})


def refusal(status, code, **headers):
    return Response(json.dumps({"error": {"code": code, "message": "not now"}}), status, headers)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(http, "sleep", (taken := []).append)
    return taken


@pytest.fixture
def store(tmp_path):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as store:
        yield store


@pytest.fixture
def key(store):
    return store.access.keys.create("ana")


@pytest.fixture
def network(store, listener):
    network = Network(create_app(store, Settings(max_body_bytes=100_000)))
    with listener.serving(network) as network.url:
        yield network
        network.ending.set()


@pytest.fixture
def connect(network, key):
    with ExitStack() as handles:
        yield lambda **options: handles.enter_context(Memory(network.url, **{"api_key": key, **options}))


@pytest.fixture
def ana(connect):
    return connect()


@pytest.fixture
def nobody():
    """The URL of a port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def texts(memory):
    return [record.text for record in memory.list()]


def test_a_handle_acts_as_its_keys_user_and_no_other(ana, connect, store):
    assert ana.get(ana.remember("The kiln is hot.").id).author == ana.whoami().user == "ana"
    for become in (lambda: connect(user="admin"), lambda: ana.view(user="ben")):
        with pytest.raises(reverie.PermissionDenied):
            become()
    assert texts(connect(api_key=store.access.keys.create("admin"), user="ana")) == ["The kiln is hot."]


def test_a_read_only_key_makes_a_read_only_handle(connect, store):
    reader = connect(api_key=store.access.keys.create("ana", read_only=True))
    assert reader.whoami() == reverie.Identity("ana", read_only=True)
    for change in (lambda: reader.remember("New"), lambda: reader.view(read_only=False)):
        with pytest.raises(reverie.PermissionDenied, match="read-only"):
            change()


def test_the_environment_names_the_server_and_the_key(network, key, monkeypatch, tmp_path):
    for name, value in {"URL": f"{network.url}/v1/", "API_KEY": f"{key}\n", "EMBEDDER": "none", "LLM": "none"}.items():
        monkeypatch.setenv(f"REVERIE_{name}", value)
    with Memory() as memory:
        assert memory.whoami().user == "ana"
    with pytest.raises(InvalidInput, match="for a server"):
        Memory(tmp_path / "other.db", api_key=key)


def test_a_missing_wrong_or_revoked_key_is_told_at_once(ana, connect, store, key):
    store.access.keys.revoke(key)
    for call in (ana.stats, connect, lambda: connect(api_key=None), lambda: connect(api_key="guess")):
        with pytest.raises(Unauthenticated, match="key"):
            call()


def test_the_key_is_in_no_repr_or_message(ana, connect, network, key, nobody):
    shown = [repr(ana), repr(ana._handle), repr(AsyncMemory(network.url, api_key=key))]
    network.faults += [Response(f"Bad header: {key}", 400)]
    for call in (
        ana.stats,
        lambda: connect(api_key=f"{key}\r\nX: 1"),
        lambda: connect(api_key=key.encode()),
        lambda: Memory(nobody, api_key=key),
        lambda: Memory(network.url.replace("//", f"//ana:{key}@")),
        lambda: Memory(f"{network.url}?key={key}"),
    ):
        with pytest.raises(reverie.ReverieError) as caught:
            call()
        shown += traceback.format_exception(caught.value)
    assert key not in "".join(shown)


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port", "http://[::1", "http://127.0.0.1:0", "http:// a"])
def test_a_malformed_url_is_invalid_input(url):
    with pytest.raises(InvalidInput, match="URL"):
        Memory(url, api_key="key")


@pytest.mark.parametrize("timeout", [0, -1, float("inf"), float("nan"), "5", True])
def test_a_timeout_is_finite(nobody, timeout):
    with pytest.raises(InvalidInput, match="timeout"):
        Memory(nobody, api_key="key", timeout=timeout)


def test_what_belongs_to_the_server_is_refused(ana, connect, network, tmp_path):
    network.seen.clear()
    for name, value in {"embedder": HashEmbedder(), "llm": False, "reranker": False, "clock": print}.items():
        with pytest.raises(InvalidInput, match=f"{name} cannot be set by a client"):
            connect(**{name: value})
    for check in (lambda note: True), False:
        with pytest.raises(InvalidInput, match="server's process"):
            ana.policy(check=check)
    for call in (lambda: ana.reembed("hash"), lambda: ana.backup(tmp_path / "copy.db"), ana.access.keys.list):
        with pytest.raises(reverie.PermissionDenied, match="cannot be done over HTTP"):
            call()
    assert network.seen == []


@pytest.mark.parametrize("faults", [[LOST], [LOST, Response("Bad Gateway", 502), LOST]])
def test_a_write_whose_reply_is_lost_happens_once(ana, network, faults):
    network.seen.clear()
    network.faults += faults
    saved = ana.remember("Hello", kind="message")
    assert len(network.seen) == len(faults) + 1
    assert len({headers["Idempotency-Key"] for _, headers in network.seen}) == 1
    assert [record.id for record in ana.list()] == [saved.id]
    network.faults += faults
    assert ana.forget(saved.id) == 1


def test_a_step_runs_once_though_every_other_reply_is_lost(ana, network):
    done = []
    network.faults += [LOST, network.app] * 20
    with ana.run("refund", goal="Refund the order") as run:
        run.step("pay", lambda: done.append(1))
        run.observe("The order was refunded.")
        run.finish("Refunded.", success=True)
    info = ana.runs.get("refund")
    assert (done, info.status, info.resumes, len(info.observations)) == ([1], "succeeded", 0, 1)


def test_a_write_that_is_never_answered_has_an_unknown_outcome_and_a_read_has_none(ana, network):
    network.faults += [LOST] * 10
    with pytest.raises(OutcomeUnknown):
        ana.remember("Hello", kind="message")
    with pytest.raises(StoreUnavailable):
        ana.stats()
    assert texts(ana) == ["Hello"]


def test_a_server_that_hangs_is_asked_once_more(ana, network):
    connection = ana._handle.transport._connection
    connection._client().timeout = 0.2
    network.faults += [SILENT] * 3
    with pytest.raises(StoreUnavailable, match="no reply"):
        ana.stats()
    assert network.faults == [SILENT]


def test_a_server_that_is_down_is_unavailable(nobody, pauses):
    with pytest.raises(StoreUnavailable, match=nobody):
        Memory(nobody, api_key="key")
    assert sum(pauses) == pytest.approx(3.3)


def test_a_rate_limit_is_waited_out_but_not_for_ever(connect, network, pauses):
    ana, limited = connect(timeout=60), refusal(429, "rate_limited", **{"Retry-After": "25"})
    network.faults += [limited] * 2
    ana.remember("The kiln is hot.")
    network.faults += [limited] * 3
    with pytest.raises(reverie.RateLimited):
        ana.remember("The kiln is cold.")
    assert (pauses, texts(ana)) == ([25] * 4, ["The kiln is hot."])


def test_a_busy_store_is_tried_again_and_a_failed_model_call_is_not(ana, network):
    network.faults += [refusal(503, "store_unavailable", **{"Retry-After": "1"})]
    assert ana.stats().records == 0
    network.faults += [refusal(424, "model_error", **{"Retry-After": "1"})]
    with pytest.raises(reverie.ModelError, match="not now"):
        ana.stats()


def test_a_redirect_is_not_followed(ana, network):
    network.seen.clear()
    network.faults += [Response("", 307, {"Location": f"{network.url}/v1/stats"})]
    with pytest.raises(StoreError, match="redirect"):
        ana.stats()
    assert len(network.seen) == 1


@pytest.mark.parametrize(
    "reply",
    [
        Response("<html>"),
        Response("{}"),
        Response("[]"),
        Response("null"),
        Response("Not Found", 404),
        Response('{"error": "no"}', 400),
    ],
)
def test_another_kind_of_server_is_named_as_such(connect, network, reply):
    network.faults += [reply]
    with pytest.raises(StoreError, match="as a Reverie server would"):
        connect()


def test_loopback_goes_through_no_proxy(connect, nobody, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", nobody)
    assert connect().whoami().user == "ana"


@pytest.mark.parametrize("size", [200_000, 20_000_000])
def test_a_batch_over_the_servers_limit_is_refused_whole(ana, size):
    with pytest.raises(reverie.TooLarge, match="100,000 bytes"):
        ana.remember_many(["word " * 10_000] * (size // 50_000))
    assert texts(ana) == []


def test_files_larger_than_the_servers_limit_go_in_parts(ana, tmp_path):
    sections = [f"# Part {number}\n\n" + f"Kiln {number} is fired слід слід. " * 20 for number in range(200)]
    (tmp_path / "book.md").write_text("\n\n".join(sections), encoding="utf-8")
    assert ana.ingest(tmp_path / "book.md").ok
    assert ana.ingest(tmp_path / "book.md").counts["unchanged"] == 1
    count = ana.export(tmp_path / "all.jsonl")
    assert ana.forget(everything=True) == ana.load(tmp_path / "all.jsonl").added == count >= 200


def test_a_warning_reaches_the_client_that_caused_it(ana):
    ana.policy(require_verified=True, retention={"fact": timedelta(days=2)})
    with pytest.warns(reverie.ReverieWarning, match="left no episode"), ana.run("a", goal="Fire the kiln") as run:
        run.finish("Fired.", success=True)


def test_the_async_handle_reaches_a_server(network, key):
    async def use():
        async with AsyncMemory(network.url, api_key=key) as memory:
            await asyncio.gather(*(memory.remember(f"Kiln {n} is hot.", kind="message") for n in range(8)))
            return len(await memory.list()), (await memory.recall("Kiln 3"))[0].text

    assert asyncio.run(use()) == (8, "Kiln 3 is hot.")


def test_a_client_loads_no_store_or_model_and_survives_a_fork(network, key, children):
    code = """
        import os
        memory = Memory(sys.argv[1], api_key=sys.argv[2])
        name = "parent" if (child := os.fork()) else "child"
        for number in range(10):
            assert memory.get(memory.remember(f"{name} {number}", kind="message").id).text == f"{name} {number}"
        if not child:
            os._exit(0)
        print(os.waitpid(child, 0)[1], {"sqlalchemy", "onnxruntime", "fastapi"} & set(sys.modules))
    """
    assert children.run(code, network.url, key) == "0 set()"


def test_the_command_line_reaches_a_server(network, key, capsys, monkeypatch, tmp_path):
    assert main(["--url", network.url, "remember", "The kiln is hot.", "--api-key", key]) == 0
    monkeypatch.setenv("REVERIE_URL", network.url)
    assert main(["stats"]) == 1
    assert "REVERIE_API_KEY" in capsys.readouterr().err
    monkeypatch.setenv("REVERIE_API_KEY", key)
    for command in ["recall", "kiln"], ["list"], ["export"], ["answer", "Is the kiln hot?"]:
        assert main(command) == 0
        assert "The kiln is hot." in capsys.readouterr().out
    for command in ["backup", str(tmp_path / "copy.db")], ["reembed", "hash"]:
        assert main(command) == 1
        assert "server" in capsys.readouterr().err


def test_a_remote_record_is_the_same_as_a_local_one_down_to_its_time_zone(ana, store):
    saved = ana.remember("The ferry leaves at nine.", expires="2999-01-01")
    assert repr(ana.get(saved.id)) == repr(store.view(user="ana").get(saved.id))
