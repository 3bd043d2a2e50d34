"""A write that is sent again with the same idempotency key happens once."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
import traffic
from served import client, process, refusal
from sqlalchemy import func, select

from reverie import Memory
from reverie._protocol.wire.routes import ROUTES, changes_store
from reverie._store import backend, idempotency, schema
from reverie.testing import HashEmbedder

#: Unlike a fact, a message is stored again each time it is said.
MESSAGE = {"session": "s", "messages": [{"role": "user", "content": "Quillfen"}]}
ONCE = {"Idempotency-Key": "one"}


def messages(memory):
    return len(list(memory.view(user="ana").list(session="s")))


def rows(memory, query):
    with memory._handle.transport._runtime.store.read() as tx:
        return tx.rows(query)


def test_copies_that_race_on_two_servers_are_made_once_and_get_one_reply(store, store_url, clock, monkeypatch):
    together, find = threading.Barrier(4), idempotency.find
    looked = []

    def look_together(tx, id):
        found = find(tx, id)
        if len(looked) < together.parties:
            looked.append(found)
            together.wait(120)
        return found

    with Memory(store_url, embedder=HashEmbedder(), clock=clock) as other, ThreadPoolExecutor(4) as pool:
        servers = [client(store), client(other)] * 2
        old = store.view(user="ana").remember("The kiln is cold.").id
        monkeypatch.setattr(idempotency, "find", look_together)
        for route, body in [("sessions/add", MESSAGE), ("update", {"id": old, "text": "The kiln is hot."})]:
            looked.clear()
            sent = [
                pool.submit(http.post, f"/v1/{route}", json=body, headers={"Idempotency-Key": route})
                for http in servers
            ]
            [(status, _)] = {(reply.result().status_code, reply.result().text) for reply in sent}
            assert (status, looked) == (200, [None] * 4)
    assert (messages(store), len(store.history(old))) == (1, 2)


@pytest.mark.parametrize("committed", [False, True])
def test_a_server_that_is_killed_at_the_commit_leaves_all_or_nothing(store_url, committed):
    # The first is called inside the transaction and the second just after it.
    module, name = ("_protocol.wire.codec", "encode_result") if committed else ("_store.idempotency", "add")
    prelude = f"""
import os, reverie.{module} as module
real = module.{name}
module.{name} = lambda *args: (real(*args), os.kill(os.getpid(), 9))
"""
    with Memory(store_url, embedder="hash") as memory:
        with process(store_url, memory.access.keys.create("ana"), prelude=prelude) as (child, http):
            with pytest.raises(httpx2.TransportError):
                http.post("/v1/sessions/add", json=MESSAGE, headers=ONCE)
            assert child.wait(120) == -signal.SIGKILL
        assert messages(memory) == committed
        retried = client(memory).post("/v1/sessions/add", json=MESSAGE, headers=ONCE)
        assert retried.json() == [record.id for record in memory.view(user="ana").list(session="s")]


def test_every_write_gives_its_first_reply_again_and_calls_no_model_in_a_transaction(store, tmp_path, monkeypatch):
    requests, embed = traffic.record(store, tmp_path), HashEmbedder.embed
    in_transaction = []

    def watched(*args, **options):
        in_transaction.append(bool((held := backend.held_write.get()) and held.tx))
        return embed(*args, **options)

    monkeypatch.setattr(HashEmbedder, "embed", watched)
    http, replayed = client(store), set()
    fresh = [(route, json.loads(json.dumps(body).replace('"done"', '"again"'))) for route, body in requests]
    for number, (route, body) in enumerate(fresh):
        if changes_store(ROUTES[route]) and route != "improve":
            first, second = (
                http.post(f"/v1/{route}", json=body, headers={"Idempotency-Key": str(number)}) for _ in "ab"
            )
            assert (first.status_code, first.text) == (second.status_code, second.text), route
            replayed |= {route} if first.status_code == 200 else set()
    assert replayed >= {"remember", "runs/enter", "runs/append", "runs/approve", "checkpoints/put", "load", "forget"}
    assert set(in_transaction) == {False}


def test_a_key_is_one_users_and_for_one_request(store):
    ana, ben = client(store, "ana"), client(store, "ben")
    ids = {http.post("/v1/remember", json={"text": "Hot."}, headers=ONCE).json()[0]["id"] for http in (ana, ben)}
    assert len(ids) == 2
    assert refusal(ana.post("/v1/remember", json={"text": "Cold."}, headers=ONCE)) == (409, "conflict")
    elsewhere = ONCE | {"Reverie-View": '{"dataset": "other"}'}
    assert refusal(ana.post("/v1/remember", json={"text": "Hot."}, headers=elsewhere)) == (409, "conflict")
    assert refusal(ana.post("/v1/flush", headers={"Idempotency-Key": "k" * 257})) == (400, "invalid_input")


def test_a_refused_write_does_not_use_up_its_key(store):
    http, note = client(store), {"text": "Hot.", "dataset": "admin/acme"}
    assert refusal(http.post("/v1/remember", json=note, headers=ONCE)) == (404, "not_found")
    store.access.grant("ana", "acme", "write")
    assert http.post("/v1/remember", json=note, headers=ONCE).json()[0]["outcome"] == "added"


@pytest.mark.parametrize("selector", [{"key": "code"}, {"dataset": "main"}, {"user": "ana"}])
def test_a_forget_takes_the_replies_that_quote_it_and_a_late_retry_revives_nothing(store, tmp_path, selector):
    ana, http, note = store.view(user="ana"), client(store), {"text": "Marrowgate", "key": "code"}
    old = ana.remember("Quillfen", key="code").id
    ben = client(store, "ben")
    bens = ben.post("/v1/checkpoints/put", json={"thread": "t", "state": 1}, headers=ONCE)
    [first] = http.post("/v1/remember", json=note, headers=ONCE).json()
    restoring = {"json": {"id": old}, "headers": {"Idempotency-Key": "two"}}
    assert "Quillfen" in http.post("/v1/restore", **restoring).text
    assert "Quillfen" in str(rows(store, select(schema.replies)))
    ana.forget(**selector)
    held = str(rows(store, select(schema.replies)) + rows(store, select(schema.attempts))).encode()
    assert b"Quillfen" not in held + b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    assert http.post("/v1/remember", json=note, headers=ONCE).json() == [first | {"related": []}]
    assert refusal(http.post("/v1/restore", **restoring)) == (409, "conflict")
    assert list(ana.list(status="all")) == []
    if "user" not in selector:
        assert ben.post("/v1/checkpoints/put", json={"thread": "t", "state": 1}, headers=ONCE).text == bens.text
    store.compact()
    assert store.doctor().ok


def test_old_keys_are_cleared_out(store, clock, monkeypatch):
    monkeypatch.setattr(idempotency, "_SWEEP_EVERY", 1)
    http, put = client(store), {"thread": "t", "state": 1}
    for key, hours, kept in [("a", 0, 1), ("b", 23, 2), ("c", 2, 2), ("d", 25, 1)]:
        clock.advance(timedelta(hours=hours))
        http.post("/v1/checkpoints/put", json=put, headers={"Idempotency-Key": key})
        assert rows(store, select(func.count()).select_from(schema.attempts)) == [(kept,)]
    assert http.post("/v1/checkpoints/put", json=put, headers={"Idempotency-Key": "a"}).json() == "000000000005"
