from datetime import timedelta

import pytest

OTHERS = [
    "The office plants are watered on Fridays.",
    "Dana is on call for the search service.",
    "Globex's export uses the archive service.",
    "The on call rota changes every Monday.",
    "Acme renewed its contract in spring.",
    "Ivo is on call for the mail service.",
    "Lunch is served from noon.",
]


def texts(found):
    return [match.text for match in found]


def test_an_answer_is_found_through_the_turn_that_asked_for_it(real_memory):
    turns = ["Morning!", "What did you name your new puppy?", "Biscuit, after a long debate.", "Lovely."]
    real_memory.remember_many(turns, kind="message", thread="chat")
    real_memory.remember_many(OTHERS)
    found = real_memory.recall("What is the puppy called?", limit=2)
    assert found[texts(found).index(turns[2])].reasons["neighbours"] > 0


def test_the_thread_tells_equal_turns_apart(real_memory):
    for thread, opening in ("boat", "Let us plan the sailing trip."), ("tax", "Let us plan the tax return."):
        turns = [opening, "Fine.", "Go on.", "Right.", "The deadline is Friday."]
        real_memory.remember_many(turns, kind="message", thread=thread)
    found = real_memory.recall("What is the deadline for the sailing trip?")
    assert next(match.thread for match in found if "deadline" in match.text) == "boat"


@pytest.mark.parametrize("field", ["speaker", "title"])
def test_a_named_speaker_or_title_counts(real_memory, field):
    kind = "message" if field == "speaker" else "passage"
    real_memory.remember_many([{"text": "Moved to the coast.", field: name} for name in ("Mira", "Tom")], kind=kind)
    for name in "Mira", "Tom":
        assert getattr(real_memory.recall(f"Where did {name} move?")[0], field) == name


def test_an_identifier_is_matched_exactly(real_memory):
    real_memory.remember_many([f"Ticket OPS-{number} is about a full disk." for number in (4812, 4821, 481, 8412)])
    assert "OPS-4821" in real_memory.recall("What is OPS-4821 about?")[0].text


@pytest.mark.parametrize(("when", "bought"), [("on 9 March", "lamp"), ("in April", "sofa"), ("two weeks ago", "desk")])
def test_dates_in_records_and_questions_are_resolved(real_memory, when, bought):
    for thing, at in ("lamp", "2030-03-10"), ("sofa", "2030-04-20"), ("desk", "2030-05-19"):
        real_memory.remember(f"Yesterday I bought a {thing}.", at=at)
    assert bought in real_memory.recall(f"What did I buy {when}?")[0].text


@pytest.mark.parametrize("bridge", ["Ledger", "ledger-api", "ledger"])
def test_two_facts_are_joined_by_what_both_name(real_memory, bridge):
    facts = [f"Acme's sync uses the {bridge} service.", f"Noor is on call for the {bridge} service."]
    real_memory.remember_many([*facts, *OTHERS])
    assert set(facts) <= set(
        texts(real_memory.recall("Who is on call for the service that Acme's sync uses?", limit=3))
    )


def test_a_long_irrelevant_text_does_not_outrank_a_short_right_one(real_memory):
    right = "The wifi password is tangerine."
    real_memory.remember_many([" ".join([*OTHERS, "Never share a password.", "The wifi was slow."] * 30), right])
    best = real_memory.recall("What is the wifi password?")[0]
    assert best.text == right
    assert best.score == pytest.approx(sum(best.reasons.values()))


@pytest.mark.parametrize("budget", [120, 400])
def test_a_context_cites_the_relevant_part_within_its_budget(memory, budget):
    filler = " ".join(OTHERS * 20)
    memory.remember(f"{filler} The wifi password is tangerine. {filler}", source="wiki")
    context = memory.recall("wifi password").context(max_tokens=budget, count=lambda text: len(text) // 3)
    assert len(context) // 3 <= budget
    assert all(part in context for part in ("tangerine", "wiki", "2030-06-01", "cut short"))


def test_a_question_about_yesterday_is_not_about_every_record_that_says_so(real_memory, clock):
    real_memory.remember("The gutter was cleared yesterday.", at="2019-04-02")
    for days, name in (14, "Raj"), (1, "Kim"), (60, "Olga"):
        real_memory.remember(f"I played squash with {name}.", kind="message", at=clock() - timedelta(days=days))
    assert "Kim" in real_memory.recall("What did I do yesterday?")[0].text
    assert "Kim" in real_memory.recall("Who did I play squash with yesterday?")[0].text
    assert "Raj" in real_memory.recall("Who did I play squash with two weeks ago?")[0].text


def test_a_bare_question_does_not_outrank_the_fact_that_answers_it(real_memory):
    real_memory.remember("Where should I keep the spare fuse?", kind="message", speaker="user")
    fact = real_memory.remember("The spare fuse is taped inside the meter cupboard.")
    assert real_memory.recall("Where is the spare fuse?")[0].id == fact.id


def test_a_score_does_not_betray_a_word_of_a_private_record(memory):
    memory.remember("The launch is on Monday.")
    memory.remember("We are acquiring Globex.", private=True)
    memory.access.grant("ben", "main", "read")
    ben = memory.view(user="ben", dataset="admin/main")
    hidden, absent = (ben.recall(f"launch {name}")[0].reasons["keywords"] for name in ("Globex", "Initech"))
    assert hidden == pytest.approx(absent)
