import json

import pytest

from reverie import Memory
from reverie.evals.scenarios._steps import BUILT_IN

SCENARIO = """[[scenario]]
name = "kiln"
steps = [{ remember = "The kiln fires on Fridays." }, { ask = "kiln", expect = "Fridays", hidden = "kiln" }]
"""


@pytest.fixture
def stats(store):
    with Memory(store) as memory:
        for success in True, False:
            with memory.run(f"job-{success}", briefing=success) as run:
                run.step("fetch", str, cost=1.5)
                run.finish(success=success)
    return "runs", "stats"


def test_scenarios_print_three_columns_and_what_was_missed(cli, store, tmp_path):
    (tmp_path / "own.toml").write_text(SCENARIO)
    result = cli("eval", "scenarios", tmp_path / "own.toml", "--cache", tmp_path / "cache.db", "--require", "passed>=1")
    assert "coverage 0% (0/1) 100% (1/1) 100% (1/1)" in " ".join(result.out.split())
    assert "kiln, step 2: 'kiln' came back in 'The kiln fires on Fridays.' (isolation)" in result.out
    assert (result.status, result.err) == (3, "not met: measures.passed is 0, and must be >= 1\n")
    assert not store.exists()


def test_scenarios_give_their_example_and_refuse_a_real_store(cli, store):
    assert cli.ok("eval", "scenarios", "--example") == BUILT_IN.read_text()
    assert "scratch store" in cli.error("eval", "scenarios", "--url", store, status=2)


def test_stats_print_a_table_and_hold_runs_to_a_file(cli, stats, tmp_path):
    (tmp_path / "expected.jsonl").write_text('{"tools": ["fetch"], "route": "desk"}')
    table = " ".join(cli.ok(*stats, "--expected", tmp_path / "expected.jsonl").split())
    assert "completion 50% (1/2) 100% (1/1) 0% (0/1)" in table
    assert "tool_choice 100% (2/2)" in table
    assert "total_cost 3.00 1.50 1.50" in table
    assert "job-True route desk -" in table


def test_bounds_set_the_status_and_leave_the_json_whole(cli, stats):
    cli.ok(*stats, "--require", "completion >= 50%", "--require", "with.completion==1", "--require", "mean_cost<2e0")
    result = cli(*stats, "--json", "--require", "completion>.5", "--require", "recovery<=1")
    assert json.loads(result.out)["overall"]["completion"] == {"count": 1, "total": 2, "share": 0.5}
    assert (result.status, result.err.splitlines()) == (
        3,
        [
            "not met: overall.completion is 0.5, and must be > 0.5",
            "not met: overall.recovery was not measured, and must be <= 1",
        ],
    )


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ("completion", "quote it"),
        ("completion=1", "the tests are"),
        ("completon>0", "mean completion"),
        ("total>0", "could be"),
        ("repeated_work<5", "a rate from 0 to 1"),
    ],
)
def test_a_bound_that_names_no_one_figure_never_passes(cli, stats, bound, message):
    result = cli(*stats, "--require", bound)
    assert result.status == 2
    assert message in result.err


def test_retrieval_takes_bounds_and_needs_an_llm_for_answers(cli, tmp_path):
    store = {"items": [{"id": 1, "text": "Marta has the key."}], "questions": [{"text": "key", "evidence": [1]}]}
    (tmp_path / "set.jsonl").write_text(json.dumps(store))
    command = "eval", "retrieval", tmp_path / "set.jsonl", "--cache", tmp_path / "cache.db"
    assert cli(*command, "--require", "hybrid.10<1").err.startswith("not met: overall.recall.hybrid.10 is 1,")
    assert "needs an LLM" in cli.error(*command, "--answers")
