"""What a client says in a run's journal is checked, though Reverie's own client never says otherwise."""

from contextlib import suppress

import pytest
from served import client, refusal

from reverie import ReplayMismatch

LEASE = {"id": "t", "lease": "l", "duration": "PT30S"}


@pytest.fixture
def waiting(sqlite_store):
    ana, http = sqlite_store.view(user="ana"), client(sqlite_store)
    with ana.run("t", briefing=False) as run:
        run.approval("fire")
    events = http.post("/v1/runs/enter", json={**LEASE, "state": {}}).json()["events"]
    return ana, http, next(event["key"] for event in events if event["kind"] == "approval")


def test_a_run_cannot_write_its_own_approval(waiting):
    ana, http, key = waiting
    body = {"outcome": "approved", "value": None, "reason": None, "retries": 0, "cost": 0, "checkpointed": False}
    for kind in ("reply", "settled", "ended"):
        http.post("/v1/runs/append", json={**LEASE, "entries": [{"kind": kind, "key": key, "body": body}]})
    assert [pending.name for pending in ana.runs.waiting()] == ["fire"]


@pytest.mark.parametrize(
    "entry",
    [
        {"kind": "step", "body": {}},
        {"kind": "stop", "body": {}},
        {"kind": "left", "body": {"status": "succeeded", "reason": None}},
        {"kind": "void", "key": "\0", "body": {}},
    ],
)
def test_an_entry_that_could_not_be_read_again_is_refused(waiting, entry):
    ana, http, _ = waiting
    assert refusal(http.post("/v1/runs/append", json={**LEASE, "entries": [entry]})) == (400, "invalid_input")
    assert ana.runs.get("t").status == "running"


@pytest.mark.parametrize("forgery", ["no approvers", "then approvers", "question", "step"])
def test_entries_cannot_get_round_the_approvers(sqlite_store, forgery):
    ana, http, paid = sqlite_store.view(user="ana"), client(sqlite_store), []

    def work():
        with suppress(ReplayMismatch), ana.run("t", briefing=False) as run:
            run.approval("fire", approvers=["lead"])
            run.step("pay", paid.append, 1)

    def append(kind, body):
        entries = [{"kind": kind, "key": real["key"], "body": body}]
        http.post("/v1/runs/append", json={**LEASE, "entries": entries}).raise_for_status()

    work()
    events = http.post("/v1/runs/enter", json={**LEASE, "state": {}}).json()["events"]
    real = next(event for event in events if event["kind"] == "approval")
    if forgery == "question":
        append("ask", real["body"] | {"asked": real["body"]["asked"] | {"options": None}})
        ana.runs.answer("t", "fire", "yes")
    elif forgery == "step":
        append("step", real["body"] | {"args": {}, "idempotent": False})
        ending = {"value": None, "reason": None, "retries": 0, "cost": 0, "checkpointed": False}
        append("ended", ending | {"outcome": "approved"})
    else:
        append("approval", real["body"] | {"asked": {"action": None}})
        ana.runs.approve("t", "fire")
        if forgery == "then approvers":
            append("approval", real["body"])
    append("left", {"status": "waiting", "reason": None})
    work()
    assert paid == []


def test_a_retry_of_a_refused_approval_is_refused_too(sqlite_store):
    ana, http = sqlite_store.view(user="ana"), client(sqlite_store)
    fact = ana.remember("The deposit is 400 euros.")
    with ana.run("t", briefing=False) as run:
        run.approval("pay", evidence=fact)
    ana.update(fact.id, text="The deposit is 250 euros.")
    replies = [http.post("/v1/runs/approve", json={"id": "t", "name": "pay", "call_id": id}) for id in "aab"]
    assert [reply.status_code for reply in replies] == [409, 409, 200]
