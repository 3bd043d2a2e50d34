import json

import pytest

from reverie import Memory


def steps(verb, thing):
    return [{"tool": tool, "args": {"thing": thing}} for tool in ("fetch", verb, "shelve")]


def messages(verb, thing):
    said = [{"role": "user", "content": f"{verb} the {thing}"}]
    for step in steps(verb, thing):
        function = {"name": step["tool"], "arguments": json.dumps(step["args"])}
        said += [{"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}]
        said += [{"role": "tool", "tool_call_id": "1", "content": "done"}]
    return said


def run(verb, thing, part, family=None):
    done = {"goal": f"{verb} the {thing}", "steps": steps(verb, thing), "success": True}
    return done | {"part": part, "family": family or verb}


@pytest.fixture
def command(tmp_path):
    def written(runs):
        (tmp_path / "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
        return "eval", "procedures", tmp_path / "runs.jsonl", "--cache", tmp_path / "cache.db"

    return written


def test_procedures_are_learned_and_shown(cli, store):
    with Memory(store) as memory:
        for thing in ("vase", "bowl"):
            memory.record_episode(f"glaze the {thing}", steps("glaze", thing), success=True)
    assert cli.json("improve")["procedures"] == 1
    assert "2. glaze(thing={thing})" in cli.ok("procedures", "glaze the jug")
    assert cli.json("procedures")[0]["successes"] == 2
    assert cli.json("procedures", "glaze the jug", "--tool", "fetch") == []


def test_the_first_procedure_is_scored_beside_the_nearest_episode(cli, command, store):
    things = {"glaze": ("big blue vase", "bowl"), "fire": ("tile", "brick")}
    runs = [run(verb, thing, "learn") for verb, own in things.items() for thing in own]
    runs += [run("fire", "big blue vase", "test"), run("sand", "plank", "test")]
    report = cli.json(*command(runs))
    assert (report["procedures"], report["goals"]) == (2, 2)
    assert (report["first_procedure"]["right"], report["nearest_episode"]["right"]) == (0.5, 0.0)
    assert "nearest episode" in cli.ok(*command(runs), "--show")
    assert not store.exists()


def test_a_task_is_never_tested_on_what_it_taught(cli, command):
    runs = [{"task": verb, "success": True, "messages": messages(verb, "jug")} for verb in ("glaze", "fire") * 2]
    report = cli.json(*command(runs))
    assert (report["folds"], report["successful"], report["procedures"]) == (2, 4, 1)
    assert (report["first_procedure"]["holds_all"], report["first_procedure"]["right"]) == (0.0, None)


def test_a_bad_set_is_refused(cli, command):
    assert "line 2: 'success'" in cli.error(*command([run("fire", "jug", "learn"), {"goal": "Go", "steps": []}]))
    assert "runs to test on" in cli.error(*command([run("fire", "jug", "learn")]))
