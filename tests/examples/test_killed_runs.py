"""A run that is killed with SIGKILL just before or just after any commit, and resumed, ends as if it had not been."""

import json
from collections import Counter
from pathlib import Path

import pytest

pytestmark = pytest.mark.without_judge

SWEEP = Path(__file__).with_name("kill_sweep.py")
EFFECTS = [
    ["look_up", ["larkspur"], {"plan": "studio"}],
    ["check", ["larkspur", "network"], "fine"],
    ["check", ["larkspur", "quota"], "fine"],
    ["check", ["larkspur", "certificate"], "expired"],
    ["renew", ["larkspur", "certificate"], "renewed"],
]


@pytest.fixture
def sweep(children, tmp_path):
    def run(url, *flags):
        code = "import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
        return [json.loads(line) for line in children.run(code, SWEEP, url, tmp_path, *flags).splitlines()]

    return run


def test_no_kill_repeats_or_loses_anything(sweep, url):
    undisturbed, *tries = sweep(url)
    expected = undisturbed["outcome"]
    assert expected["effects"] == EFFECTS
    assert [status for _, status, _ in expected["steps"]] == ["done"] * len(EFFECTS)
    assert expected["runs"] == [
        ["ticket", "succeeded", {"plan": "studio", "checks": 3}],
        ["ticket/diagnosis", "succeeded", {}],
    ]
    assert (expected["approvals"], len(expected["notes"])) == (1, 1)
    # One episode for the run, and one for its child.
    assert Counter(kind for kind, _ in expected["records"]) == {"episode": 2, "fact": 1, "decision": 1}

    for point, tried in enumerate(tries):
        assert tried["outcome"] == expected, f"killed {('before', 'after')[point % 2]} commit {point // 2 + 1}"
    assert not tries[-1]["killed"]
    # A step is in doubt just after its start commits and just before its result does. Any more would be a lost result.
    settled = Counter(how for tried in tries for how in tried["settled"])
    assert settled == {"had not run": len(EFFECTS), "had run": len(EFFECTS)}
    print(len(tries) - 1, "kill points")


def test_the_sweep_catches_a_step_that_is_blindly_run_again(sweep, tmp_path):
    undisturbed, *_, last = sweep(tmp_path / "store.db", "careless")
    assert undisturbed["outcome"]["effects"] == EFFECTS
    assert last["outcome"]["effects"] == [EFFECTS[0], *EFFECTS]
