"""What travels between a server and its clients."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reverie
from reverie import InvalidInput, Lens, PermissionDenied, ReverieWarning
from reverie._protocol.admin import CatchUp
from reverie._protocol.base import Caller
from reverie._protocol.recall import Recall
from reverie._protocol.records import GetStats
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import NAMES, NOT_SERVED, ROUTES
from reverie._protocol.write import Note, Renew, Update
from reverie._transport.local import OPERATIONS
from reverie._types.warnings import collected_warnings, warn
from reverie.server._openapi import document

ANA = Caller(user="ana")


def decoded(route, body):
    return codec.decode_request(ROUTES[route], body if isinstance(body, bytes) else json.dumps(body).encode())


def carried(request):
    return codec.decode_request(type(request), codec.encode_request(request))


def test_every_operation_has_one_route_or_a_reason_to_have_none():
    assert sorted([*ROUTES.values(), *NOT_SERVED], key=repr) == sorted(OPERATIONS, key=repr)
    assert len(NAMES) == len(ROUTES)


def test_every_route_has_schemas_and_refuses_unknown_fields():
    described = document()
    for route in ROUTES:
        operation = described["paths"][f"/v1/{route}"]["post"]
        assert "schema" in operation["requestBody"]["content"]["application/json"]
        assert "schema" in operation["responses"]["200"]["content"]["application/json"]
    assert described["components"]["schemas"]["Note"]["additionalProperties"] is False
    for route in ROUTES:
        with pytest.raises(InvalidInput, match=r"unknown option 'colour'|is missing"):
            decoded(route, {"colour": 1})


def test_an_update_carries_only_what_was_given():
    assert carried(Update.of(id="a", pinned=False, title=None)).model_fields_set == {"id", "pinned"}
    assert decoded("update", {"id": "a", "pinned": False, "title": None}).model_fields_set == {"id", "pinned"}


@settings(max_examples=50, deadline=None, database=None)
@given(st.timedeltas(timedelta(0), timedelta(days=365_000)) | st.datetimes(timezones=st.just(UTC)))
def test_times_and_spans_arrive_to_the_microsecond(when):
    assert carried(Renew.of(id="a", expires=when)).expires == when


@pytest.mark.parametrize("lens", [Lens(1, 2, 3, timedelta(hours=5)), Lens(half_life=2.5), Lens.named("planner")])
def test_a_lens_arrives_as_it_was(lens):
    assert carried(Recall.of(question="Why?", lens=lens)).lens == lens


def test_a_person_may_write_the_short_forms():
    note = {"text": "P1D", "categories": "plans", "at": "2030-01-02", "expires": "P30D"}
    at, month = datetime(2030, 1, 2, tzinfo=UTC), timedelta(days=30)
    assert decoded("remember", note).notes == (Note.of(text="P1D", categories=["plans"], at=at, expires=month),)
    assert decoded("answer", {"question": "Why?", "lens": "planner"}).recall.lens == Lens.named("planner")
    assert decoded("runs/approve", {"id": "ticket", "name": "refund"}).outcome == "approved"
    assert decoded("stats", b"") == GetStats()


@pytest.mark.parametrize(
    ("route", "body", "said"),
    [
        ("recall", b"{", "not valid JSON"),
        ("recall", b'{"question": "\xff"}', "not valid JSON"),
        ("recall", b"[]", "must be a JSON object"),
        ("recall", b"[" * 5_000, "nested too deeply"),
        ("recall", {"question": "Why?", "limt": 3}, "did you mean 'limit'"),
        ("recall", {"question": "Why?", "limit": "3"}, "limit should be a valid integer"),
        ("recall", {"question": "Why?", "lens": {"recent": 1}}, "lens: unknown option 'recent'"),
        ("remember", b'{"text": "a", "importance": NaN}', "must be finite"),
        ("remember", b'{"text": "a", "importance": 1e999}', "must be finite"),
        ("remember", {"text": "a\ud800"}, "lone surrogate"),
        ("remember", {"text": "a", "expires": "Perhaps"}, "not an ISO 8601 duration"),
        ("remember", {"notes": [{"text": "a"}, {"text": " "}]}, r"notes\[1\]: text is blank"),
        ("graph/define", {"entities": [{"name": 3}]}, r"entities\[0\]: name should be a valid string"),
        ("graph/define", {"entities": [{}]}, "name is missing"),
        ("load", {"lines": [[1, {"type": "header"}]]}, "type must be one of"),
        ("policy/set", {"check": False}, "neither set nor drop"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(route, body, said):
    with pytest.raises(InvalidInput, match=said):
        decoded(route, body)


@pytest.mark.parametrize("value", [b"bytes", float("nan"), {(1, 2): 3}, print])
def test_what_json_cannot_hold_is_refused_and_not_changed(value):
    with pytest.raises(InvalidInput, match="JSON"):
        codec.encode_request(Recall.model_construct(question="Why?", where={"a": value}))


def test_a_lone_surrogate_that_a_field_allows_arrives():
    request = ROUTES["diagnose"].of(recall=Recall.of(question="Why?"), expect="Łódź 📦")
    request = request.model_copy(update={"expect": "a\\\ud800"})
    assert json.loads(codec.encode_request(request).decode())["expect"] == "a\\\ud800"


def test_a_result_may_gain_fields_in_a_later_release():
    assert codec.decode_result(CatchUp, b'{"done": 1, "remaining": 2, "eta": 3}') == reverie.Progress(1, 2)


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"dataset": "склад"},
        {"dataset": "main", "confined": True, "scope": "/a/b", "read_only": True},
        {"lens": Lens(1, 1, 1, 3), "session_idle": timedelta(minutes=5)},
    ],
)
def test_a_view_arrives_as_it_was_in_ascii(limits):
    caller = Caller.of(user="ana", **limits)
    header = codec.encode_view(caller)
    assert header.isascii()
    assert codec.decode_view(header, ANA) == codec.decode_view(header, Caller()) == caller


def test_a_view_only_narrows():
    with pytest.raises(PermissionDenied):
        codec.decode_view('{"user": "admin"}', ANA)
    assert codec.decode_view('{"scope": "/a"}', ANA).user == codec.decode_view(None, ANA).user == "ana"
    assert codec.decode_view('{"read_only": false}', Caller(read_only=True)).read_only
    with pytest.raises(InvalidInput, match="Reverie-View header: unknown option 'root'"):
        codec.decode_view('{"root": true}', ANA)


def test_every_error_comes_back_as_its_own_class():
    exported = [one for name in reverie.__all__ if isinstance(one := getattr(reverie, name), type)]
    for cls in (one for one in exported if issubclass(one, reverie.ReverieError)):
        back = codec.decode_error(codec.encode_error(cls("Łódź \ud800")))
        assert (type(back), str(back)) == (cls, "Łódź \ud800")
        assert 400 <= codec.status_of(back) < 600
    assert codec.decode_error(b"<h1>Bad Gateway</h1>") is None


def test_warnings_are_collected_for_one_call_and_not_from_other_threads():
    with pytest.warns(ReverieWarning, match="theirs"), collected_warnings() as mine:  # noqa: PT031
        warn("mine")
        (other := threading.Thread(target=warn, args=["theirs"])).start()
        other.join()
    assert mine == ["mine"]


def test_many_warnings_fit_a_header_and_the_rest_are_counted():
    header = codec.encode_warnings([f"{number} Łódź\r\n" * 20 for number in range(100)])
    assert header.isascii()
    assert header.isprintable()
    assert len(header) < 3_100
    *shown, rest = codec.decode_warnings(header)
    assert rest == f"the server had {100 - len(shown)} more warnings"
    assert "cannot be read" in codec.decode_warnings(header[:100])[0]
