"""What a client says in a run's journal is checked, though Reverie's own client never says otherwise."""

import pytest
from served import client, refusal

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
