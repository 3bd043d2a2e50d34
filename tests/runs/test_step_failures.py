"""A step's effect happens once unless its caller said that it may repeat, and its handlers see the same error again."""

import asyncio
import errno
import gzip
import io
import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from http.client import HTTPMessage
from itertools import pairwise

import httpx
import httpx2
import openai
import pydantic
import pytest
import requests

from reverie import AsyncMemory, InvalidInput, Match, ModelError, StepUnknown
from reverie._client.runs import step_errors
from reverie._models.llm.protocol import LimitReached, LLMUnavailable, UnusableReply
from reverie.testing import HashEmbedder


class Payment:
    """Takes effect, and then raises the next of its errors."""

    def __init__(self, *errors):
        self.count, self.errors = 0, list(errors)

    def __call__(self):
        self.count += 1
        if self.errors:
            raise self.errors.pop(0)
        return "paid"


def answered(status, library=httpx):
    request = library.Request("POST", "https://till.example/pay", headers={"Authorization": "Bearer Vq81mZx4Lw"})
    headers = {"Retry-After": "7", "Content-Encoding": "gzip"}
    return library.Response(status, headers=headers, content=gzip.compress(b'{"why": "no funds"}'), request=request)


def status_error(status):
    response = answered(status)
    return httpx.HTTPStatusError("refused", request=response.request, response=response)


def chained(*errors, by="__cause__"):
    for outer, inner in pairwise(errors):
        setattr(outer, by, inner)
    return errors[0]


def pay(memory, payment, **options):
    with memory.run("t", briefing=False) as run:
        return run.step("pay", payment, backoff=0, **options)


def test_a_step_that_times_out_after_paying_pays_once_and_waits_to_be_settled(memory):
    payment = Payment(TimeoutError("no answer"))
    for _ in range(2):
        with pytest.raises(StepUnknown, match="raised TimeoutError: no answer"):
            pay(memory, payment)
    info = memory.runs.get("t")
    assert (payment.count, info.status, info.steps[0].status) == (1, "waiting", "unknown")
    assert memory.runs.settle("t", "pay", "receipt 7").status == "ready"
    assert (pay(memory, payment), payment.count) == ("receipt 7", 1)


IN_DOUBT = [
    ConnectionResetError(),
    BrokenPipeError(),
    httpx.ReadTimeout("slow"),
    httpx.RemoteProtocolError("cut"),
    requests.ConnectionError("aborted"),
    requests.exceptions.ChunkedEncodingError(),
    subprocess.TimeoutExpired("pay", 3),
    urllib.error.URLError(TimeoutError()),
    urllib.error.HTTPError("https://till.example", 502, "Bad Gateway", HTTPMessage(), io.BytesIO()),
    *map(status_error, (500, 503, 504)),
    chained(RuntimeError("payment failed"), TimeoutError()),
    chained(httpx.ConnectError("second try"), httpx.ReadTimeout("first try"), by="__context__"),
    ExceptionGroup("both", [KeyError(), TimeoutError()]),
]
REFUSED = [
    ConnectionRefusedError(),
    status_error(429),
    urllib.error.URLError(ConnectionRefusedError()),
    chained(httpx.ConnectTimeout("slow"), TimeoutError()),
    chained(openai.APIConnectionError(request=answered(200, httpx2).request), httpx2.ConnectError("no route")),
]


@pytest.mark.parametrize("error", [*IN_DOUBT, *REFUSED, KeyError(), status_error(402)], ids=repr)
def test_an_error_is_judged_with_all_that_it_wraps(error):
    failure = step_errors.classify(error, None)
    assert (failure.in_doubt, failure.refused) == (error in IN_DOUBT, error in REFUSED)


