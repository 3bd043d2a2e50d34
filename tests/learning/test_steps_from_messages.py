import pytest

from reverie import InvalidInput, steps_from_messages


def asks(*ids):
    calls = [{"id": id, "function": {"name": f"tool_{id}", "arguments": '{"n": 1}'}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def answers(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def test_results_find_their_calls_in_any_order_and_an_id_may_return():
    messages = [asks("a", "b"), answers("b", "2"), answers("a", "1"), asks("a"), answers("a", "3"), asks("c")]
    steps = steps_from_messages([{"role": "user", "content": "Go"}, *messages])
    assert steps[0] == {"tool": "tool_a", "args": {"n": 1}, "result": "1", "ok": True}
    assert [(step["result"], step["ok"]) for step in steps[1:]] == [("2", True), ("3", True), (None, False)]


@pytest.mark.parametrize(
    ("content", "ok"),
    [
        ("Error: no seats", False),
        ("Error executing tool", False),
        ("ValueError: bad", False),
        ('{"error": "denied"}', False),
        ('{"success": false}', False),
        ('{"error": null}', True),
        ("Error rates are low", True),
        ("", True),
    ],
)
def test_a_result_says_whether_the_call_failed(content, ok):
    assert steps_from_messages([asks("a"), answers("a", content)])[0]["ok"] is ok


def test_anthropic_flags_a_failure():
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]}
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}],
    }
    assert steps_from_messages([use, result]) == [{"tool": "look", "args": {}, "result": "no", "ok": False}]


def test_a_bad_message_is_named():
    with pytest.raises(InvalidInput, match=r"messages\[1\]"):
        steps_from_messages([asks("a"), 7])
