"""Jobs: when they exist, who runs them, and what survives."""

import io
import threading

import pytest

from reverie import LLMLimit, NotFound, PermissionDenied, ReverieWarning, StoreError
from reverie.llms import Reply
from reverie.testing import ScriptedLLM

PATIENCE_SECONDS = 120
FACT = "Kiln 2 fires at 1200 C"
IMPORTANT = {"records": [{"n": n, "importance": 0.99} for n in range(1, 17)]}


def facts(count):
    return [f"Kiln {number} holds {number} pots." for number in range(count)]


def test_a_repeat_a_keyed_fact_a_session_note_and_a_trace_leave_no_job(attended):
    llm = ScriptedLLM(IMPORTANT)
    memory = attended(llm)
    first = memory.remember(FACT, wait=True)
    assert memory.remember(FACT, wait=True).id == first.id
    for options in {"key": "kiln"}, {"session": "s"}, {"kind": "trace"}:
        memory.remember("The kiln is hot.", **options)
    memory.recall("unheard-of things")
    assert (memory.jobs.list(), memory.flush(), len(llm.prompts)) == ([], 0, 1)


def test_with_the_graph_off_a_fact_that_leaves_nothing_to_infer_costs_no_call(attended):
    llm = ScriptedLLM(IMPORTANT)
    memory = attended(llm)
    memory.graph.automatic(False)
    memory.remember(FACT, scope="/kilns", categories=["pots"], importance=0.4, wait=True)
    assert llm.prompts == []


def test_a_call_covers_a_batch_and_crosses_no_boundary(attended):
    llm = ScriptedLLM(IMPORTANT)
    memory = attended(llm)
    places = {"north": {"dataset": "north"}, "south": {}, "scoped": {"scope": "/a"}, "secret": {"private": True}}
    for text in facts(5):
        for word, options in places.items():
            memory.remember(f"{text[:-1]} ({word}).", **options)
    assert memory.flush() == 20
    assert [sum(word in prompt.user for word in places) for prompt in llm.prompts] == [1, 1, 1, 1]


def test_one_text_that_confuses_the_model_fails_alone(attended):
    memory = attended(ScriptedLLM(lambda prompt: "?" if "riddle" in prompt.user else IMPORTANT))
    with pytest.warns(ReverieWarning):
        saved = memory.remember_many(["This is a riddle.", *facts(15)], wait=True)
    assert [(job.id, job.status) for job in memory.jobs.list()] == [(saved[0].id, "failed")]


@pytest.mark.parametrize("how", ["record", "dataset", "cancel", "lease"])
def test_the_write_of_a_job_that_was_lost_meanwhile_is_refused(attended, memory, clock, how):
    def reply(prompt):
        if how == "lease":
            clock.advance(minutes=2)
            assert attended(ScriptedLLM({"records": []})).flush() == 1
        elif how == "cancel":
            memory.jobs.cancel(saved.id)
        else:
            memory.forget(**{"id": saved.id} if how == "record" else {"dataset": "main"})
        return {"records": [{"n": 1, "importance": 0.99, "facts": ["Quillfen depends on Marrowgate."]}]}

    worker = attended(ScriptedLLM(reply))
    saved = worker.remember("Project Quillfen depends on Marrowgate. It ships in May. The budget is small.")
    assert (worker.flush(), memory.jobs.list(), memory.doctor().ok) == (0, [], True)
    memory.export(file := io.StringIO())
    assert ("Quillfen" in file.getvalue()) == (how in ("cancel", "lease"))
    assert all(record.importance != 0.99 for record in memory.list())


def test_the_background_thread_is_woken_by_a_write_and_ends_with_its_handle(open_memory, memory):
    asked = threading.Event()
    with open_memory(llm=ScriptedLLM(lambda prompt: asked.set() or IMPORTANT)) as writer:
        saved = writer.remember(FACT)
        assert asked.wait(PATIENCE_SECONDS)
        writer.flush()
    assert memory.get(saved.id).importance == 0.99
    assert "reverie-jobs" not in [thread.name for thread in threading.enumerate()]


def test_closing_puts_back_a_job_whose_model_hangs(open_memory, memory):
    asked, released = threading.Event(), threading.Event()
    with open_memory(llm=ScriptedLLM(lambda prompt: asked.set() or (released.wait() and IMPORTANT))) as writer:
        writer.remember(FACT)
        assert asked.wait(PATIENCE_SECONDS)
    released.set()
    assert [(job.status, job.attempts) for job in memory.jobs.list()] == [("pending", 0)]


def test_a_job_survives_a_kill(url, children, open_memory, memory, clock):
    code = """
        from reverie.testing import ScriptedLLM
        llm = ScriptedLLM(lambda prompt: print("asked") or sys.stdin.read())
        Memory(sys.argv[1], embedder=HashEmbedder(), llm=llm, clock=Clock(sys.argv[2])).remember("Hot.", wait=True)
    """
    child = children.start(code, url, clock().isoformat())
    assert child.stdout.readline() == "asked\n"
    child.kill()
    child.wait()
    assert [job.status for job in memory.jobs.list()] == ["running"]
    clock.advance(minutes=2)
    asked = threading.Event()
    successor = open_memory(llm=ScriptedLLM(lambda prompt: asked.set() or IMPORTANT))
    assert asked.wait(PATIENCE_SECONDS)
    successor.flush()
    assert ([record.importance for record in memory.list()], memory.stats().llm_calls) == ([0.99], 2)


