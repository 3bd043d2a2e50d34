"""`browse` and `lineage`: looking through a store by hand."""

import pytest

from reverie import InvalidInput, Lineage, NotFound, Page

MINUTES = "Priya lives in Lisbon. Marco works at Initech. The office opens at nine."


def texts(records):
    return [record.text for record in records]


def test_pages_go_back_from_the_newest_and_a_write_between_them_shifts_nothing(memory):
    memory.remember_many([f"Line {number}" for number in range(4)], kind="message")
    first = memory.browse(limit=2)
    memory.remember("Later", kind="message")
    second = memory.browse(limit=2, after=first.after)
    assert texts(first.records + second.records) == ["Line 3", "Line 2", "Line 1", "Line 0"]
    assert second.after is None


def test_an_empty_store_has_one_empty_page(memory):
    assert memory.browse() == Page([], None)
    with pytest.raises(InvalidInput, match="limit"):
        memory.browse(limit=0)


def test_filters_combine_and_containing_is_no_pattern(memory):
    memory.remember("Uptime was 99% in Łódź.", scope="/ops", key="uptime")
    memory.remember("Uptime was 995 hours.", scope="/ops", key="uptime")
    memory.remember("A fee of 99% is absurd.", scope="/money")
    assert texts(memory.browse(containing="99%").records) == ["A fee of 99% is absurd."]
    assert texts(memory.browse(containing="UPTIME", status="superseded").records) == ["Uptime was 99% in Łódź."]
    assert len(memory.browse(containing="Łódź", status="all", scope="/ops").records) == 1
    assert memory.browse(kinds="lesson").records == []


def test_lineage_leads_from_a_text_to_its_facts_and_back(memory):
    text = memory.remember(MINUTES).id
    facts = memory.lineage(text).derived
    assert "Priya lives in Lisbon." in texts(facts)
    assert memory.lineage(facts[0].id) == Lineage(sources=[memory.get(text)], derived=[], conflicts=[])
    assert memory.lineage(text, limit=1).derived == facts[:1]
    assert texts(memory.browse().records) == [MINUTES]


def test_lineage_has_a_conflict_until_it_is_settled(memory):
    timetable = memory.remember("The ferry leaves at 09:00.", origin="record").id
    guess = memory.remember("The ferry leaves at 10:30.", origin="model").id
    assert memory.lineage(guess).conflicts == [memory.get(timetable)]
    memory.resolve(keep=timetable, drop=guess)
    assert memory.lineage(guess).conflicts == memory.lineage(timetable).conflicts == []


def test_a_reader_of_the_dataset_is_shown_no_private_record(open_memory):
    ana, ben = open_memory(user="ana", dataset="team"), open_memory(user="ben", dataset="ana/team")
    ana.remember("Lunch is at noon.")
    private = ana.remember(MINUTES, private=True).id
    ana.access.grant("ben", "team", "read")
    page = ben.browse(limit=1)
    assert (texts(page.records), page.after) == (["Lunch is at noon."], None)
    with pytest.raises(NotFound):
        ben.lineage(ana.lineage(private).derived[0].id)
