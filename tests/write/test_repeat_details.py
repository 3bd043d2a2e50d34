"""Two writes are one record only if nothing that either said or carried is lost."""

from datetime import timedelta

import pytest

ALLERGY = "I am allergic to peanuts."
GATE = "The gate is shut on Sundays."


def texts(records):
    return sorted(record.text for record in records)


@pytest.fixture
def team(memory):
    """Ana's dataset, as she and Ben reach it."""
    ana = memory.view(user="ana")
    ana.remember("Placeholder.", kind="message", scope="/elsewhere")
    ana.access.grant("ben", "main", ["read", "write", "delete"])
    return ana.view(scope="/team"), memory.view(user="ben", dataset="ana/main", scope="/team")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"speaker": "Ana"}, {"speaker": "Ben"}),
        ({}, {"speaker": "Ben"}),
        ({"metadata": {"site": "east"}}, {"metadata": {"site": "west"}}),
        ({"metadata": {"floor": 1}}, {"metadata": {"floor": True}}),
        ({"categories": ["red"]}, {"categories": ["blue"]}),
        ({"thread": "monday"}, {"thread": "tuesday"}),
        ({"title": "North"}, {"title": "South"}),
        ({"kind": "fact"}, {"kind": "decision"}),
    ],
    ids=str,
)
def test_other_details_make_another_record(memory, one, other):
    first, second = memory.remember(GATE, **one), memory.remember(GATE, **other)
    assert (second.outcome, len(list(memory.list()))) == ("added", 2)
    assert [memory.remember(GATE, **details).id for details in (one, other)] == [first.id, second.id]
    assert memory.improve().merged == 0


def test_a_rewording_with_other_details_is_not_merged(memory):
    memory.remember("Ana wrote the handbook.", metadata={"a": 1, "b": 2})
    assert memory.remember("The handbook was written by Ana.", metadata={"b": 2, "a": 1}).outcome == "duplicate"
    assert memory.remember("The handbook was written by Ana.", metadata={"a": 2}).outcome == "added"
    assert memory.improve().merged == 0


def test_a_repeat_keeps_its_importance_and_confidence(memory):
    saved = memory.remember(GATE, confidence=0.4)
    memory.remember(GATE, confidence=0.7, importance=0.2)
    assert (memory.get(saved.id).confidence, memory.get(saved.id).importance) == (0.7, 0.2)
    memory.remember(GATE, confidence=0.5, importance=0.9)
    memory.remember(GATE, confidence=0.5)
    assert (memory.get(saved.id).confidence, memory.get(saved.id).importance) == (0.7, 0.9)


@pytest.mark.parametrize(
    ("said", "changed"),
    [
        (ALLERGY, "I am no longer allergic to peanuts."),
        ("i live in Leeds", "i live in York"),
        ("The user lives in Leeds.", "The user lives in York."),
    ],
)
def test_a_speakers_change_leaves_the_others_alone(memory, said, changed):
    ana = memory.remember(said, speaker="Ana", at="2030-01-01")
    others = [memory.remember(said, speaker=f"Guest {number}", at="2030-01-02").id for number in range(9)]
    saved = memory.remember(changed, speaker="Ana")
    assert [record.id for record in saved.related] == [ana.id]
    assert {record.id for record in memory.list()} == {*others, saved.id}


@pytest.mark.parametrize("speaker", [None, "user"])
@pytest.mark.parametrize("more", ["", " I like figs."])
def test_an_authors_change_leaves_the_others_alone(team, speaker, more):
    ana, ben = team
    ana.remember("I live in Leeds." + more, speaker=speaker, at="2030-01-01")
    his = ben.remember("I live in Leeds." + more, speaker=speaker, at="2030-02-01")
    ana.remember("I live in York.", speaker=speaker)
    [match] = [match for match in ben.recall("live in Leeds") if match.id == his.id]
    assert (his.outcome, match.outdated, match.conflicts) == ("added", [], [])


@pytest.mark.parametrize(
    "text", ["I went swimming today.", "The van came an hour ago.", "We ship next week.", "Ich war heute schwimmen."]
)
def test_a_text_about_its_own_day_repeats_only_on_that_day(memory, text):
    first = memory.remember(text, at="2030-03-05T09:00")
    assert memory.remember(text, at="2030-03-05T18:00").id == first.id
    assert memory.remember(text, at="2030-04-05T09:00").outcome == "added"
    assert [record.at.month for record in memory.list()] == [3, 4]


def test_a_text_with_a_whole_date_repeats_on_any_day(memory):
    ids = {memory.remember("The fair opens on 3 May 2031.", at=at).id for at in ("2029-01-01", "2030-03-01")}
    assert len(ids) == 1


