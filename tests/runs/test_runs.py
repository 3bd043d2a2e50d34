"""Steps, state and finishing, and how each is replayed on a resume."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from reverie import Conflict, InvalidInput, NotFound, PermissionDenied, ReplayMismatch, ReverieWarning


class Crash(Exception):
    pass


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


class Tool:
    """Counts its calls, and first raises the errors that it was given."""

    def __init__(self, *errors):
        self.calls, self.errors = 0, list(errors)

    def __call__(self, account="A-1"):
        self.calls += 1
        if self.errors:
            raise self.errors.pop(0)
        return {"account": account, "call": (self.calls,)}


def episodes(memory):
    return list(memory.list(kinds=["episode"]))


def test_a_resume_replays_steps_and_state_and_a_finished_run_changes_nothing(memory):
    tool = Tool()

    def work(crash):
        with memory.run("t", goal="Fix the sync", state={"n": 0}) as run:
            for _ in range(2):
                run.state["n"] += 1
                found = run.step("lookup", tool, "A-42")
            assert found == {"account": "A-42", "call": [2]}
            run.observe("The credential expired.", verified=True)
            if crash:
                raise Crash("power cut")
            run.finish("Refreshed it.", success=True)
        return run

    with pytest.raises(Crash):
        work(crash=True)
    info = memory.runs.get("t")
    assert (info.status, info.finished, info.reason, episodes(memory)) == ("failed", False, "Crash: power cut", [])
    assert work(crash=False).status == "succeeded"
    info, records = memory.runs.get("t"), list(memory.list())
    again = work(crash=False)

    assert (again.status, again.state, tool.calls) == ("succeeded", {"n": 2}, 2)
    assert (memory.runs.get("t"), list(memory.list())) == (info, records)
    assert (info.resumes, info.briefed, info.outcome, info.state) == (1, True, "Refreshed it.", {"n": 2})
    assert [(s.name, s.args, s.ok, s.attempts) for s in info.steps] == [("lookup", {"account": "A-42"}, True, 1)] * 2
    [episode] = episodes(memory)
    assert (episode.id, episode.metadata["run"], len(episode.metadata["steps"])) == (info.episode, "t", 2)
    assert len(records) == 2


def test_nothing_can_be_done_after_finishing_or_outside_the_block(memory):
    with pytest.raises(InvalidInput, match="entered first"):
        memory.run("t").step("a", Tool())
    with memory.run("t") as run:
        run.finish(success=False)
        for late in (lambda: run.step("a", Tool()), run.finish):
            with pytest.raises(Conflict, match="finished"):
                late()
    with pytest.raises(Conflict, match="has been left"):
        run.observe("Late.")
    assert (run.status, len(episodes(memory))) == ("failed", 1)


@pytest.mark.parametrize(
    "changed",
    [lambda run, tool: run.step("other", tool, 1), lambda run, tool: run.step("a", tool, 2), lambda r, _: r.finish()],
)
def test_code_that_no_longer_matches_the_journal_is_an_error_even_if_it_is_caught(memory, changed):
    tool = Tool()
    with memory.run("t") as run:
        run.step("a", tool, 1)
    with pytest.raises(ReplayMismatch, match="step 'a'"), memory.run("t") as run, pytest.raises(ReplayMismatch):
        changed(run, tool)
    with memory.run("t") as run:
        run.step("a", tool, 1)
    assert (tool.calls, run.status) == (1, "open")
    with pytest.raises(Conflict, match="another goal"), memory.run("t", goal="Something else"):
        pass


def test_only_temporary_failures_are_retried_and_each_wait_is_longer(memory, monkeypatch):
    waits = []
    monkeypatch.setattr("reverie._client.runs.sync_async.time.sleep", waits.append)
    flaky, broken, chosen = Tool(TimeoutError(), ConnectionResetError()), Tool(ValueError("no")), Tool(KeyError())
    with memory.run("t") as run:
        run.step("flaky", flaky, backoff=1, idempotent=True)
        with pytest.raises(ValueError, match="no"):
            run.step("broken", broken)
        run.step("chosen", chosen, retry_on=KeyError, backoff=0)
        with pytest.raises(TimeoutError):
            run.step("once", Tool(TimeoutError()), retries=0, idempotent=True)
    assert [int(wait) for wait in waits if wait >= 1] == [1, 2]
    steps = [(step.attempts, step.error) for step in memory.runs.get("t").steps]
    assert steps == [(3, None), (1, "ValueError: no"), (2, None), (1, "TimeoutError")]


def test_a_handled_failure_replays_and_one_that_ended_the_block_is_tried_again_if_it_may_be(memory):
    card, invoice = Tool(Declined(code=51)), Tool(Crash())

    def work():
        with memory.run("t") as run:
            with pytest.raises(Declined, match="declined with 51") as raised:
                run.step("card", card)
            assert raised.value.code == 51
            run.step("invoice", invoice, idempotent=True)

    with pytest.raises(Crash):
        work()
    work()
    work()
    assert (card.calls, invoice.calls) == (1, 2)


@dataclass
class Ticket:
    opened: datetime = field(default_factory=lambda: datetime.now(UTC))
    tries: int = 0
    notes: list[str] = field(default_factory=list)


class TicketModel(BaseModel):
    opened: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    tries: int = 0
    notes: list[str] = []


@pytest.mark.parametrize("kind", [Ticket, TicketModel])
def test_typed_state_comes_back_with_what_steps_did_to_it(memory, kind):
    def work():
        with memory.run("t", state=kind) as run:
            notes = run.state.notes
            run.state.tries += 1
            run.step("note", lambda: notes.append("Quillfen"))
            notes.append("after")
            run.finish()
        return run.state

    first, second = work(), work()
    assert first == second == kind(opened=first.opened, tries=1, notes=["Quillfen", "after"])
    assert not any("Quillfen" in repr(record) for record in memory.list())


@pytest.mark.parametrize("value", [object(), {1}, float("nan"), {1: 2}, datetime.now(UTC)])
def test_state_that_cannot_be_stored_is_named_before_the_step_runs(memory, value):
    tool = Tool()
    with memory.run("t") as run:
        run.state["client"] = [value]
        with pytest.raises(InvalidInput, match=r"state\['client'\]\[0\]"):
            run.step("a", tool)
        del run.state["client"]
        run.step("a", tool)
    with memory.run("t") as run:
        run.step("a", tool)
    assert tool.calls == 1


def test_typed_state_that_could_not_be_read_back_names_its_field(memory):
    with pytest.raises(InvalidInput, match=r"state\.tries"), memory.run("t", state=Ticket) as run:
        run.state.tries = "many"


def test_a_result_that_cannot_be_stored_is_not_made_twice(memory):
    with pytest.raises(InvalidInput, match="result of the step 'open'"), memory.run("t") as run:
        run.step("open", object)
    assert [(one.kind, one.name) for one in memory.runs.waiting()] == [("step", "open")]


def test_pruning_checkpoints_does_not_change_what_a_resume_sees(memory):
    def work():
        with memory.run("t", state={"n": 0, "log": []}, briefing=False) as run:
            for _ in range(40):
                run.state["n"] += 1
                run.step("log", lambda size: run.state["log"].append(size), len(run.state["log"]))
        return run.state

    before = work()
    assert memory.runs.prune("t", keep=5) == 75
    assert [one.state["n"] for one in memory.runs.checkpoints("t")] == [38, 39, 39, 40, 40]
    assert work() == before == memory.runs.get("t").state == {"n": 40, "log": list(range(40))}
    assert not memory.runs.get("t").briefed


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_steps": 3}, "3 steps"),
        ({"max_cost": 4.5}, "cost of 4.5"),
        ({"max_time": timedelta(minutes=3)}, "180 seconds"),
        ({"max_repeats": 3}, "repeating"),
    ],
)
def test_a_limit_stops_a_run_and_says_why(memory, clock, limit, reason):
    def search():
        clock.advance(minutes=1)
        run.charge(0.5)

    for _ in range(2):
        with memory.run("t", **limit) as run:
            for _ in range(10):
                run.step("search", search, cost=1)
        assert run.status == "stopped"
        assert reason in run.reason
    assert len(memory.runs.get("t").steps) == 3
    assert [episode.metadata["success"] for episode in episodes(memory)] == [False]


def test_waiting_takes_no_time_and_changing_results_are_no_repeats(memory, clock):
    for _ in range(2):
        with memory.run("t", max_time=60, max_repeats=2) as run:
            run.approval("go")
            poll = Tool()
            for _ in range(4):
                run.step("poll", poll)
            run.finish()
        if run.status == "waiting":
            clock.advance(days=30)
            memory.runs.approve("t", "go")
    assert (run.status, memory.runs.get("t").seconds) == ("succeeded", 0)


def test_observations_stay_in_the_session_until_verified_and_age_only_after_the_run(memory, clock):
    def work(finish):
        with memory.run("t", scope="/support") as run:
            guess = run.observe("The token may be stale.")
            fact = run.observe("The credential expired.", verified=True)
            if finish:
                run.finish()
        return run, guess, fact

    run, guess, fact = work(finish=False)
    assert [(record.id, record.scope) for record in memory.list()] == [(fact.id, "/support")]
    clock.advance(days=100)
    assert [record.id for record in memory.list(session=run.session)] == [guess.id]
    assert work(finish=True)[1:] == (guess, fact)
    clock.advance(days=8)
    assert list(memory.list(session=run.session)) == []


def test_a_decision_comes_up_for_review_until_it_is_replaced(memory, clock):
    fact = memory.remember("Traffic is low.")
    with memory.run("choose") as run:
        made = run.decide("Stay on SQLite", "It is enough", evidence=[fact], owner="ana", revisit=timedelta(days=30))
    grounds = {"choice": "Stay on SQLite", "reason": "It is enough", "evidence": [fact.id], "owner": "ana"}
    assert memory.get(made.id).metadata == grounds | {"revisit": "2030-07-01T12:00:00+00:00"}
    clock.advance(days=31)
    with memory.run("review") as run:
        assert [one.id for one in run.briefing.due] == [made.id]
        run.decide("Stay on SQLite", "It is enough", revisit="2031-01-01", replaces=run.briefing.due)
    with memory.run("later") as run:
        assert run.briefing.due == []


def test_a_resume_has_the_same_briefing_less_what_was_forgotten(memory):
    kept, gone = memory.remember_many(["Never refund twice.", "Quillfen is the code."], pinned=True)
    with memory.run("t", goal="Refund an order") as run:
        assert {one.id for one in run.briefing.pinned} == {kept.id, gone.id}
    memory.forget(gone.id)
    memory.remember("Be brief.", pinned=True)
    with memory.run("t") as run:
        assert [one.id for one in run.briefing.pinned] == [kept.id]


def test_rejected_approaches_are_known_from_that_point_of_the_loop(memory):
    for _ in range(2):
        with memory.run("t", goal="Speed up the report") as run:
            assert run.rejected == []
            run.critique("It serves stale totals.", approach="cache the report", by="reviewer")
            assert [one.approach for one in run.rejected] == ["cache the report"]
    assert [record.kind for record in memory.list()] == ["lesson"]


def test_the_episode_names_the_procedures_that_were_followed(memory):
    with memory.run("t") as run:
        run.follow("p1")
        run.finish(followed=["p2"])
    assert episodes(memory)[0].metadata["followed"] == memory.runs.get("t").followed == ["p1", "p2"]


def test_a_run_finishes_even_if_the_dataset_refuses_its_episode(memory):
    memory.policy(require_verified=True)
    with pytest.warns(ReverieWarning, match="no episode"), memory.run("t") as run:
        run.finish()
    assert (run.status, memory.runs.get("t").episode) == ("succeeded", None)


def test_forgetting_a_run_takes_its_episode_session_and_children(memory):
    with memory.run("t") as run:
        run.observe("A hunch.")
        fact = run.observe("The credential expired.", verified=True)
        with run.child("sub") as child:
            child.finish()
        run.finish()
    assert memory.runs.forget("t") == 2
    assert ([record.id for record in memory.list()], memory.runs.list(), memory.stats().sessions) == ([fact.id], [], 0)
    with pytest.raises(NotFound, match="no run 't'"):
        memory.runs.get("t")


def test_runs_are_listed_by_status_within_a_datasets_rights_and_a_views_scope(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    with ana.run("done", dataset="acme", scope="/billing") as run:
        run.finish()
    with ana.run("paused", dataset="acme") as run:
        run.approval("go")
    assert [one.id for one in ana.runs.list(dataset="acme")] == ["paused", "done"]
    assert [one.id for one in ana.runs.list(dataset="acme", status="waiting")] == ["paused"]
    billing = ana.view(dataset="acme", scope="/billing")
    assert ([one.id for one in billing.runs.list()], billing.runs.waiting()) == (["done"], [])
    for outsider in (billing, ben):
        with pytest.raises(NotFound):
            outsider.runs.approve("paused", "go", dataset="acme")
    ana.access.grant("ben", "acme", "read")
    assert ben.runs.get("paused", dataset="acme").status == "waiting"
    for reader in (ben, ana.view(read_only=True)):
        with pytest.raises(PermissionDenied):
            reader.runs.approve("paused", "go", dataset="acme")
        with pytest.raises(PermissionDenied), reader.run("paused", dataset="acme"):
            pass


@pytest.mark.parametrize(
    "options", [{"max_step": 1}, {"max_steps": 0}, {"lease": 0}, {"lease": "soon"}, {"state": [1]}, {"goal": " "}]
)
def test_a_wrong_option_is_named_and_starts_nothing(memory, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        memory.run("t", **options)
    assert memory.runs.list() == []


def test_a_note_that_is_refused_does_not_cost_the_run_its_lease(memory):
    with memory.run("t") as run:
        with pytest.raises(NotFound):
            run.observe("Corrected.", verified=True, replaces="unknown")
        run.finish()
    assert run.status == "succeeded"


@pytest.mark.parametrize("selectors", [{"dataset": "main"}, {"scope": "/support"}])
def test_a_run_that_goes_with_its_dataset_or_scope_takes_its_session(memory, selectors):
    with memory.run("t", scope="/support") as run:
        run.observe("A hunch.")
    memory.forget(**selectors)
    assert (memory.runs.list(), memory.stats().sessions) == ([], 0)


@pytest.mark.parametrize("limit", [{"max_cost": 3}, {"max_steps": 3}, {"max_time": 30}])
def test_what_descendants_use_counts_towards_a_limit_across_resumes(memory, clock, limit):
    def work():
        with memory.run("t", lease=3600, **limit) as run:
            with run.child("sub") as child, child.child("deep") as deep:
                for number in range(9):
                    deep.step("call", lambda: clock.advance(seconds=10) and None, cost=1)
                    if number == 1:
                        deep.approval("go")
            run.finish()

    work()
    memory.runs.approve("t", "go")
    work()
    assert [(one.status, one.cost) for one in memory.runs.list()] == [("stopped", 3)] * 3
    assert "limit" in memory.runs.get("t").reason