@pytest.mark.parametrize(("limit", "calls"), [(100, 12), (5, 5)])
def test_workers_share_the_jobs_and_the_cap(url, children, attended, clock, limit, calls):
    memory = attended(ScriptedLLM(IMPORTANT), llm_limit=limit)
    memory.remember_many(
        [{"text": text, "scope": f"/{n % 6}", "dataset": f"d{n // 12}"} for n, text in enumerate(facts(24))]
    )
    code = """
        from reverie.testing import ScriptedLLM
        llm = ScriptedLLM({"records": []})
        with Memory(sys.argv[1], embedder="hash", llm=llm, background=False, clock=Clock(sys.argv[2])) as memory:
            together()
            print(memory.flush(), len(llm.prompts))
    """
    results = [[*map(int, line.split())] for line in children.race(3, code, url, clock().isoformat())]
    assert [sum(column) for column in zip(*results, strict=True)] == [2 * calls, calls]
    assert memory.stats().jobs == ({"parked": 14} if limit == 5 else {})


def test_parked_jobs_run_in_the_next_period_or_under_a_new_limit(attended, clock):
    llm = ScriptedLLM(IMPORTANT)
    memory = attended(llm, llm_limit="calls=1,per=day")
    memory.remember(FACT, wait=True)
    with pytest.warns(ReverieWarning, match="limit"):
        memory.remember("The lift is slow.", wait=True)
    assert (memory.flush(), memory.stats().jobs) == (0, {"parked": 1})
    clock.advance(days=1)
    assert memory.flush() == 1

    with pytest.warns(ReverieWarning, match="tokens=50"):
        attended(llm, llm_limit=LLMLimit(tokens=50)).remember("The door is red.", wait=True)
    assert (attended(llm, llm_limit=LLMLimit()).flush(), len(llm.prompts)) == (1, 3)


@pytest.mark.filterwarnings("ignore::reverie.ReverieWarning")
def test_an_outage_is_retried_with_growing_waits_and_its_message_is_not_kept(attended, clock):
    memory, waits = attended(ScriptedLLM(RuntimeError(FACT))), []
    memory.remember(FACT, wait=True)
    while due := memory.jobs.list()[0].due:
        waits.append((due - clock()).total_seconds())
        clock.set(due)
        memory.flush()
    assert waits == [5, 20, 80, 320]
    assert [(job.status, job.error) for job in memory.jobs.list()] == [("failed", "scripted failed with RuntimeError")]


def test_jobs_obey_rights(attended):
    llm = ScriptedLLM(IMPORTANT)
    ana, ben = attended(llm, user="ana"), attended(llm, user="ben")
    shared, secret = (ana.remember(FACT, dataset="acme", private=private).id for private in (False, True))
    assert (ben.jobs.list(), ben.flush(), ben.stats().jobs, ben.stats().llm_calls) == ([], 0, {}, None)
    ana.access.grant("ben", "acme", "read")
    assert ([job.id for job in ben.jobs.list()], ben.flush()) == ([shared], 0)
    with pytest.raises(PermissionDenied):
        ben.jobs.cancel(shared)
    ana.access.grant("ben", "acme", "write")
    with pytest.raises(NotFound):
        ben.jobs.cancel(secret)
    assert (ben.jobs.cancel(dataset="ana/acme"), ben.flush(), [job.id for job in ana.jobs.list()]) == (1, 0, [secret])
    assert llm.prompts == []


def test_a_write_that_waits_only_warns_if_the_store_fails_during_its_job(attended, clock, monkeypatch):
    def fail(*_):
        raise StoreError("the store is busy")

    memory = attended(ScriptedLLM(IMPORTANT))
    with monkeypatch.context() as patch:
        patch.setattr("reverie._jobs.apply.Changes.apply", fail)
        with pytest.warns(ReverieWarning, match="busy; the records are stored"):
            saved = memory.remember(FACT, wait=True)
    clock.advance(minutes=2)
    assert (memory.flush(), memory.get(saved.id).importance) == (1, 0.99)


def test_a_call_that_no_period_admits_holds_up_no_other(attended):
    llm = ScriptedLLM(Reply('{"records": []}', 1, 1))
    memory = attended(llm, llm_limit="tokens=2500,per=day")
    long = memory.remember(" ".join(facts(100)))
    memory.remember_many([f"Oven {number} bakes {number} loaves." for number in range(16)])
    with pytest.warns(ReverieWarning, match="one call for a record needs"):
        assert memory.flush() == 16
    assert [(job.id, job.status, job.attempts) for job in memory.jobs.list()] == [(long.id, "parked", 0)]
    assert attended(llm, llm_limit=LLMLimit()).flush() == 1
