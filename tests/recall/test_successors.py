"""A question that matches a superseded record leads to the version that holds now."""

import pytest

from reverie._store import links

pytestmark = pytest.mark.without_judge

QUESTION, OLD, NEW = "Where do I work?", "I work at Stripe.", "Stripe has closed down."
DEPTHS = ["fast", "auto", "deep"]
OTHERS = [f"Crate {number} of pears is in bay {number * 7}." for number in range(200)]


def texts(found):
    return [match.text for match in found]


def update(handle, old=OLD, new=NEW, **options):
    return handle.remember(new, replaces=handle.remember(old).id, **options)


def supersede_automatically(monkeypatch):
    """Make `replaces=` write the link that consolidation writes."""
    add = links.add_links

    def add_links(tx, dataset, source, relation, targets):
        add(tx, dataset, source, "supersedes" if relation == "replaces" else relation, targets)

    monkeypatch.setattr(links, "add_links", add_links)


@pytest.mark.parametrize("relation", links.HISTORY)
def test_the_last_version_of_a_chain_is_found_among_other_facts(memory, monkeypatch, relation):
    if relation == "supersedes":
        supersede_automatically(monkeypatch)
    memory.remember_many(OTHERS)
    memory.remember("Figma made an offer.", replaces=update(memory).id)
    for depth in DEPTHS:
        found = memory.recall(QUESTION, depth=depth)
        assert found[0].text == "Figma made an offer."
        assert max(found[0].reasons, key=found[0].reasons.get) == "successor"
        assert not {OLD, NEW} & set(texts(found))
        assert found.gaps == []
    assert texts(memory.recall(QUESTION, method="keywords")) == []
    assert not any("successor" in match.reasons for match in memory.recall(QUESTION, method="vectors"))


def test_a_successor_ranks_where_the_superseded_record_did(memory):
    memory.remember_many(["The night ferry leaves the harbour at ten.", "The ferry is blue."])
    old = memory.remember("The night ferry has a bar.")
    before = memory.recall("When does the night ferry leave the harbour?", depth="fast")
    new = memory.remember("Drinks are no longer sold.", replaces=old.id)
    after = memory.recall(before.question, depth="fast")
    assert before[1].id == old.id
    assert [match.id for match in after] == [before[0].id, new.id, before[2].id]


def test_a_successor_that_matches_better_keeps_its_own_score(memory):
    update(memory)
    [match] = memory.recall("Has Stripe closed down?")
    assert match.text == NEW
    assert "successor" not in match.reasons


@pytest.mark.parametrize("filters", [{}, {"kinds": ["fact"]}])
def test_meaning_alone_leads_to_a_successor_at_every_depth(real_memory, filters):
    real_memory.remember_many(["My sister lives in Oslo.", "The cafeteria closes at three.", "I am allergic to nuts."])
    update(real_memory, "I drive a Volvo.", "Sold it last week.")
    for depth in DEPTHS:
        found = real_memory.recall("Which car do I own?", depth=depth, **filters)
        assert found[0].text == "Sold it last week."
        assert found[0].reasons["successor"] > 0


def test_the_reranker_judges_a_successor_by_its_superseded_version_too(open_memory, monkeypatch):
    class OnlyOld:
        name = "only-old"

        def score(self, question, texts):
            return [5.0 if text == OLD else -11.0 for text in texts]

    memory = open_memory(embedder="default", reranker=OnlyOld())
    memory.remember("My sister works at a hospital.")
    update(memory)
    monkeypatch.setattr("reverie._recall.signals.ScoredPool.is_loose_match", property(lambda pool: pool.is_related))
    assert texts(memory.recall(QUESTION, depth="deep")) == [NEW]


def test_an_extracted_successor_is_shown_as_its_text(memory):
    old = memory.remember(OLD)
    text = memory.remember(f"{NEW} My sister lives in Oslo. The cafeteria closes at three.")
    [fact] = [one for one in memory.lineage(text.id).derived if one.text == NEW]
    memory.resolve(keep=fact.id, drop=old.id)
    [match] = memory.recall(QUESTION)
    assert (match.id, match.excerpt) == (text.id, fact.text)
    assert match.reasons["successor"] > 0


def test_hundreds_of_versions_crowd_out_nothing(memory):
    memory.remember("Ana and Ben work with the night crew in the old depot by the river.")
    update(memory, "I used to work at Stripe, in the payments team in Dublin.")
    for number in range(300):
        memory.remember(f"Work item {number}.", key="item")
    found = memory.recall(QUESTION, depth="fast")
    assert sorted(text[:13] for text in texts(found)) == ["Ana and Ben w", NEW[:13], "Work item 299"]


def test_as_of_gives_the_version_that_held_then(memory):
    for text, at in (OLD, "2027-01-01"), (NEW, "2028-01-01"), ("Figma made an offer.", "2029-01-01"):
        memory.remember(text, key="job", at=at)
    found = [texts(memory.recall(QUESTION, as_of=f"{year}-06-01")) for year in range(2026, 2030)]
    assert found == [[], [OLD], [NEW], ["Figma made an offer."]]


def test_only_the_successor_must_pass_the_filters(memory):
    memory.remember(OLD, key="job", at="2027-01-01", metadata={"from": "form"})
    memory.remember(NEW, key="job", at="2028-01-01", metadata={"from": "chat"})
    assert texts(memory.recall(QUESTION, since="2027-06-01")) == [NEW]
    assert texts(memory.recall(QUESTION, where={"from": "chat"})) == [NEW]
    assert texts(memory.recall(QUESTION, before="2027-06-01")) == []
    assert texts(memory.recall(QUESTION, where={"from": "form"})) == []


def test_a_superseded_record_in_another_scope_leads_nowhere(memory):
    memory.remember(NEW, replaces=memory.remember(OLD, scope="/hr").id, scope="/team")
    assert texts(memory.recall(QUESTION)) == [NEW]
    assert texts(memory.recall(QUESTION, scope="/team")) == texts(memory.view(scope="/team").recall(QUESTION)) == []


def test_another_users_private_record_leads_nowhere(memory):
    ana, ben = memory.view(user="ana", dataset="team"), memory.view(user="ben", dataset="ana/team")
    ana.remember(NEW, replaces=ana.remember(OLD, private=True).id, private=False)
    memory.view(user="ana").access.grant("ben", "team", "read")
    assert texts(ana.recall(QUESTION)) == texts(ben.recall("Stripe")) == [NEW]
    assert texts(ben.recall(QUESTION)) == []


def test_an_erased_record_leads_nowhere(memory):
    old = memory.remember(OLD, source="form")
    memory.remember(NEW, replaces=old.id, source="chat")
    memory.forget(source="form")
    assert texts(memory.recall(QUESTION)) == []


def test_leaving_a_job_answers_where_one_works(real_memory):
    real_memory.remember_many(["My sister lives in Oslo.", "The cafeteria closes at three.", "I am allergic to nuts."])
    update(real_memory, new="I quit Stripe.")
    assert [real_memory.recall(QUESTION, depth=depth)[0].text for depth in DEPTHS] == ["I quit Stripe."] * 3
