import io
from datetime import timedelta

import pytest

from reverie import Memory

CHICAGO, NEW_YORK, QUESTION = "I live in Chicago.", "I moved to New York.", "Where do I live?"


def marks(memory, **options):
    return [
        (one.text, one.outdated, [other.text for other in one.conflicts]) for one in memory.recall(QUESTION, **options)
    ]


def test_a_later_turn_comes_first_and_the_earlier_is_marked(chat, say):
    say(CHICAGO, 1)
    say(NEW_YORK, 5)
    assert marks(chat) == [(NEW_YORK, [], []), (CHICAGO, ["I live in Chicago"], [NEW_YORK])]
    assert marks(chat, limit=1) == [(NEW_YORK, [], [])]
    assert marks(chat, as_of="2029-03-01") == [(CHICAGO, [], [])]
    assert marks(chat, before="2029-03-01") == [(CHICAGO, ["I live in Chicago"], [NEW_YORK])]
    assert "2029-05-10" in chat.recall(QUESTION, before="2029-03-01").context()
    assert "Chicago" in chat.profile(as_of="2029-03-01").text
    assert "Chicago" not in chat.profile().text


def test_only_the_part_that_changed_is_outdated(chat, say):
    say("im a nurse at st marys and i live in Chicago, whats a good podcast for night shifts", 1)
    say("we moved to Denver last week!! which boxes do i unpack first", 4)
    [old] = [one for one in chat.recall(QUESTION) if "Chicago" in one.text]
    assert old.outdated == ["i live in Chicago"]
    assert "nurse" in chat.profile().text


@pytest.mark.parametrize("months", [(1, 5, 9), (9, 1, 5)])
def test_the_dates_decide_and_not_the_order_of_writing(chat, say, months):
    towns = {1: CHICAGO, 5: NEW_YORK, 9: "I live in Denver now."}
    for month in months:
        say(towns[month], month)
        chat.flush()
    assert [one.text for one in chat.profile().facts] == ["I live in Denver now"]
    assert [one.text for one in chat.profile(as_of="2029-06-01").facts] == ["I moved to New York"]
    assert (CHICAGO, ["I live in Chicago"], [towns[9]]) in marks(chat)


@pytest.mark.parametrize("months", [(1, 2, 3), (1, 3, 2)])
def test_a_change_back_is_current(chat, say, months):
    for month in months:
        say(NEW_YORK if month == 2 else CHICAGO, month)
    assert [(one.text, one.at.month) for one in chat.profile().facts] == [("I live in Chicago", 3)]


def test_unrelated_turns_are_not_linked(chat, say):
    say("I drive a Honda Civic, is it ok for a 6h trip?", 1)
    say("don't use emojis with me ok? and call me M", 2)
    found = chat.recall("Honda Civic emojis")
    assert len(found) == 2
    assert not any(one.outdated or one.conflicts for one in found)
    assert chat.conflicts() == []


def test_a_correction_fixes_the_previous_turn(chat, say, entry):
    first = say("my knee surgery is booked for the 4th of May, can I eat before it?")
    second = say("sorry no, misread the letter, its the 14th")
    assert chat.recall("When is my knee surgery?")[0].id == second
    assert "14th" in entry("surgery").text
    assert entry("surgery").sources == [first, second]
    chat.update(entry("surgery").id, pinned=True)
    assert "14th" in entry("surgery").text
    chat.update(first, importance=0.9)
    assert "14th" in entry("surgery").text


def test_other_people_scopes_and_private_turns_change_nothing(chat, say):
    say(CHICAGO, 1)
    say(NEW_YORK, 2, speaker="Ben")
    say(NEW_YORK, 3, scope="/novel")
    say(NEW_YORK, 4, private=True)
    say(NEW_YORK, 5, speaker="assistant")
    assert (CHICAGO, [], []) in marks(chat)


def test_a_where_keeps_each_customers_own_latest(chat, say):
    say(CHICAGO, 1, metadata={"customer": "ana"})
    say(NEW_YORK, 2, metadata={"customer": "ben"})
    assert marks(chat, where={"customer": "ana"}) == [(CHICAGO, [], [])]
    text = chat.context("any good bakeries?", where={"customer": "ana"})
    assert "Chicago" in text
    assert "New York" not in text


def test_a_weaker_or_shorter_lived_claim_only_casts_doubt(chat, say):
    say(CHICAGO, 1)
    say(NEW_YORK, 2, expires=timedelta(days=3))
    assert (CHICAGO, [], [NEW_YORK]) in marks(chat)
    assert "Chicago" in chat.profile().text


def test_erasing_correcting_or_hiding_the_later_turn_takes_its_effect_back(chat, say):
    say(CHICAGO, 1)
    for undo in chat.forget, lambda id: chat.update(id, "What a day."), lambda id: chat.update(id, private=True):
        later = say(NEW_YORK, 5)
        assert "Chicago" not in chat.profile().text
        undo(later)
        assert (CHICAGO, [], []) in marks(chat)
        assert "Chicago" in chat.profile().text


def test_restoring_a_turn_restores_its_claims(chat, say):
    first = say(CHICAGO)
    chat.update(first, "I live in Denver.")
    assert [one.text for one in chat.profile().facts] == ["I live in Denver"]
    chat.restore(first)
    assert [one.text for one in chat.profile().facts] == ["I live in Chicago"]


def test_erasing_the_middle_turn_joins_the_others(chat, say):
    ids = [say(text, month) for month, text in enumerate([CHICAGO, NEW_YORK, "I live in Denver now."], 1)]
    chat.flush()
    chat.forget(ids[1])
    assert (CHICAGO, ["I live in Chicago"], ["I live in Denver now."]) in marks(chat)
    assert chat.doctor().ok


def test_a_load_and_another_embedder_give_the_same_profile(chat, say, tmp_path):
    say(CHICAGO, 1)
    say(NEW_YORK, 5)
    chat.export(file := io.BytesIO())
    with Memory(tmp_path / "copy.db", background=False) as copy:
        copy.load(io.BytesIO(file.getvalue()))
        assert copy.profile() == chat.profile()
        copy.reembed("hash")
        assert copy.profile() == chat.profile()


def test_ending_a_turn_releases_what_it_repeated_or_changed(chat, say):
    say(CHICAGO, 1)
    later = say(f"{NEW_YORK} I am allergic to nuts.", 2)
    say("I am allergic to nuts.", 3)
    chat.flush()
    chat.tools()["forget"](later)
    assert [one.text for one in chat.profile().facts] == ["I live in Chicago", "I am allergic to nuts"]
