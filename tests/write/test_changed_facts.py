"""Changes that only the real judge and embedder can tell, and how they are found among many other facts."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from reverie.testing import ScriptedLLM

CHICAGO = "I live in Chicago."
JANUARY, FEBRUARY, MARCH = "2030-01-01", "2030-02-01", "2030-03-01"


def texts(records):
    return [record.text for record in records]


def both(memory, old, new, **options):
    """Write two facts a month apart in a dataset of their own. Return its view and the second result."""
    own = memory.view(dataset=f"pair{len(memory.datasets())}")
    own.remember(old, at=JANUARY, **options)
    return own, own.remember(new, at=FEBRUARY, **options)


def test_a_change_to_something_else_leaves_a_fact_alone(real_memory):
    for old, new in [
        (CHICAGO, "I moved to Linux."),
        (CHICAGO, "I moved to the couch."),
        (CHICAGO, "We moved to Postgres last week."),
        ("Lena Fox works at Initech.", "Lena Fox now lives in Madrid."),
        ("I like figs.", "I like plums."),
    ]:
        assert both(real_memory, old, new)[1].outcome == "added", new


def test_an_update_supersedes_however_it_is_worded(real_memory):
    for old, new, question in [
        (CHICAGO, "I moved to New York.", "Where do I live?"),
        ("I love olives.", "I hate olives.", "Do I love olives?"),
        ("I prefer tea to coffee.", "I prefer coffee to tea.", "Do I prefer tea?"),
        ("Always squash commits.", "Never squash commits.", "Should I always squash commits?"),
        ("Squash commits before merging.", "Do not squash commits before merging.", "Should I squash commits?"),
        (
            "User works at Stripe as a data analyst",
            "User works at Datadog as a senior engineer",
            "Where does the user work?",
        ),
        ("I work at Stripe.", "I quit Stripe.", "Where do I work?"),
    ]:
        own, saved = both(real_memory, old, new)
        assert (saved.outcome, texts(own.recall(question))) == ("replaced", [new]), new


def test_a_change_that_the_judge_is_less_sure_of_still_comes_first(real_memory):
    for old, new, question in [
        ("My manager is Ana.", "My current manager is Ben.", "Who is my manager?"),
        ("Ana is a citizen of Peru.", "Ana is a citizen of Chile.", "Is Ana a citizen of Peru?"),
    ]:
        own, saved = both(real_memory, old, new)
        assert (texts(saved.related), own.recall(question)[0].text) == ([old], new)


def test_an_llm_can_settle_a_change_that_is_mentioned_in_passing(open_memory):
    llm = ScriptedLLM({"records": []}, {"records": [], "pairs": [{"n": 1, "verdict": "replace"}]})
    memory = open_memory(embedder="default", llm=llm, background=False)
    memory.remember("I work at Initech.", wait=True)
    assert memory.remember("Just started my new job at Globex, any lunch ideas?", wait=True).outcome == "replaced"


def test_words_that_a_note_gives_to_someone_else_supersede_nothing(real_memory):
    quoted = "Got this text from my sister. I moved to Denver! Come visit."
    assert both(real_memory, CHICAGO, quoted)[1].outcome in ("added", "disputed")
    assert both(real_memory, CHICAGO, quoted, speaker="Ana")[1].outcome in ("added", "disputed")
    assert both(real_memory, CHICAGO, "Big news. I moved to Denver! Come visit.")[1].outcome == "replaced"


@pytest.mark.parametrize("speaker", [None, "user", "Ana"])
def test_one_sentence_of_a_short_note_is_replaced_and_the_other_stays(real_memory, speaker):
    own, saved = both(real_memory, f"{CHICAGO} I like figs.", "I live in Boston.", speaker=speaker)
    assert (saved.outcome, [(old.speaker, "Chicago" in old.text) for old in saved.related]) == (
        "replaced",
        [(speaker, True)],
    )
    assert own.recall("Where do I live?")[0].text == "I live in Boston."
    assert "figs" in own.recall("Do I like figs?")[0].excerpt


def test_a_decision_is_linked_to_the_one_fact_that_it_is_about(real_memory):
    real_memory.remember(
        "Having compared the options, the team recommends PostgreSQL as its database because of the JSON support. "
        "Hosting will cost about $1,900 a month. Legal says that all customer data must stay in Canada. "
        "The operations group would rather use managed services than run its own.",
        at=JANUARY,
    )
    saved = real_memory.remember("We're switching to MySQL.", at=FEBRUARY)
    assert ["PostgreSQL" in old.text for old in saved.related] == [True]
    assert real_memory.recall("Which database do we use?")[0].id == saved.id


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("Ich wohne in München.", "Ich wohne jetzt in Hamburg.", "Wo wohne ich?"),
        ("La réunion est à 10 heures.", "La réunion est à 11 heures.", "À quelle heure est la réunion ?"),
        ("会议在三点开始", "会议在四点开始", "会议几点开始"),
    ],
)
def test_in_another_language_nothing_is_superseded_and_the_newer_comes_first(real_memory, old, new, question):
    own, saved = both(real_memory, old, new)
    own.improve()
    assert (saved.outcome, texts(own.recall(question))) == ("disputed", [new, old])


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_a_batch_of_dated_prices_leaves_one_history_in_any_order(memory, order):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    notes = [{"text": f"The Pro plan costs ${100 + day}.", "at": start + timedelta(days=day)} for day in range(40)]
    given = {"oldest first": notes, "newest first": notes[::-1], "shuffled": random.Random(0).sample(notes, 40)}[order]
    memory.remember_many(given)
    periods = sorted((record.at, record.until, record.text) for record in memory.list(status="all"))
    ends = [note["at"] for note in notes[1:]] + [None]
    assert periods == [(note["at"], end, note["text"]) for note, end in zip(notes, ends, strict=True)]


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_batch_gives_what_single_writes_give(memory, seed):
    chance = random.Random(seed)
    frames = "The ferry leaves at {}:00.", "The toll is {} euros.", "Locker B holds {} oars."
    days = chance.sample(range(1, 29), 14)
    notes = [{"text": chance.choice(frames).format(chance.randint(7, 10)), "at": f"2030-01-{day:02}"} for day in days]
    single = [memory.remember(**note, dataset="single") for note in notes]
    batch = memory.remember_many(notes, dataset="batch")
    assert [(one.outcome, texts(one.related)) for one in batch] == [(one.outcome, texts(one.related)) for one in single]
    one, other = (
        [(record.text, record.at, record.until) for record in memory.list(dataset=name, status="all")]
        for name in ("single", "batch")
    )
    assert one == other


@pytest.mark.without_judge
def test_an_old_fact_is_found_behind_any_number_of_lookalikes(open_memory, monkeypatch):
    unjudged = open_memory()
    unjudged.remember("Ana lives in Paris.")
    unjudged.remember_many([f"Ana likes dish {number}." for number in range(300)])
    unjudged.remember_many(
        [f"Guest{number} lives in {('Rome', f'Town{number}')[number > 20]}." for number in range(300)]
    )
    monkeypatch.setenv("REVERIE_JUDGE", "on")
    assert texts(open_memory().remember("Ana lives in Rome.").related) == ["Ana lives in Paris."]


@pytest.mark.without_judge
def test_old_versions_and_other_peoples_facts_do_not_crowd_out_the_current_one(open_memory, monkeypatch):
    unjudged = open_memory()
    last = unjudged.remember("I live in Town0.", speaker="Ana")
    for number in range(1, 50):
        last = unjudged.remember(f"I live in Town{number}.", speaker="Ana", replaces=last.id)
    unjudged.remember("I live in Paris.", speaker="Ana", replaces=last.id)
    unjudged.remember_many([{"text": "I live in Rome.", "speaker": f"Guest{number}"} for number in range(2000)])
    monkeypatch.setenv("REVERIE_JUDGE", "on")
    assert texts(open_memory().remember("I live in Rome.", speaker="Ana").related) == ["I live in Paris."]


def test_correcting_a_note_does_not_undo_the_correction_of_one_of_its_sentences(memory):
    note = "The kiln fires at 1200 C. The shop opens at 09:00. Glaze costs 12 euros."
    saved = memory.remember(note, at=JANUARY)
    [fact] = memory.remember("The kiln fires at 1100 C.", origin="model").related
    memory.update(fact.id, text="The kiln fires at 1250 C.")
    memory.update(saved.id, text=note.replace("09:00", "10:00"))
    found = memory.recall("What does the kiln fire at?")
    assert found[0].text == "The kiln fires at 1250 C."
    assert [match.outdated for match in found if "10:00" in match.text] == [["The kiln fires at 1200 C."]]


def test_a_correction_is_judged_like_any_write(memory):
    typo = memory.remember("The ferry leaves at 09:0.", pinned=True, at=JANUARY)
    memory.remember("The ferry leaves at 10:30.", at=FEBRUARY)
    memory.update(typo.id, text="The ferry leaves at 09:00.")
    [dispute] = memory.conflicts()
    assert {dispute.first.text, dispute.second.text} == {"The ferry leaves at 09:00.", "The ferry leaves at 10:30."}

    toll = memory.remember("The toll is 4 euros.", at=JANUARY)
    wrong = memory.remember("The tall mast is red.", at=FEBRUARY)
    assert memory.update(wrong.id, text="The toll is 5 euros.").outcome == "replaced"
    assert memory.get(toll.id).status == "superseded"


def test_changing_a_detail_keeps_an_open_dispute_and_does_not_reopen_a_settled_one(memory):
    first = memory.remember("The ferry leaves at 09:00.", origin="record")
    second = memory.update(memory.remember("The ferry leaves at 10:30.").id, importance=0.9)
    assert [(one.first.id, one.second.id) for one in memory.conflicts()] == [(first.id, second.id)]
    memory.resolve(keep=[first.id, second.id])
    memory.update(second.id, importance=0.1)
    assert memory.conflicts() == []


def test_two_short_files_that_disagree_are_linked_and_neither_is_edited(memory, tmp_path):
    old, new = (f"# Pricing\n\nAcme's Pro plan costs ${price}. It is billed monthly." for price in (49, 59))
    for name, text, at in (
        ("a.md", old, JANUARY),
        ("b.md", new, FEBRUARY),
        ("c.txt", "Acme's Team plan costs $99.", MARCH),
    ):
        (tmp_path / name).write_text(text)
        memory.ingest(tmp_path / name, at=at)
    found = [match for match in memory.recall("How much is Acme's Pro plan?") if "Pro" in match.text]
    assert [("$59" in match.text, match.status, len(match.conflicts)) for match in found] == [
        (True, "current", 1),
        (False, "current", 1),
    ]
    memory.resolve(keep=[match.id for match in found])
    memory.ingest(tmp_path / "b.md", at=FEBRUARY)
    assert memory.conflicts() == []


@pytest.mark.parametrize("frame", ["Currently lives in {}", "Recently moved to {}", "Lives in {}", "Commutes from {}"])
def test_a_fact_with_no_subject_is_about_its_speaker(memory, frame):
    memory.remember(frame.format("Paris"), speaker="Ana")
    assert memory.remember(frame.format("Rome"), speaker="Ben").outcome == "added"


def test_a_sentence_of_a_pinned_note_is_only_disputed(memory):
    memory.remember("The ferry leaves at 09:00. Bring cash.", pinned=True)
    assert memory.remember("The ferry leaves at 10:30.").outcome == "disputed"


def test_an_agent_disputes_a_keyed_fact_from_its_own_batch(memory):
    notes = [
        {"text": "The ferry leaves at 09:00.", "key": "ferry"},
        {"text": "The ferry leaves at 10:30.", "origin": "agent"},
    ]
    assert [one.outcome for one in memory.remember_many(notes)] == ["added", "disputed"]


def test_an_agent_can_repeat_a_note_that_was_corrected_in_part(memory):
    note = memory.remember(text := "The kiln fires at 1200 C. The shop opens at 09:00.")
    memory.update(memory.lineage(note.id).derived[0].id, text="The yard is locked at night.")
    assert memory.remember(text, origin="agent", replaces=note.id).id == note.id


def test_things_whose_numbers_have_the_same_digits_are_not_merged(memory):
    saved = memory.remember_many([f"Kiln {row}-{bay} is hot." for row in range(3) for bay in range(3)])
    assert len({one.id for one in saved}) == len(list(memory.list())) == 9


def test_a_sign_a_currency_or_a_capital_is_never_merged_away(memory):
    for old, new in ("-5 C", "5 C"), ("$5", "€5"), ("100 Mb/s", "100 MB/s"):
        assert both(memory, f"The limit is {old}.", f"The limit is {new}.")[1].outcome in ("replaced", "disputed")
