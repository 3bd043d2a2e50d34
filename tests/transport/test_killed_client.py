"""A client that is killed in the middle of a run's step, while its server lives on."""

import pytest

from reverie import Conflict, Memory, StepUnknown
from reverie._client.runs import lease
from reverie.server import create_app
from reverie.testing import HashEmbedder

AGENT = """
def pay():
    print("paying")
    sys.stdin.readline()

with Memory(sys.argv[1], api_key=sys.argv[2]) as memory, memory.run("refund", "Refund a buyer") as run:
    run.step("find", lambda: "A-17")
    run.step("pay", pay, idempotent=sys.argv[3] == "True")
"""


@pytest.fixture
def killed(tmp_path, clock, listener, children):
    """Call it for another client of the server, once the agent has died while paying."""

    def killed(*, idempotent=False):
        child = children.start(AGENT, url, key, idempotent)
        assert child.stdout.readline() == "paying\n", child.stderr.read()
        with pytest.raises(Conflict, match="driven elsewhere"):
            resume(memory)
        child.kill()
        child.wait()
        return memory

    with Memory(tmp_path / "store.db", embedder=HashEmbedder(), clock=clock) as store:
        key = store.access.keys.create("ana")
        with listener.serving(create_app(store)) as url, Memory(url, api_key=key) as memory:
            yield killed


def resume(memory, *, idempotent=False):
    with memory.run("refund") as run:
        return run.step("find", lambda: "found again"), run.step("pay", lambda: "paid again", idempotent=idempotent)


def test_another_machine_waits_out_the_lease_and_a_person_settles_the_step(killed, clock, monkeypatch):
    memory = killed()
    monkeypatch.setattr(lease, "_machine_id", lambda: "another")
    with pytest.raises(Conflict, match="driven elsewhere"):
        resume(memory)
    assert memory.runs.waiting() == []
    clock.advance(seconds=31)
    assert [(one.kind, one.name) for one in memory.runs.waiting()] == [("step", "pay")]
    with pytest.raises(StepUnknown):
        resume(memory)
    memory.runs.settle("refund", "pay", result="paid once")
    assert resume(memory) == ("A-17", "paid once")


def test_its_own_machine_resumes_at_once_and_repeats_only_an_idempotent_step(killed):
    assert resume(killed(idempotent=True), idempotent=True) == ("A-17", "paid again")
