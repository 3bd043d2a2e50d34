import asyncio
import io
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

from reverie import AsyncMemory, Conflict, InvalidInput, Memory, NotFound, PermissionDenied, Refused
from reverie.testing import HashEmbedder


class Team(BaseModel):
    name: str


class Service(BaseModel):
    name: str
    tier: Literal["gold", "bronze"] = "bronze"


class Owns(BaseModel):
    subject: Team
    object: Service
    since: int


class CostsPerMonth(BaseModel):
    subject: Service | Team
    object: str


def as_text(memory, name, **options):
    try:
        return sorted(map(str, memory.graph.entity(name, **options).outgoing))
    except NotFound:
        return []


def test_stated_relations_are_never_consolidated(memory):
    memory.remember("Ana works at Acme.")
    assert [memory.graph.relate("Ana", "works at", firm).outcome for firm in ("Acme", "Globex", "Acme")] == [
        "added",
        "added",
        "duplicate",
    ]
    memory.remember("Ana no longer works at Globex.")
    memory.improve()
    assert "Ana -works_at-> Globex" in as_text(memory, "Ana")


def test_new_attributes_make_a_new_version(memory):
    memory.graph.relate("Ana", "leads", "Quillfen", attributes={"share": 1})
    saved = memory.graph.relate("Ana", "leads", "Quillfen", attributes={"share": 2})
    assert (saved.outcome, memory.graph.entity("Ana").outgoing[0].attributes) == ("replaced", {"share": 2})


def test_a_closed_period_outlasts_improve_and_a_repeat(memory, clock):
    for _ in range(2):
        memory.graph.relate("Ana", "leads", "Quillfen", at="2020-01-01", until="2021-01-01")
        memory.graph.relate("Ana", "leads", "Marrowgate", at="2029-01-01", until="2031-01-01")
    memory.improve()
    assert as_text(memory, "Ana", as_of="2020-06-01") == ["Ana -leads-> Quillfen"]
    assert as_text(memory, "Ana") == ["Ana -leads-> Marrowgate"]
    assert as_text(memory, "Ana", as_of="2031-06-01") == []
    assert memory.doctor().ok


def test_a_relation_can_be_ended_restored_and_forgotten(memory):
    id = memory.graph.relate("Ana", "leads", "Quillfen", at="2020-01-01").id
    memory.graph.end(id, at="2025-01-01")
    assert (as_text(memory, "Ana"), len(as_text(memory, "Ana", as_of="2024-01-01"))) == ([], 1)
    with pytest.raises(Conflict):
        memory.graph.end(id)
    memory.restore(id)
    assert len(as_text(memory, "Ana")) == 1
    assert (memory.forget(id), as_text(memory, "Ana")) == (1, [])


def test_a_relation_follows_its_evidence(memory, clock):
    note = memory.remember("see the minutes", kind="passage").id
    id = memory.graph.relate("Ana", "leads", "Quillfen", evidence=[note]).id
    clock.advance(timedelta(days=1))
    memory.update(note, text="the minutes were wrong")
    assert as_text(memory, "Ana") == []
    memory.restore(note)
    assert as_text(memory, "Ana") == ["Ana -leads-> Quillfen"]
    memory.forget(note)
    with pytest.raises(NotFound):
        memory.get(id)


def test_a_relation_is_as_private_and_narrow_as_its_evidence(memory):
    ana = memory.view(user="ana")
    note = ana.remember("see the minutes", dataset="team", scope="/hr/pay", private=True).id
    record = ana.get(ana.graph.relate("Ana", "leads", "Quillfen", evidence=note).id)
    assert (record.dataset, record.scope, record.private) == ("team", "/hr/pay", True)
    for wider in {"private": False}, {"scope": "/hr"}, {"dataset": "other"}:
        with pytest.raises(InvalidInput, match="evidence"):
            ana.graph.relate("Ana", "leads", "Quillfen", evidence=note, **wider)
    ana.access.grant("ben", "team", "read")
    ana.access.grant("ben", "team", "write")
    ben = memory.view(user="ben")
    assert as_text(ben, "Ana", dataset="team") == []
    with pytest.raises(NotFound):
        ben.graph.relate("Ana", "leads", "Quillfen", evidence=note)
    with pytest.raises(PermissionDenied, match="owner"):
        ben.graph.define(entities=[Team], dataset="ana/team")


