import pytest

from reverie import InvalidInput, NotFound, PermissionDenied


def scores(memory):
    return {match.id: match.score for match in memory.recall("kiln shelf")}


def test_a_vote_moves_the_ranking_and_can_be_undone(memory):
    memory.remember_many(["The kiln shelf is cracked.", "The kiln shelf is warped."])
    before = scores(memory)
    _, second = before
    memory.feedback(second)
    assert next(iter(scores(memory))) == second
    memory.feedback(second, helpful=False)
    assert scores(memory) == before
    memory.feedback(memory.recall("kiln"), helpful=False)
    memory.feedback([*before], helpful=None)
    assert scores(memory) == before


def test_votes_cannot_lift_a_poor_match_over_a_good_one(memory):
    good, poor = memory.remember_many(["Marta orders the kiln shelf wash.", "A shelf holds cookery books."])
    for _ in range(50):
        memory.feedback(poor.id)
    assert memory.recall("Who orders the kiln shelf wash?")[0].id == good.id


def test_a_record_gets_one_vote_however_it_is_named(memory):
    id = memory.remember("kiln").id
    assert memory.feedback([id, memory.get(id), memory.recall("kiln")[0]]) == 1
    assert memory.get(id).feedback == 1
    assert memory.feedback([]) == 0


def test_votes_need_read_and_write_and_are_all_or_nothing(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    own, hers = ben.remember("kiln").id, ana.remember("kiln", dataset="shed").id
    with pytest.raises(NotFound):
        ben.feedback([own, hers])
    for right in "read", "write":
        ana.access.grant("ben", "shed", right)
        with pytest.raises(PermissionDenied):
            ben.feedback([own, hers])
        ana.access.revoke("ben", "shed")
    with pytest.raises(PermissionDenied):
        ben.view(read_only=True).feedback(own)
    assert ben.get(own).feedback == 0


@pytest.mark.parametrize("arguments", [(None,), (3,), ([None],), ("id", "yes")])
def test_bad_arguments_are_refused(memory, arguments):
    with pytest.raises(InvalidInput):
        memory.feedback(*arguments)
