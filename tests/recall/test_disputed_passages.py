"""Passages that dispute each other are recalled together."""

from contextlib import closing

import pytest

from reverie._store import datasets, links, records, schema
from reverie._store.database import Store

pytestmark = pytest.mark.opens_store

OLDER, NEWER = "Refunds take five working days.", "Customers get their money back within a fortnight."


@pytest.fixture
def link(url):
    """Call it to link two records, given by id, in the store's only dataset."""

    def add(source, relation, target):
        with closing(Store(url, clock=None, read_only=False)) as store, store.write() as tx:
            [dataset] = datasets.matching(tx, schema.datasets.c.id.is_not(None))
            one, other = (records.with_id(tx, dataset, records.UNRESTRICTED, id) for id in (source, target))
            links.add_links(tx, dataset, one.seq, relation, [other.seq])

    return add


@pytest.fixture
def disputed(memory, link):
    newer = memory.remember(NEWER, kind="passage", source="terms.md", at="2030-02-01")
    older = memory.remember(OLDER, kind="passage", source="faq.md", at="2030-01-01")
    memory.remember("Refunds need a receipt.", kind="passage")
    link(older.id, "disputes", newer.id)


def sides(found):
    return [(match.text, [other.text for other in match.conflicts]) for match in found]


@pytest.mark.usefixtures("disputed")
@pytest.mark.parametrize("question", ["How many days do refunds take?", "money back", "working days or a fortnight"])
def test_both_passages_are_shown_with_the_newer_first(memory, question):
    for depth in "fast", "deep":
        assert sides(memory.recall(question, depth=depth))[:2] == [(NEWER, [OLDER]), (OLDER, [NEWER])]


@pytest.mark.usefixtures("disputed")
def test_the_context_and_the_list_of_conflicts_name_both_passages(memory):
    context = memory.recall("How many days do refunds take?").context()
    assert context.index(f'source "terms.md", conflicts with "{OLDER}"') < context.index(f'conflicts with "{NEWER}"')
    [dispute] = memory.conflicts()
    assert (dispute.first.text, dispute.second.text) == (NEWER, OLDER)


@pytest.mark.usefixtures("disputed")
def test_a_passage_that_fails_the_filters_is_not_shown(memory):
    assert sides(memory.recall("How many days do refunds take?", before="2030-01-15")) == [(OLDER, [])]