def test_the_write_policy_applies_to_statements_and_not_to_types(memory):
    memory.policy(require_verified=True)
    memory.graph.automatic(False)
    with pytest.raises(Refused):
        memory.graph.relate("Ana", "leads", "Quillfen")
    saved = memory.graph.relate("Ana", "uses", value="ghp_" + "a1B2" * 9, verified=True)
    assert saved.redacted
    assert "a1B2" not in repr(memory.get(saved.id))


@pytest.mark.parametrize("other", ["ACME Inc.", "Roadrunner"])
def test_the_later_of_a_merge_and_a_split_wins(memory, other):
    memory.graph.relate("Acme", "makes", "Anvils")
    memory.graph.relate(other, "makes", "Rockets")
    for decide, count in (memory.graph.merge, 2), (memory.graph.split, 1), (memory.graph.merge, 2):
        decide("Acme", other)
        assert len(as_text(memory, "Acme")) == count


def test_types_and_statements_survive_an_export(memory, new_url, clock):
    types = memory.graph.define(relations=[Owns, CostsPerMonth])
    checkout = Service(name="Checkout", tier="gold")
    memory.graph.add(checkout)
    note = memory.remember("see the minutes").id
    memory.graph.relate(Owns(subject=Team(name="Payments"), object=checkout, since=2021), evidence=note)
    memory.graph.relate(CostsPerMonth(subject=checkout, object="$40"))
    memory.export(file := io.BytesIO())
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as copy:
        copy.load(io.BytesIO(file.getvalue()))
        profile = copy.graph.entity("Checkout")
        assert (copy.graph.types(), profile.entity.type, profile.entity.attributes) == (
            types,
            "service",
            {"tier": "gold"},
        )
        assert list(map(str, profile.relations)) == ['Checkout -costs_per_month-> "$40"', "Payments -owns-> Checkout"]
        copy.forget(note)
        assert as_text(copy, "Payments") == []


def test_what_does_not_fit_is_refused_by_name(memory):
    graph = memory.graph
    graph.automatic(False)
    assert not graph.define(relations=[Owns]).automatic
    refusals = {
        "not a relation type": lambda: graph.relate("A", "likes", "B"),
        "needs the attribute 'since'": lambda: graph.relate("A", "owns", "B"),
        "type integer": lambda: graph.relate("A", "owns", "B", attributes={"since": True}),
        "subject of owns must be team": lambda: graph.relate(Service(name="A"), "owns", "B"),
        "not a value": lambda: graph.relate("A", "owns", value="B"),
        "not both": lambda: graph.relate("A", "owns", "B", value="B"),
        "predicate": lambda: graph.relate("A"),
        "no letter": lambda: graph.relate("?", "owns", "B"),
        "must be after": lambda: graph.relate("A", "owns", "B", attributes={"since": 1}, until="2001-01-01"),
        "not an entity type": lambda: graph.add("A", "planet"),
        "one of 'gold'": lambda: graph.add("A", "service", attributes={"tier": "tin"}),
        "not an attribute": lambda: graph.add("A", "team", attributes={"size": 3}),
        "field called 'name'": lambda: graph.define(entities=[Owns]),
        "model classes": lambda: graph.define(entities=[dict]),
        "two spellings": lambda: graph.merge("A", "A"),
        "unknown option": lambda: graph.merge("A", "B", datset="x"),
        "needs an LLM": graph.build,
    }
    for reason, call in refusals.items():
        with pytest.raises(InvalidInput, match=reason):
            call()
    graph.define()
    assert graph.relate("A", "likes", "B").outcome == "added"


def test_the_async_graph_can_be_changed(url):
    async def state():
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory:
            return await memory.graph.relate("Ana", "leads", "Quillfen")

    assert asyncio.run(state()).outcome == "added"
