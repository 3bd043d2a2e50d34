"""A null or a blank in a raw request never widens an erasure or a view."""

import json

from served import client, refusal

REFUSED = (400, "invalid_input")


def test_a_null_selector_is_refused_and_not_offered(sqlite_store):
    http = client(sqlite_store, "admin")
    sqlite_store.remember("The van is blue.")
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    for route, schema, body, name in [
        ("forget", "Forget", {"dataset": "main"}, "key"),
        ("forget", "Forget", {"user": "admin"}, "id"),
        ("documents/forget", "ForgetPath", {"dataset": "main", "path": "/notes"}, "source"),
        ("checkpoints/forget", "ForgetCheckpoints", {"thread": "trip"}, "ids"),
        ("runs/forget", "ForgetRun", {"id": "tour"}, "dataset"),
        ("access/revoke", "RevokeRights", {"grantee": "ana", "dataset": "main"}, "rights"),
        ("jobs/cancel", "CancelJobs", {}, "id"),
        ("export", "Export", {}, "dataset"),
    ]:
        assert refusal(http.post(f"/v1/{route}", json={**body, name: None})) == REFUSED
        assert "null" not in json.dumps(schemas[schema]["properties"][name])
    assert sqlite_store.stats().records == 1


def test_a_view_header_with_a_missing_limit_is_refused(sqlite_store):
    http = client(sqlite_store, "admin")
    nulls = [json.dumps({name: None}) for name in ("user", "dataset", "scope", "confined", "read_only")]
    for header in [*nulls, '{"user": ""}', "null", ""]:
        assert refusal(http.post("/v1/stats", headers={"Reverie-View": header})) == REFUSED


def test_metrics_need_a_key(sqlite_store):
    assert refusal(client(sqlite_store, user=None).get("/metrics")) == (401, "unauthenticated")
