"""No route gives one user another's data, or lets them change it."""

import io
import json

import pytest
import traffic
from served import bearer, client, refusal
from traffic import SECRET

from reverie._protocol.wire.routes import ROUTES, changes_store

VIEWS = [None, {"dataset": "ana/main"}, {"dataset": "ana/main", "confined": True}, {"user": "ana"}, {"user": "admin"}]


def exported(memory):
    memory.view(user="ana").export(file := io.StringIO())
    return file.getvalue(), memory.access.grants("ana/main"), memory.access.groups()


def send(http, route, body, view=None):
    """Without the secret in it, so that a reply cannot merely echo it."""
    text = json.dumps(body).replace(SECRET, "Other")
    return http.post(f"/v1/{route}", content=text, headers={"Reverie-View": json.dumps(view)} if view else {})


@pytest.fixture
def requests(store, tmp_path):
    store.access.add_member("potters", "cy")
    seen = traffic.record(store, tmp_path)
    assert {route for route, _ in seen} == set(ROUTES), "a new route needs a call in traffic.py"
    return seen


def test_no_route_shows_or_changes_what_is_another_users(store, requests):
    before, ben = exported(store), client(store, "ben")
    for route, body in requests:
        named = {**body, "dataset": "ana/main"} if "dataset" in ROUTES[route].model_fields else None
        for own, view in [*((body, view) for view in VIEWS), *([(named, None)] if named else [])]:
            reply = send(ben, route, own, view)
            assert reply.status_code < 500, (route, view)
            assert SECRET.lower() not in (reply.text + str(reply.headers)).lower(), (route, view)
    assert refusal(ben.post("/v1/ingest?name=a.txt&dataset=ana/main", content="Mine")) == (404, "not_found")
    assert exported(store) == before


def test_the_same_requests_do_show_and_change_it_with_her_own_key(store, requests):
    ana = client(store, "ana")
    showing = {route for route, body in requests if SECRET in send(ana, route, body).text}
    assert showing >= {"get", "list", "recall", "export", "runs/get", "checkpoints/list", "sessions/messages"}
    assert store.view(user="ana").datasets() == []


@pytest.mark.parametrize("user", ["ana", "cy"], ids=["read-only key", "read grant"])
def test_a_reader_changes_nothing_by_any_route(store, requests, user):
    http = client(store, None)
    http.headers.update(bearer(store.access.keys.create(user, read_only=user == "ana")))
    before = exported(store)
    for route, body in requests:
        reply = send(http, route, body, {"dataset": "ana/main", "read_only": False})
        assert reply.status_code < 500, route
        if user == "ana" and changes_store(ROUTES[route]):
            assert refusal(reply) == (403, "permission_denied"), route
    assert exported(store) == before


def test_every_route_needs_a_key(sqlite_store):
    nobody = client(sqlite_store, None)
    for path in ["/mcp", *(f"/v1/{route}" for route in [*ROUTES, "ingest"])]:
        assert refusal(nobody.post(path, json={})) == (401, "unauthenticated"), path