@pytest.mark.parametrize(
    ("frame", "one", "other"),
    [
        ("The uplink runs at {}.", "100 Mb/s", "100 MB/s"),
        ("The laser draws {}.", "5 mW", "5 MW"),
        ("The disk holds {}.", "8Gb", "8GB"),
        ("The settings are in {}.", "/etc/App", "/etc/app"),
        ("The field is called {}.", "userId", "userID"),
        ("the flag for it is {}", "-r", "-R"),
        ("The default branch is {}.", "Main", "main"),
        ("The guest is called {}.", "Pena", "Peña"),
    ],
)
def test_a_correction_of_letter_case_is_kept_and_comes_first(memory, frame, one, other):
    memory.remember(frame.format(one), at="2030-01-01")
    assert memory.remember(frame.format(other), at="2030-02-01").outcome != "duplicate"
    found = memory.recall(frame.format(""))
    assert (found[0].text, other in found.context()) == (frame.format(other), True)


@pytest.mark.parametrize("again", ["the shop is in leeds", "the shop is in Leeds."])
def test_careless_capitals_are_still_a_repeat(memory, again):
    first = memory.remember("The shop is in Leeds.")
    assert memory.remember(again).id == first.id


class TestMetadata:
    def at_site(self, memory, site, **options):
        found = texts(memory.recall("When does the gate open?", where={"site": site}, **options))
        assert options or found == texts(memory.list(where={"site": site}))
        return found

    def test_a_filter_finds_the_last_fact_that_matches_it(self, memory):
        for month, site in enumerate(["east", "west", "north", "east"], 1):
            memory.remember(f"The gate opens at {month}:00.", metadata={"site": site}, at=f"2030-0{month}-01")
        assert texts(memory.recall("When does the gate open?")) == ["The gate opens at 4:00."]
        assert [self.at_site(memory, site) for site in ("west", "north", "east")] == [
            [f"The gate opens at {hour}:00."] for hour in (2, 3, 4)
        ]
        assert self.at_site(memory, "east", as_of="2030-03-15") == ["The gate opens at 1:00."]
        assert self.at_site(memory, "north", as_of="2030-02-15") == []

    def test_a_copy_of_an_update_is_an_update_too(self, memory):
        for month, (hour, site) in enumerate([(8, "east"), (9, "west"), (9, "east")], 1):
            memory.remember(f"The gate opens at {hour}:00.", metadata={"site": site}, at=f"2030-0{month}-01")
        assert self.at_site(memory, "east") == ["The gate opens at 9:00."]

    def test_a_version_that_a_caller_replaced_stays_hidden(self, memory):
        memory.remember("The gate opens at 8:00.", key="gate", metadata={"site": "east"})
        memory.remember("The gate opens at 8:00.", key="gate", metadata={"site": "west"})
        assert (self.at_site(memory, "east"), memory.get(key="gate").metadata) == ([], {"site": "west"})

    def test_request_ids_neither_stop_an_update_nor_fill_a_recall(self, memory):
        memory.remember("The side gate is painted green.")
        memory.remember_many(
            [{"text": "The gate opens at 8:00.", "metadata": {"request": n}} for n in range(60)], at="2030-01-01"
        )
        assert "The side gate is painted green." in texts(memory.recall("When does the gate open?"))
        assert len(memory.remember("The gate opens at 9:00.", metadata={"request": 60}).related) == 60
        assert texts(memory.list()) == ["The gate opens at 9:00.", "The side gate is painted green."]


@pytest.mark.parametrize("key", [None, "gate"])
class TestErasingOneContributor:
    def test_the_second_authors_copy_stays(self, memory, team, key):
        ana, ben = team
        ben.remember(GATE, key=key, source="his notes")
        ana.remember(GATE, key=key, pinned=True)
        assert memory.forget(user="ben") == 1
        assert [(one.author, one.pinned, one.sources) for one in ana.list()] == [("ana", True, [])]
        assert ana.remember(GATE, key=key).outcome == "duplicate"

    @pytest.mark.parametrize("how", ["repeat", "update"])
    def test_his_source_and_pin_go(self, memory, team, clock, key, how):
        ana, ben = team
        before = ana.get(ana.remember(GATE, key=key, source="rota").id)
        clock.advance(days=1)
        his = {"source": "his notes", "pinned": True, "verified": True}
        ben.remember(GATE, key=key, **his) if how == "repeat" else ben.update(before.id, **his)
        assert memory.forget(user="ben") == 1
        assert list(ana.list(status="all")) == [before]

    def test_her_versions_around_his_stay_one_history(self, memory, team, key):
        ana, ben = team
        first = ana.remember("Amber.", key=key, at="2030-01-01")
        second = ben.remember("Birch.", replaces=first.id, at="2030-02-01")
        third = ana.remember("Coral.", replaces=second.id, at="2030-03-01")
        assert memory.forget(user="ben") == 1
        assert [(one.text, one.status) for one in ana.history(third.id)] == [
            ("Amber.", "superseded"),
            ("Coral.", "current"),
        ]
        assert ana.forget(third.id) == 2


