"""What is inferred about a fact, and what the caller gave."""

import pytest

from reverie import NotFound

FACT = "The PostgreSQL database must never be restarted by day."
OTHER = "The invoice is overdue."


def filing(record):
    return record.scope, record.categories, record.importance


def test_what_is_left_out_is_inferred_and_shows_in_the_tree(memory):
    record = memory.get(memory.remember(FACT).id)
    assert record.scope.endswith("/database")
    assert ("database" in record.categories, record.importance > 0.5) == (True, True)
    assert record.scope in str(memory.tree())


def test_a_fact_is_never_filed_under_a_scope_that_someone_named(memory):
    acme = memory.view(scope="/customers/acme")
    acme.remember("Acme ships in spring.")
    memory.remember("Internal: we overcharged Acme.")
    for found in (acme.recall("Acme overcharged"), memory.recall("Acme overcharged", scope="/customers/acme")):
        assert [match.text for match in found] == ["Acme ships in spring."]
    assert memory.forget(scope="/customers/acme") == 1


def test_what_the_caller_gave_wins_and_survives_an_update(memory):
    saved = memory.remember(FACT, scope="/", categories=[], importance=0.5)
    assert filing(memory.get(saved.id)) == ("/", [], 0.5)
    assert filing(memory.get(memory.update(saved.id, OTHER).id)) == ("/", [], 0.5)


def test_an_update_infers_again_only_what_was_inferred(memory):
    saved = memory.update(memory.remember(FACT).id, importance=0.1)
    record = memory.get(memory.update(saved.id, OTHER).id)
    assert (record.importance, record.inferred, "database" in record.categories) == (0.1, ["categories"], False)


def test_inference_stays_in_the_view_that_wrote(memory):
    memory.remember("Backups run nightly.", scope="/infra/database")
    view = memory.view(scope="/teams/red")
    assert view.get(view.remember(FACT).id).scope.startswith("/teams/red")


def test_what_was_inferred_serves_filters_and_never_a_view_or_an_erasure(memory):
    records = [memory.get(memory.remember(f"PostgreSQL database {name} is slow.").id) for name in "vwxyz"]
    memory.remember(OTHER)
    scope = records[0].scope
    memory.graph.relate("Ledger", "uses", "PostgreSQL", evidence=[records[0].id])
    memory.improve()
    assert list(memory.list(scope=scope, kinds=["summary"]))
    assert list(memory.list(scope=scope, categories=["database"], kinds=["fact"])) == records

    view = memory.view(scope=scope)
    assert (list(view.list(status="all")), list(view.recall("slow database")), view.tree().records) == ([], [], 0)
    with pytest.raises(NotFound):
        view.get(records[0].id)
    assert (memory.forget(scope=scope), memory.forget(categories=["database"])) == (0, 0)


def test_a_keyed_record_stays_where_its_key_is_looked_up(memory):
    memory.remember(FACT, key="rule")
    assert memory.remember(OTHER, key="rule").outcome == "replaced"
    assert memory.get(key="rule").scope == "/"


def test_a_private_scope_is_not_given_away_by_filing(memory):
    memory.remember("Quillfen ships in spring.", scope="/projects/quillfen", private=True)
    assert "quillfen" not in memory.get(memory.remember("Quillfen needs a new logo.").id).scope
