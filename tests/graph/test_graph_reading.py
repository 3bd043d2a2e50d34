import asyncio
import json
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from reverie import AsyncMemory, InvalidInput, NotFound, PermissionDenied
from reverie._graph import queries, traverse
from reverie.testing import HashEmbedder

FIX = {
    "type": "verified_bug_fix",
    "issue": "Sessions outlived a sign-out",
    "cause": "Nothing consulted the list of revoked tokens.",
    "affected_files": ["auth/refresh.py", "auth/signout.py"],
    "rejected_approaches": [{"approach": "Briefer token lifetimes", "reason": "A stolen token still works a while."}],
}


def as_text(relations):
    return [(one.subject, one.predicate, one.object) for one in relations]


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def state(memory, text, statement, **options):
    return memory.remember(text, key=text, metadata={"reverie:graph": statement}, **options).id


def everything(graph, tmp_path, **options):
    graph.export(tmp_path / "all.json", overwrite=True, **options)
    return (tmp_path / "all.json").read_text() + repr(graph.entities(**options))


def test_spellings_are_one_entity_and_a_repeated_triple_is_one_relation(memory):
    first = memory.remember("Ana Silva works at Acme.", kind="message", origin="agent").id
    second = memory.remember("Ana Silva works at ACME Inc.", kind="message").id
    memory.remember_many(["Acme uses PostgreSQL.", "INC-2417 affects Acme.", "INC-2471 affects Globex."])
    profile = memory.graph.entity("Acme's")
    assert (profile.entity.name, profile.entity.aliases, profile.entity.mentions) == ("Acme", ["ACME Inc."], 4)
    assert as_text(profile.outgoing) == [("Acme", "uses", "PostgreSQL")]
    assert as_text(profile.incoming) == [("Ana Silva", "works_at", "Acme"), ("INC-2417", "affects", "Acme")]
    assert (profile.incoming[0].evidence, profile.incoming[0].origin) == ([first, second], "user")
    assert profile.complete
    assert "Acme -uses-> PostgreSQL" in str(profile)


def test_a_relation_ends_with_its_evidence_and_separate_periods_stay_separate(memory):
    for start, company in (2020, "Acme"), (2022, "Globex"), (2024, "Acme"):
        memory.remember(f"Ana Silva works at {company}.", key="job", at=year(start))
    assert [one.since for one in memory.graph.entity("Ana Silva").relations] == [year(2024)]
    assert as_text(memory.graph.entity("Ana Silva", as_of="2023-01-01").relations) == [
        ("Ana Silva", "works_at", "Globex")
    ]
    assert [(one.object, one.since, one.until) for one in memory.graph.timeline("Ana Silva").relations] == [
        ("Acme", year(2020), year(2022)),
        ("Globex", year(2022), year(2024)),
        ("Acme", year(2024), None),
    ]
    assert len(memory.graph.timeline("Ana Silva", as_of="2023-01-01")) == 2
    assert len(memory.graph.timeline("Globex")) == 1
    with pytest.raises(NotFound):
        memory.graph.entity("Globex")


def test_a_relation_expires(memory, clock):
    memory.remember("Ana Silva works at Acme.", expires=timedelta(days=1))
    assert memory.graph.entity("Acme").incoming
    clock.advance(timedelta(days=2))
    assert not memory.graph.entities()


def test_a_relation_in_a_long_text_ends_when_its_own_fact_is_superseded(memory):
    text = "Ana Silva lives in Lisbon. She works at Acme. Acme uses PostgreSQL. Bo Chen manages Ana Silva."
    long = memory.remember(text, at=year(2020)).id
    memory.remember("Ana Silva now lives in Oslo.", at=year(2024))
    assert memory.get(long).status == "current"
    now = {one.object: one.evidence for one in memory.graph.entity("Ana Silva").outgoing}
    assert now.keys() == {"Acme", "Oslo"}
    assert now["Acme"] == [long]
    [lisbon] = memory.graph.timeline("Lisbon").relations
    assert (lisbon.until, lisbon.evidence) == (year(2024), [long])
    assert {one.object for one in memory.graph.entity("Ana Silva", as_of=year(2021)).outgoing} == {"Acme", "Lisbon"}