@pytest.mark.parametrize("get", [httpx.get, requests.get, urllib.request.urlopen])
def test_real_clients_that_find_the_port_closed_have_done_nothing(get, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises((OSError, httpx.ConnectError)) as raised:
            get(f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert step_errors.classify(raised.value, None).refused


def test_a_handler_cannot_pay_again_after_an_unknown_outcome_even_in_a_child(memory):
    payment = Payment(status_error(504))

    def work():
        with memory.run("t") as run, run.child("till") as child:
            for _ in range(3):
                with suppress(Exception):
                    child.step("pay", payment)

    with pytest.raises(StepUnknown):
        work()
    assert (payment.count, [one.run for one in memory.runs.waiting()]) == (1, ["t/till"])
    assert memory.runs.get("t").status == "waiting"


@pytest.mark.parametrize("options", [{"idempotent": True}, {"retries": 1}, {"retry_on": TimeoutError}])
def test_a_step_is_tried_again_if_its_caller_said_so(memory, options):
    assert pay(memory, Payment(TimeoutError()), **options) == "paid"


def test_a_step_is_tried_again_if_it_takes_the_key(memory):
    keys, payment = [], Payment(TimeoutError(), KeyError())
    with pytest.raises(KeyError):
        pay(memory, lambda idempotency_key: keys.append(idempotency_key) or payment())
    assert pay(memory, lambda idempotency_key: keys.append(idempotency_key) or payment()) == "paid"
    assert (len(keys), len(set(keys))) == (3, 1)
    with memory.run("refused") as run:
        try:
            raise TimeoutError
        except TimeoutError:  # The block's own error says nothing about the step.
            assert run.step("pay", Payment(ConnectionRefusedError(), status_error(429)), retries=2, backoff=0) == "paid"


@pytest.mark.parametrize("error", [ConnectionRefusedError(), status_error(429)], ids=repr)
def test_a_step_that_pays_and_is_then_refused_pays_once(memory, error):
    payment = Payment(error)
    for _ in range(2):
        with pytest.raises(type(error)):
            pay(memory, payment)
    assert (payment.count, len(memory.runs.waiting())) == (1, 1)


def test_a_handler_reads_a_servers_error_on_every_pass(memory):
    payment, seen = Payment(status_error(503)), []
    for _ in range(2):
        with memory.run("t", briefing=False) as run:
            try:
                run.step("pay", payment)
            except httpx.HTTPStatusError as error:
                seen.append((error.response.status_code, error.response.json()))
            run.ask("next", "What now?")
    assert (payment.count, seen) == (1, [(503, {"why": "no funds"})] * 2)


def test_a_servers_error_that_ends_the_block_leaves_the_outcome_unknown(memory):
    payment = Payment(status_error(504))
    for error in (httpx.HTTPStatusError, StepUnknown, StepUnknown):
        with pytest.raises(error):
            pay(memory, payment)
        assert (payment.count, len(memory.runs.waiting())) == (1, 1)
    memory.runs.settle("t", "pay", "receipt 7")
    assert (pay(memory, payment), payment.count) == ("receipt 7", 1)


def test_a_key_that_the_first_attempt_lacked_does_not_allow_a_second(memory):
    for function in (Payment(TimeoutError()), lambda idempotency_key: pytest.fail("paid again")):
        with pytest.raises(StepUnknown):
            pay(memory, function)


def test_a_step_whose_error_ended_the_block_runs_again_only_when_a_person_says_so(memory):
    payment = Payment(KeyError("receipt"))
    for _ in range(2):
        with pytest.raises(KeyError, match="receipt") as raised:
            pay(memory, payment)
    assert "rerun=True" in raised.value.__notes__[0]
    assert (payment.count, memory.runs.get("t").status) == (1, "failed")
    assert [one.reason for one in memory.runs.waiting()] == ["outcome unknown after KeyError: 'receipt'"]
    memory.runs.settle("t", "pay", rerun=True)
    assert (pay(memory, payment), payment.count, memory.runs.waiting()) == ("paid", 2, [])


def test_a_failure_that_a_parent_or_a_new_handler_gets_past_waits_for_nobody(memory):
    payment = Payment(KeyError(), KeyError())
    with pytest.raises(KeyError):
        pay(memory, payment)
    with memory.run("t") as run:
        with pytest.raises(KeyError):
            run.step("pay", payment)
        with pytest.raises(KeyError), run.child("till") as child:
            child.step("pay", payment)
    assert (run.status, memory.runs.waiting(), payment.count) == ("open", [], 2)


def test_a_step_whose_result_cannot_be_stored_does_not_run_again(memory):
    made = []
    for error in (InvalidInput, StepUnknown):
        with pytest.raises(error, match="cannot be stored"):
            pay(memory, lambda: made.append(1) or object())
    assert made == [1]


def test_an_async_step_that_is_given_up_on_is_not_made_again_by_the_handler(url):
    paid = []

    async def work():
        async def hang():
            paid.append(1)
            deadline.reschedule(0)
            await asyncio.Event().wait()

        async with AsyncMemory(url, embedder=HashEmbedder()) as memory, memory.run("t") as run:
            for _ in range(2):
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as deadline:
                        await run.step("pay", hang)

    with pytest.raises(StepUnknown, match="interrupted by CancelledError"):
        asyncio.run(work())
    assert paid == [1]


def test_a_handler_reads_the_same_response_after_a_pause(memory):
    payment, seen = Payment(status_error(402)), []
    for _ in range(2):
        with memory.run("t") as run:
            try:
                run.step("pay", payment)
            except httpx.HTTPStatusError as error:
                seen.append((error.response.status_code, error.response.json(), str(error.request.url)))
                run.approval("other card")
            run.finish()
        if run.status == "waiting":
            memory.runs.approve("t", "other card")
    assert (run.status, payment.count) == ("succeeded", 1)
    assert seen == [(402, {"why": "no funds"}, "https://till.example/pay")] * 2
    memory.export(file := io.StringIO())
    assert "Vq81mZx4Lw" not in file.getvalue()


class Cause(Enum):
    FUNDS = "funds"


@dataclass(frozen=True)
class Detail:
    owed: Decimal
    cause: Cause


class Reply:
    def __init__(self, text):
        self._text = text

    def json(self):
        return json.loads(self._text)


class Declined(Exception):
    def __init__(self, *, details, reply):
        self.details, self.reply = details, reply


class Card(pydantic.BaseModel):
    number: int


def from_requests():
    response = requests.Response()
    response.status_code, response.raw, response.headers["Retry-After"] = 409, io.BytesIO(b'{"a": 1}'), "7"
    response.request = requests.Request("POST", "https://till.example/pay", json={"euros": 9}).prepare()
    response.raise_for_status()


def from_urllib():
    headers = HTTPMessage()
    headers["Retry-After"] = "7"
    raise urllib.error.HTTPError("https://till.example", 404, "Gone", headers, io.BytesIO(b"\xffbody"))


SEEN = {
    "httpx": (
        lambda: answered(402).raise_for_status(),
        lambda e: (e.response.text, e.response.headers["retry-after"], e.response.reason_phrase, e.request.method),
    ),
    "requests": (from_requests, lambda e: (e.response.json(), e.response.headers["retry-after"], e.request.body)),
    "openai": (
        Payment(openai.BadRequestError("bad", response=answered(400, httpx2), body={"code": "too_long"})),
        lambda e: (e.status_code, e.code, e.body, e.response.json()),
    ),
    "urllib": (from_urllib, lambda e: (e.code, e.reason, e.headers["retry-after"], e.read())),
    "subprocess": (
        lambda: subprocess.run([sys.executable, "-Ic", "exit('no')"], capture_output=True, check=True),
        lambda e: (e.returncode, e.stderr, e.stdout, e.cmd),
    ),
    "os": (Payment(OSError(errno.ENOENT, "Missing", "a", None, "b")), lambda e: (e.errno, e.filename, e.filename2)),
    "decoding": (lambda: b"a\xff".decode(), lambda e: (e.object, e.start, e.reason)),
    "json": (lambda: json.loads("{\n?"), lambda e: (e.lineno, e.doc)),
    "pydantic": (lambda: Card(number="x"), lambda e: [(one["loc"], one["type"], one["msg"]) for one in e.errors()]),
    "own": (
        Payment(Declined(details={7: (Detail(Decimal("9.50"), Cause.FUNDS),)}, reply=Reply("[1]"))),
        lambda e: (e.details, e.reply.json()),
    ),
    "cause": (Payment(chained(LookupError(), status_error(404))), lambda e: e.__cause__.response.status_code),
    "group": (Payment(ExceptionGroup("two", [KeyError("a"), ValueError(2)])), lambda e: repr(e.exceptions)),
}


@pytest.mark.parametrize("kind", SEEN)
def test_an_error_comes_back_with_what_a_handler_reads(kind):
    fail, read = SEEN[kind]
    with pytest.raises(Exception) as raised:  # noqa: PT011 - Each has a class of its own.
        fail()
    body = json.loads(json.dumps({"error": step_errors.encode(raised.value), "reason": "lost"}))
    first, again = raised.value, step_errors.decode("pay", body)
    assert (type(again), read(again)) == (type(first), read(first))
    assert kind == "pydantic" or str(again) == str(first)


def replayed_after_a_move(memory, monkeypatch, error, module):
    """Journal a step's error as a version that had Reverie's classes in `module` would, and return it replayed."""

    def old_path(kind):
        has_moved = kind.__module__.startswith("reverie._")
        return [module if has_moved else kind.__module__, kind.__qualname__]

    def handled():
        with memory.run("t", briefing=False) as run:
            try:
                run.step("ask", payment, retries=0)
            except ModelError as caught:
                return caught

    payment = Payment(error)
    with monkeypatch.context() as patch:
        patch.setattr(step_errors, "_class_path", old_path)
        assert handled() is error
    again = handled()
    assert payment.count == 1
    return again


@pytest.mark.parametrize("error", [LLMUnavailable("busy", 7), UnusableReply("not JSON"), LimitReached("spent")])
def test_reveries_own_error_is_replayed_after_its_module_has_moved(memory, monkeypatch, error):
    again = replayed_after_a_move(memory, monkeypatch, error, "reverie.models.llm.protocol")
    assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


def test_a_match_that_an_error_holds_is_replayed_after_its_module_has_moved(memory, monkeypatch):
    memory.remember("The boiler was serviced in May.")
    error = ModelError("no answer")
    error.match = memory.recall("boiler")[0]
    again = replayed_after_a_move(memory, monkeypatch, error, "reverie.records")
    assert (type(again.match), again.match.id) == (Match, error.match.id)


class Tripwire(Exception):
    def __new__(cls, *args):
        pytest.fail("a constructor ran")


class Finalised:
    def __del__(self):
        pytest.fail("a finaliser ran")


def test_a_journal_cannot_choose_code_to_run():
    held = {"$reverie": "object", "content": {"class": [__name__, "Finalised"], "attributes": {"n": 1}}}
    error = {"classes": [["this", "s"], ["builtins", "print"], [__name__, "Tripwire"]], "args": []}
    again = step_errors.decode("pay", {"error": error | {"attributes": {"held": held}}, "reason": "lost"})
    assert (type(again), type(again.held).__name__, "this" in sys.modules) == (Tripwire, "SimpleNamespace", False)
