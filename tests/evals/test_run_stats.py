from contextlib import suppress

import pytest

from reverie import InvalidInput, ReverieWarning
from reverie.evals._figures import Share
from reverie.evals.expected_runs import Expected, read_expected
from reverie.evals.run_stats import Miss, evaluate


def test_a_child_is_part_of_its_parent_and_is_paid_for_once(memory, clock):
    with memory.run("trip") as run:
        run.step("search", str, "trains", cost=1)
        with run.child("book") as child:
            child.step("search", str, "trains", cost=2)
            child.step("search", str, "hotels", cost=4)
            clock.advance(seconds=5)
            child.finish()
        run.finish()
    figures = evaluate(memory).overall
    assert (figures.runs, figures.total_cost, figures.mean_cost) == (1, 7, 7)
    assert (figures.mean_steps, figures.mean_seconds, figures.repeated_work) == (3, 5, Share(1, 3, 1 / 3))
    assert evaluate(memory, limit=1).overall == figures


def test_closures_repeat_work_only_if_they_give_the_same_result(memory):
    with memory.run("older") as run:
        run.step("think", str)
    with memory.run("chat") as run:
        for reply in "a", "b", "a":
            run.step("think", lambda reply=reply: reply)
    assert evaluate(memory, limit=1).overall.repeated_work == Share(1, 3, 1 / 3)


def test_completion_recovery_and_intervention_are_split_by_briefing(memory):
    def enter(id, *, crash=False, ask=False, briefing=True):
        with suppress(KeyError), memory.run(id, briefing=briefing) as run:
            run.step("look", str)
            if crash:
                raise KeyError
            if ask:
                run.approval("pay")
            run.finish()

    enter("mended", crash=True)
    enter("mended")
    enter("waiting", ask=True)
    enter("broken", crash=True, briefing=False)
    enter("plain", briefing=False)
    enter("plain", briefing=False)  # A replay of a finished run is no recovery.
    report = evaluate(memory)
    assert (report.overall.runs, report.overall.ended) == (4, 3)
    assert (report.overall.recovery, report.overall.intervention) == (Share(1, 2, 0.5), Share(1, 4, 0.25))
    assert report.overall.repeated_work == Share(0, 4, 0)
    assert [side.completion for side in report.briefing.values()] == [Share(1, 1, 1), Share(1, 2, 0.5)]


def test_routes_and_tools_are_held_to_the_first_expectation_that_fits(memory):
    with memory.run("ticket-1", "Refund an order", state={"route": "billing"}) as run:
        run.step("find", str)
        run.step("guess", str)
        run.finish()
    with memory.run("ticket-2", "Reset a login") as run:
        run.handoff("security")
    with memory.run("ticket-2", agent="security") as run:
        run.step("reset", str)
        run.finish()
    expected = [
        Expected.of(goal="Refund *", route="returns", tools=["find", "pay", "notify"]),
        Expected.of(run="ticket-*", route="security", tools="reset"),
        Expected.of(run="tiket-*", tools=[]),
    ]
    with pytest.warns(ReverieWarning, match="no run is held to the expectation for run 'tiket"):
        report = evaluate(memory, expected)
    assert report.misses == [
        Miss("ticket-1", "route", ["returns"], ["billing"]),
        Miss("ticket-1", "tools", ["find", "notify", "pay"], ["find", "guess"]),
    ]
    figures = report.overall
    assert figures.route_choice == figures.tool_choice == Share(1, 2, 0.5)
    assert (figures.tool_precision, figures.tool_coverage) == (Share(2, 3, 2 / 3), Share(2, 4, 0.5))
    assert figures.recovery.total == 0


@pytest.mark.parametrize("line", ["[]", '{"run": "a"}', '{"tools": [1]}', '{"tools": [], "goals": "a"}'])
def test_a_bad_expectation_names_its_line(tmp_path, line):
    (tmp_path / "expected.jsonl").write_text('{"tools": []}\n' + line)
    with pytest.raises(InvalidInput, match="line 2"):
        read_expected(tmp_path / "expected.jsonl")