def test_a_disputed_relation_says_so(memory):
    memory.remember("Ana Silva lives in Lisbon.")
    assert memory.remember("Ana Silva lives in Oslo.", origin="agent").outcome == "disputed"
    assert [one.disputed for one in memory.graph.entity("Ana Silva").outgoing] == [True, True]


def test_a_file_leads_to_its_fix_with_the_cause_and_the_rejected_approach(memory):
    fix = memory.remember(json.dumps(FIX)).id
    assert [record.id for record in memory.graph.entity("auth/refresh.py").records] == [fix]
    around = memory.graph.neighbours("auth/refresh.py", depth=2).relations
    assert {FIX["cause"], "Briefer token lifetimes"} <= {one.object for one in around if one.stated}
    assert {id for one in around for id in one.evidence} == {fix}


def test_an_ingested_file_leads_to_the_same_fix(memory, tmp_path):
    (file := tmp_path / "fix.json").write_text(json.dumps(FIX, indent=2))
    memory.ingest(file)
    around = memory.graph.neighbours("auth/refresh.py", depth=2).relations
    assert {FIX["cause"], "Briefer token lifetimes"} <= {one.object for one in around if one.stated}


def test_an_entity_is_found_though_its_name_is_not_in_the_text(memory):
    memory.remember("I work at Globex.", kind="message", speaker="Ana Ruiz")
    memory.remember('{"replicas": 3, "region": "Frankfurt"}', title="Checkout settings")
    memory.remember('{"type": "order", "id": 7, "customerId": 12}')
    assert as_text(memory.graph.entity("Ana Ruiz").outgoing) == [("Ana Ruiz", "works_at", "Globex")]
    assert {one.object for one in memory.graph.entity("Checkout settings").outgoing} == {"3", "Frankfurt"}
    assert as_text(memory.graph.entity("order 7").outgoing) == [("order 7", "customer_id", "customer 12")]


def test_a_numbered_thing_is_named_after_its_table_or_list(memory, tmp_path):
    (tmp_path / "orders.csv").write_text("id,total\n7,15\n8,20\n")
    (tmp_path / "deliveries.csv").write_text("id,order_id\n7,8\n")
    memory.ingest([tmp_path / "orders.csv", tmp_path / "deliveries.csv"])
    memory.remember('{"orders": [{"id": 8, "status": "paid"}]}')
    assert as_text(memory.graph.entity("order 7").relations) == [("order 7", "total", "15")]
    assert set(as_text(memory.graph.entity("order 8").relations)) == {
        ("delivery 7", "order_id", "order 8"),
        ("order 8", "total", "20"),
        ("order 8", "status", "paid"),
    }


def test_a_name_that_json_escaped_is_found(memory):
    memory.remember(json.dumps({"name": "Zoë Müller", "employer": "Acme"}))
    assert as_text(memory.graph.entity("Zoë Müller").outgoing) == [("Zoë Müller", "employer", "Acme")]


def test_neighbours_and_paths_prefer_what_is_stated(memory):
    memory.remember_many(["Bo Chen manages Ana Silva.", "Ana Silva works at Acme.", "Acme uses PostgreSQL."])
    memory.remember_many(["Any news of Bo Chen, PostgreSQL or Kafka?", "Globex uses Redis."], kind="message")
    graph = memory.graph
    assert [one.predicate for one in graph.path("Bo Chen", "PostgreSQL")] == ["manages", "works_at", "uses"]
    assert [one.predicate for one in graph.path("PostgreSQL", "Bo Chen")] == ["uses", "works_at", "manages"]
    assert [one.stated for one in graph.path("Bo Chen", "PostgreSQL", max_hops=2)] == [False]
    assert [one.stated for one in graph.path("Acme", "Kafka")] == [True, False]
    nowhere = graph.path("Acme", "Redis")
    assert (list(nowhere), nowhere.complete) == ([], True)
    assert graph.neighbours("Bo Chen").entities[0].name == "Ana Silva"
    chosen = graph.neighbours("Bo Chen", 3, predicates=["manages", "works at"])
    assert ([one.name for one in chosen.entities], chosen.complete) == (["Ana Silva", "Acme"], True)
    assert not graph.neighbours("Bo Chen", limit=1).complete


def test_a_path_passes_through_an_alias(memory):
    memory.remember("Ana Silva works at Nordic Freight Union (NFU).", kind="message")
    memory.remember_many(["Bo Chen works at NFU.", "Nordic Freight Union uses Kafka."])
    assert len(memory.graph.path("Bo Chen", "Kafka", max_hops=2)) == 2
    assert memory.graph.entity("NFU").entity.mentions == 3


