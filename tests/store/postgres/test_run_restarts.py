"""A run whose database goes down while a step returns."""

import threading
from uuid import uuid4

from reverie import StoreUnavailable
from reverie._transport.handle import Handle


def test_a_steps_result_is_stored_when_the_server_is_back(own_server, connect, monkeypatch):
    memory, paid, send = connect(f"{own_server.url}&schema=test_{uuid4().hex}"), [], Handle.send
    refusals = threading.Semaphore(0)

    def counting(handle, request):
        try:
            return send(handle, request)
        except StoreUnavailable:
            refusals.release()
            raise

    def restart():
        for _ in range(3):
            refusals.acquire(timeout=20)
        own_server.start()

    def pay():
        paid.append(1)
        own_server.stop()
        restarter.start()
        return "receipt 7"

    monkeypatch.setattr(Handle, "send", counting)
    restarter = threading.Thread(target=restart)
    try:
        for _ in range(2):
            with memory.run("t", lease=120) as run:
                assert run.step("pay", pay) == "receipt 7"
    finally:
        restarter.join()
    assert (paid, run.status, memory.runs.waiting()) == ([1], "open", [])
