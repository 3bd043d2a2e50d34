from datetime import timedelta

import pytest

from reverie import InvalidInput

FACT, QUESTION = "The kiln fires at 1200 degrees.", "How hot is the kiln?"


@pytest.mark.parametrize(
    ("written", "asked", "stage", "named"),
    [
        ({}, {}, "found", "rank 1"),
        ({"dataset": "pottery"}, {}, "other_dataset", "pottery"),
        ({"session": "call"}, {}, "other_session", "call"),
        ({"scope": "/shed"}, {"scope": "/house"}, "other_scope", "/shed"),
        ({}, {"kinds": ["lesson"]}, "filtered", "kinds"),
        ({}, {"where": {"n": 1}, "categories": ["x"]}, "filtered", "categories and where"),
        ({}, {"as_of": "2020-01-01"}, "filtered", "as_of"),
        ({"expires": timedelta(hours=1)}, {}, "expired", "restore"),
        ({}, {"max_tokens": 5}, "cut_from_context", "5 tokens"),
        ({}, {"context": "The kiln fires at 900 degrees."}, "not_in_prompt", "never reached"),
        ({}, {"context": FACT, "response": "It fires at 900 degrees."}, "unused", "response"),
        ({}, {"context": FACT, "response": "About 1,200."}, "found", "rank 1"),
    ],
)
def test_the_stage_is_named_by_text_or_by_id(memory, clock, written, asked, stage, named):
    id = memory.remember(FACT, **written).id
    clock.advance(days=1)
    for expect in FACT, id, "1200 degrees":
        diagnosis = memory.diagnose(QUESTION, expect=expect, **asked)
        assert (diagnosis.stage, diagnosis.record.id) == (stage, id)
        assert named in str(diagnosis)


def test_a_superseded_fact_names_its_successor(memory):
    memory.remember(FACT, key="heat")
    new = memory.remember("The kiln fires at 900 degrees.", key="heat")
    diagnosis = memory.diagnose(QUESTION, expect=FACT)
    assert diagnosis.stage == "superseded"
    assert new.id in diagnosis.explanation


def test_an_outranked_fact_says_by_what_and_why(memory):
    memory.remember(FACT, importance=0)
    rival = memory.remember("The kiln fires at 900 degrees.", importance=1, key="rival")
    diagnosis = memory.diagnose(QUESTION, expect=FACT, limit=1)
    assert (diagnosis.stage, diagnosis.rank, diagnosis.outranked_by[0].id) == ("outranked", 2, rival.id)
    assert "importance" in diagnosis.explanation
    unrelated = memory.diagnose("Who owns a parrot?", expect=FACT)
    assert (unrelated.stage, unrelated.rank) == ("outranked", None)


def test_what_may_not_be_read_is_as_if_never_written(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    ana.remember("The kiln is new.", dataset="shared")
    ana.access.grant("ben", "shared", "read")
    before = ben.diagnose(QUESTION, expect=FACT, datasets=["shared"])
    hidden = [{"dataset": "shared", "private": True}, {"dataset": "own"}, {"session": "s"}]
    ids = [ana.remember(FACT, **place).id for place in hidden]
    assert before.stage == "never_written"
    assert all(ben.diagnose(QUESTION, expect=expect, datasets=["shared"]) == before for expect in [FACT, *ids])
    assert ana.view(scope="/house").diagnose(QUESTION, expect=FACT) == before


def test_diagnosing_does_not_keep_a_session_alive(memory, clock):
    memory.remember(FACT, session="s")
    clock.advance(days=6)
    assert memory.diagnose(QUESTION, expect=FACT, session="s").stage == "found"
    clock.advance(days=2)
    assert memory.diagnose(QUESTION, expect=FACT, session="s").stage == "expired"


REWORDINGS = {
    "Priya is allergic to peanuts and shellfish.": ["Priya has a peanut allergy"],
    "Invoices above 5,000 euros need Marta's approval.": ["Marta must sign off invoices over 5000 euros"],
    "Refunds take five working days.": ["Refunds take 5 business days", "A refund needs five working days"],
    "We use PostgreSQL for the user database.": ["The user database runs on Postgres"],
    "INC-2417: checkout timed out because a certificate had expired.": ["An expired certificate caused INC-2417"],
    "The budget was approved.": ["They signed off on the budget"],
    "Ana reports to Ben.": [],
    "Daniela plays piano.": [],
    "Tom drives a van to work.": ["Tom commutes by van"],
}
NEAR_MISSES = [
    *("Daniela plays guitar", "Daniel plays piano", "Omar has a peanut allergy"),
    *("Priya is allergic to gluten", "Priya has a dairy allergy", "Priya is not allergic to peanuts"),
    *("Omar is allergic to peanuts and shellfish", "Refunds take ten working days", "Ben reports to Ana"),
    *("We use MySQL for the user database", "the user database is mongodb", "The budget was rejected"),
    *("INC-2471: checkout timed out because a certificate had expired", "Tom drives a tractor to work"),
    *("Deliveries take five working days", "We use PostgreSQL for the billing database"),
]


def test_a_rewording_is_recognised_and_a_similar_fact_is_not(real_memory):
    real_memory.remember_many(list(REWORDINGS), dataset="elsewhere")
    wanted = {form: text for text, forms in REWORDINGS.items() for form in forms} | dict.fromkeys(NEAR_MISSES)
    records = {form: real_memory.diagnose("What do we know?", expect=form).record for form in wanted}
    assert [form for form, record in records.items() if (record and record.text) != wanted[form]] == []


@pytest.mark.parametrize("options", [{"expect": ""}, {"expect": 3}, {}, {"expect": "x", "max_tokens": -1}])
def test_bad_arguments_are_refused(memory, options):
    with pytest.raises(InvalidInput):
        memory.diagnose(QUESTION, **options)
