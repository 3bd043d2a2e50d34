"""A write to the journal is retried through an outage, is stored once, and does not lock its own process out."""

from dataclasses import replace

import pytest

from reverie import Conflict, OutcomeUnknown, StoreUnavailable
from reverie._protocol.runs import Append


class Unreliable:
    """Passes requests on. `fault` may raise for a write of entries, before or after it is carried out."""

    def __init__(self, run, fault):
        writer = run._execution._writer
        self._transport, self._fault = writer._handle.transport, fault
        writer._handle = replace(writer._handle, transport=self)

    def execute(self, caller, request):
        def send():
            return self._transport.execute(caller, request)

        return self._fault(send) if isinstance(request, Append) and request.entries else send()


def test_a_write_whose_answer_is_lost_is_stored_once(memory):
    tries, paid = [], []

    def lose_every_first_answer(send):
        tries.append(send())
        if len(tries) % 2:
            raise OutcomeUnknown("cut off")
        return tries[-1]

    with memory.run("t", state={"log": []}) as run:
        Unreliable(run, lose_every_first_answer)
        run.step("pay", lambda: paid.append(1) or run.state["log"].append("paid"), cost=2)
        run.observe("It was paid.", verified=True)
        run.finish()
    info = memory.runs.get("t")
    assert (info.status, info.state, info.cost, info.steps[0].attempts) == ("succeeded", {"log": ["paid"]}, 2, 1)
    assert (paid, sorted(record.kind for record in memory.list())) == ([1], ["episode", "fact"])


def test_a_process_retakes_a_lease_that_it_could_not_hand_back_and_no_other(memory):
    def down(send):
        raise StoreUnavailable("down")

    def work():
        with memory.run("t", lease=0.05) as run:  # The store's clock stands still, so it never runs out.
            with pytest.raises(Conflict, match="driven elsewhere"), memory.run("t"):
                pass
            Unreliable(run, down)
            run.step("pay", pytest.fail)

    with pytest.raises(StoreUnavailable):
        work()
    assert memory.runs.get("t").status == "running"
    with memory.run("t") as run:
        assert run.step("pay", lambda: "paid") == "paid"