def test_statements_in_metadata_join_split_and_type_entities(memory, clock):
    memory.remember_many(
        ["Apple Inc. uses Swift.", "Apple Corp. owns Abbey Road.", "Bo Chen works at Cupertino Fruit."]
    )
    state(memory, "Apple Inc. is Cupertino Fruit", {"same": ["Apple Inc.", "Cupertino Fruit"]})
    state(memory, "Apple Inc. is not Apple Corp.", {"different": ["Apple Inc.", "Apple Corp."]})
    state(memory, "Swift is a language", {"entity": "Swift", "type": "language", "attributes": {"since": 2014}})
    graph = memory.graph
    assert as_text(graph.entity("cupertino fruit").relations) == [
        ("Apple Inc.", "uses", "Swift"),
        ("Bo Chen", "works_at", "Apple Inc."),
    ]
    assert as_text(graph.entity("APPLE CORP.'s").relations) == [("Apple Corp.", "owns", "Abbey Road")]
    assert [(one.name, one.attributes) for one in graph.entities(type="language")] == [("Swift", {"since": 2014})]
    state(memory, "Apple Inc. is not Cupertino Fruit", {"different": ["Apple Inc.", "Cupertino Fruit"]})
    assert not graph.entity("Apple Inc.").incoming


@pytest.mark.parametrize("junk", [3, {"same": ["Acme"]}, {"relations": [{"subject": 1}]}, {"entity": " "}])
def test_malformed_statements_are_plain_data(memory, junk):
    state(memory, "Ana Silva works at Acme.", junk)
    assert as_text(memory.graph.entity("Acme").incoming) == [("Ana Silva", "works_at", "Acme")]


def test_a_hub_is_cut_short_openly_and_keeps_its_old_type_and_links(memory, monkeypatch):
    monkeypatch.setattr(traverse, "_START_RECORDS", 5)
    state(memory, "Acme is a client", {"entity": "Acme", "type": "client"})
    memory.remember("Acme owns Globex.")
    memory.remember_many([f"{name} uses TOOL-{n}." for name in ("Acme", "Globex") for n in range(9)], kind="message")
    profile = memory.graph.entity("Acme")
    assert (profile.complete, profile.entity.type) == (False, "client")
    assert as_text(memory.graph.path("Globex", "Acme")) == [("Acme", "owns", "Globex")]


def test_entities_are_searched_and_near_names_are_suggested(memory):
    memory.remember_many(
        ["Ana Silva works at Marrowgate.", "Rui Silva works at Marrowgate.", "Bo Chen knows Rui Silva."]
    )
    assert [one.name for one in memory.graph.entities("silva")] == ["Rui Silva", "Ana Silva"]
    assert [one.name for one in memory.graph.entities("marrow")] == ["Marrowgate"]
    with pytest.raises(NotFound, match="did you mean 'Marrowgate'"):
        memory.graph.entity("Marowgate")


@pytest.mark.parametrize("hidden", [{"private": True}, {"scope": "/board"}, {"dataset": "other"}, {"session": "s"}])
def test_nothing_shows_through_from_a_record_that_cannot_be_read(memory, tmp_path, monkeypatch, hidden):
    monkeypatch.setattr(traverse, "_START_RECORDS", 3)
    memory.remember_many(["Ana Silva works at Acme.", "Globex uses Redis."], dataset="team", scope="/open")
    memory.access.grant("bo", "team", "read")
    graph = memory.view(user="bo", dataset="team", scope="/open").graph

    def seen():
        with pytest.raises(NotFound) as unknown:
            graph.entity("Quillfen")
        results = graph.entity("Acme"), graph.neighbours("Acme", 3), graph.timeline("Acme"), graph.path("Acme", "Redis")
        return results, str(unknown.value), everything(graph, tmp_path)

    before = seen()
    place = {"scope": "/open", **({} if "session" in hidden else {"dataset": "team"}), **hidden}
    for text in "Acme owns Globex.", "Quillfen depends on Acme.", "Quillfenn uses Acme.", "Ana Silva works at Initech.":
        memory.remember(text, origin="agent", **place)
    state(memory, "Acme is Quillfen", {"same": ["Quillfen", "Acme"]}, **place)
    state(memory, "Acme is a target", {"entity": "Acme", "type": "target"}, **place)
    assert seen() == before
    with pytest.raises(PermissionDenied):
        graph.entities(scope="/board")