def test_a_new_value_ends_everyones_copy_of_a_key(team):
    ana, ben = team
    ids = {one.remember("Amber.", key="colour", speaker=who).id for one in (ana, ben, ben) for who in (None, "Cleo")}
    assert len(ids) == len(list(ana.list())) == 4
    assert {record.id for record in ben.remember("Birch.", key="colour").related} == ids
    assert texts(ana.list()) == ["Birch."]


def test_older_than_spares_what_was_said_again(memory):
    memory.remember(GATE, at="2020-01-01")
    memory.remember("The mill is for sale.", at="2020-01-01")
    memory.remember(GATE)
    assert memory.forget(older_than=timedelta(days=30)) == 1
    assert texts(memory.list()) == [GATE]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The table is called order.", "The table is called orders."),
        ("The key is in the box.", "The key is on the box."),
        ("The dog is allergic to nuts.", "My dog is allergic to nuts."),
    ],
)
def test_a_correction_of_one_small_word_is_kept(memory, one, other):
    memory.remember(one)
    memory.remember(other)
    assert other in texts(memory.list())


@pytest.mark.parametrize("key", [None, "opening"])
def test_a_late_note_holds_only_until_the_next_repeat(memory, key):
    for month, hour in ((1, 8), (5, 8), (3, 8), (2, 9), (4, 7)):
        memory.remember(f"The gate opens at {hour}:00.", key=key, at=f"2030-0{month}-01")
    held = [texts(memory.recall("gate", as_of=f"2030-0{month}-15")) for month in range(1, 6)]
    assert held == [[f"The gate opens at {hour}:00."] for hour in (8, 9, 8, 7, 8)]


@pytest.mark.parametrize("text", ["The boiler failed at 3pm.", "I just had lunch.", "The build failed again."])
def test_an_occasion_with_no_date_belongs_to_the_day_it_is_told(memory, text):
    times = "2024-01-01T16:00", "2024-01-01T17:00", "2024-02-01T16:00"
    assert [memory.remember(text, at=at).outcome for at in times] == ["added", "duplicate", "added"]


@pytest.mark.parametrize(
    ("old", "new"), [("We live in Leeds.", "We live in York."), ("Our dog is called Rex.", "Our dog is called Max.")]
)
def test_one_speakers_we_does_not_end_anothers(memory, old, new):
    anas, bens = (memory.remember(old, speaker=name, at="2024-01-01").id for name in ("Ana", "Ben"))
    memory.remember(new, speaker="Ana", at="2024-02-01")
    assert (memory.get(anas).status, memory.get(bens).status) == ("superseded", "current")


@pytest.mark.parametrize(("speaker", "outcome"), [("Ana", "disputed"), ("Ben", "replaced")])
def test_the_we_of_a_long_text_is_its_speakers(memory, speaker, outcome):
    memory.remember("We live in Leeds. Our dog is called Rex. The flat has two rooms.", speaker="Ben", at="2024-01-01")
    assert memory.remember("Our dog is called Max.", speaker=speaker).outcome == outcome


@pytest.mark.parametrize("rest", ["", " The terrace is shut. The kitchen has two ovens."])
def test_another_sites_update_does_not_outdate_a_part_of_a_text(memory, rest):
    opening = "The Lido cafe opens at 7:00."

    def outdated(site):
        found = memory.recall("When does the Lido cafe open?", where={"site": site})
        return next(match.outdated for match in found if match.text.startswith(opening))

    for site in ("east", "west"):
        memory.remember(f"{opening} The manager is Tom. The menu has twelve pages.", metadata={"site": site})
    memory.remember(f"The Lido cafe opens at 8:00.{rest}", metadata={"site": "west"})
    assert (outdated("east"), outdated("west")) == ([], [opening])
    memory.remember("The Lido cafe opens at 9:00.", metadata={"site": "east"})
    assert outdated("east") == [opening]


def test_a_keys_value_said_again_with_fewer_details_keeps_them(team):
    ana, ben = team
    first = ana.remember(GATE, key="gate", metadata={"site": "east"}, title="Gate", categories=["yard"])
    assert ana.remember(GATE, key="gate", pinned=True).id == first.id
    assert ben.remember(GATE, key="gate").outcome == "added"
    assert [(one.id, one.pinned) for one in ana.list(where={"site": "east"})] == [(first.id, True)]
