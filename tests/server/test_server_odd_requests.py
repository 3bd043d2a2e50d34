"""No request gives a 5xx, and none leaves something behind that makes a later one give it.

REVERIE_TEST_EFFORT multiplies the number of requests, and REVERIE_TEST_SEED chooses others.
"""

import json
import os
import random
from itertools import count

import pytest
import traffic
from served import client

EFFORT, SEED = int(os.environ.get("REVERIE_TEST_EFFORT", "1")), int(os.environ.get("REVERIE_TEST_SEED", "0"))

GONE = object()
ODD = [
    GONE,
    None,
    True,
    -1,
    0,
    2**40,
    2**63 - 1,
    10**400,
    1.5e308,
    "",
    "x",
    "\0",
    "\ud800",
    "é" * 3000,
    [],
    [[]],
    [1],
    {},
]
ODD += [{"x": None}, "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "P365000D"]
#: Texts at each limit of length that do not compress, which is what an index cannot take.
ODD += ["".join(chr(0x20000 + code) for code in random.Random(0).sample(range(40_000), n)) for n in (256, 511, 1999)]


def places(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (*path, key)
        yield from places(member, (*path, key))


def changed(body, path, odd):
    inner = copy = json.loads(json.dumps(body))
    for key in path[:-1]:
        inner = inner[key]
    if odd is GONE:
        del inner[path[-1]]
    else:
        inner[path[-1]] = odd
    return copy


class Sender:
    def __init__(self, http):
        self.http, self.failures, self.accepted, self.numbers = http, [], 0, count()

    def __call__(self, route, body, why, **view):
        headers = {"Idempotency-Key": str(next(self.numbers)), "Reverie-View": json.dumps(view)}
        reply = self.http.post(f"/v1/{route}", content=json.dumps(body), headers=headers)
        if reply.status_code >= 500:
            self.failures.append(f"{route} after {why!r:.200}")
        self.accepted += reply.status_code == 200
        return reply.status_code == 200


@pytest.fixture
def requests(store, tmp_path):
    return traffic.record(store, tmp_path)


@pytest.fixture
def send(store):
    with client(store) as http:
        yield (sender := Sender(http))
    assert sender.failures == []
    assert sender.accepted


def variants(requests, number, within=lambda path: True):
    every = [
        (*request, path, odd) for request in requests for path in places(request[1]) if within(path) for odd in ODD
    ]
    for route, body, path, odd in random.Random(SEED).sample(every, min(number * EFFORT, len(every))):
        yield route, changed(body, path, odd), (path, odd)


def read_run(send, id, why, **view):
    for route in ("get", "checkpoints"):
        send(f"runs/{route}", {"id": id}, why, **view)
    send("runs/reply", {"id": id, "name": "glaze", "outcome": "answered", "value": "red"}, why, **view)
    send("runs/reject", {"id": id, "name": "fire", "reason": "No"}, why, **view)
    lease = {"id": id, "lease": "l", "duration": "PT30S"}
    send("runs/enter", {**lease, "state": {}}, why, **view)
    stop = {"kind": "stop", "body": {"status": "stopped", "reason": "Enough"}}
    send("runs/append", {**lease, "entries": [stop]}, why, **view)
    send("runs/list", {}, why, **view)
    send("runs/forget", {"id": id}, why, **view)


def test_sound_requests_with_one_odd_value(requests, send):
    kept = [(route, body) for route, body in requests if "forget" not in route and route not in ("load", "runs/append")]
    for route, body, why in variants(kept, 150):
        send(route, body, why)
    for route, body in requests:
        send(route, body, "all the others")


def test_an_entity_with_a_very_long_name_is_found(store):
    name = ODD[-3]
    store.view(user="ana").graph.add(name, "tool")
    assert client(store).post("/v1/graph/entity", json={"name": name}).status_code == 200


def test_odd_entries_in_a_runs_journal(requests, send):
    appends = [(route, body) for route, body in requests if route == "runs/append"]
    steps = [entry for _, body in appends for entry in body.get("entries", []) if entry["kind"] == "step"]
    for number, (route, body, why) in enumerate(variants(appends, 25, lambda path: path[0] in ("entries", "duration"))):
        lease = {"id": f"run {number}", "lease": "l", "duration": "PT30S"}
        assert send("runs/enter", {**lease, "state": {}}, why, dataset="odd")
        assert send("runs/append", {**lease, "entries": steps}, why, dataset="odd")
        if send(route, {**body, "id": lease["id"], "lease": "l"}, why, dataset="odd"):
            read_run(send, lease["id"], why, dataset="odd")


def test_odd_lines_in_a_load(requests, send):
    loads = [(route, body) for route, body in requests if route == "load" and body.get("lines")]
    single = [(route, {**body, "lines": [line]}) for route, body in loads for line in body["lines"]]
    for route, body, why in variants(single, 25, lambda path: len(path) > 2):
        send("forget", {"everything": True}, why)
        if send(route, body, why):
            line = body["lines"][0][1]
            if line.get("kind") == "run":
                read_run(send, line["name"], why)
            elif line["type"] == "journal":
                send("checkpoints/list", {"thread": "kiln"}, why)
                send("checkpoints/put", {"thread": "kiln", "state": 1}, why)
            else:
                send("recall", {"question": "kiln"}, why)
                send("graph/entities", {}, why)
                send("briefing", {"goal": "Fire the kiln"}, why)
                send("improve", {}, why)
            send("sessions/messages", {"session": "s"}, why)
            send("export", {}, why)