def test_a_forgotten_record_leaves_neither_name(memory, tmp_path):
    id = memory.remember("Project Quillfen depends on Marrowgate").id
    assert memory.graph.path("Project Quillfen", "Marrowgate")
    memory.forget(id)
    for ask in memory.graph.entity, memory.graph.timeline:
        with pytest.raises(NotFound, match=r"'Marrowgate'$"):
            ask("Marrowgate")
    left = everything(memory.graph, tmp_path)
    assert "Quillfen" not in left
    assert "Marrowgate" not in left


def test_an_export_merges_its_pages_and_is_valid_for_any_text(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "_PAGE_SIZE", 2)
    ids = [memory.remember(f"Ana Silva works at {name}", kind="message").id for name in ("Acme", "ACME Inc.", "Acme")]
    odd = {"subject": "Acme", "subject_type": "thing", "predicate": "motto", "value": "<b>&\x1b]]>\r\uffff."}
    state(memory, "Acme has a motto", {"relations": [odd]})
    size = memory.graph.export(tmp_path / "g.JSON")
    written = json.loads((tmp_path / "g.JSON").read_text())
    assert (size.entities, size.relations) == (len(written["entities"]), len(written["relations"])) == (2, 2)
    assert written["relations"][0]["evidence"] == ids
    memory.graph.export(tmp_path / "g.xml", "graphml")
    assert "<b>&\ufffd]]>\r\ufffd." in ElementTree.parse(tmp_path / "g.xml").getroot().itertext()


def test_a_refused_export_leaves_files_alone(memory, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "kept.json").write_text("mine")
    with pytest.raises(InvalidInput, match="already exists"):
        memory.graph.export(folder / "kept.json")
    with pytest.raises(InvalidInput, match="graphml"):
        memory.graph.export(folder / "g.dot")
    with pytest.raises(NotFound):
        memory.graph.export(folder / "kept.json", dataset="missing", overwrite=True)
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("kept.json", "mine")]


def test_the_async_graph_is_the_same(url):
    async def ask():
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory:
            await memory.remember("Ana Silva works at Acme.")
            return await memory.graph.path("Acme", "Ana Silva")

    assert as_text(asyncio.run(ask())) == [("Ana Silva", "works_at", "Acme")]


def test_a_field_of_a_json_record_ends_when_its_own_fact_is_superseded(memory):
    id = memory.remember(json.dumps({"name": "Ana Silva", "employer": "Acme", "city": "Lisbon"}), at=year(2020)).id
    newer = memory.remember(json.dumps({"name": "Ana Silva", "city": "Oslo"}), at=year(2024)).id
    assert [one.disputed for one in memory.graph.entity("Lisbon").incoming] == [True]
    [dispute] = memory.conflicts()
    memory.resolve(keep=dispute.first.id, drop=dispute.second.id)
    now = {one.object: (one.evidence, one.disputed) for one in memory.graph.entity("Ana Silva").outgoing}
    assert now == {"Acme": ([id], False), "Oslo": ([newer], False)}


def test_json_escapes_that_no_text_may_hold_do_not_break_an_export(memory, tmp_path):
    memory.remember(r'{"name": "Zoe\u0000", "city": "Oslo\ud800", "mood": "\ud83d\ude00 at c:\\ud800"}', kind="passage")
    assert {one.object for one in memory.graph.entity("Zoe").outgoing} == {"Oslo\ufffd", "😀 at c:\\ud800"}
    memory.graph.export(tmp_path / "graph.json")
    assert "Oslo\ufffd" in (tmp_path / "graph.json").read_text(encoding="utf-8")


def test_episodes_and_learned_procedures_give_only_what_they_were_about(memory):
    for order in "A-1", "B-2", "C-3":
        steps = [{"tool": tool, "args": {"order": order}} for tool in ("find_order", "pay_back")]
        memory.record_episode(f"Refund order {order}", steps, success=True, outcome="Refunded, and all is well.")
    assert memory.learn() == 1
    assert sorted(entity.name for entity in memory.graph.entities()) == ["A-1", "B-2", "C-3"]
