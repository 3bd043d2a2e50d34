import io
from datetime import timedelta

from pydantic import BaseModel

from reverie import LLMLimit, NotFound, ReverieWarning
from reverie.testing import ScriptedLLM

TEXT = "been showing Tomas the ropes on INC-2417 since 2028, it is fun"
MESSAGE = {"kind": "message", "speaker": "Ana"}


def link(subject, predicate, object, **more):
    return {"subject": subject, "predicate": predicate, "object": object, **more}


MENTORS = link("Ana", "mentors", "Tomas")


def reading(*relations):
    return ScriptedLLM({"records": [{"n": 1, "relations": list(relations)}]})


def read(memory, name="Ana", **options):
    try:
        return [one for one in memory.graph.entity(name, **options).outgoing if one.origin == "model"]
    except NotFound:
        return []


def test_only_what_the_text_names_is_kept(attended):
    wrong = [link("Ana", "mentors", name) for name in ("Zoe", "Tom", "INC-24", "INC-241", "it", "", "Ana")]
    memory = attended(reading(*wrong, {"subject": "Ana"}, "junk", link("Ana", "?", "Tomas"), MENTORS, MENTORS))
    id = memory.remember(TEXT, **MESSAGE, wait=True).id
    assert [(str(one), one.evidence) for one in read(memory)] == [("Ana -mentors-> Tomas", [id])]
    assert [one.id for one in memory.list()] == [one.id for one in memory.recall("Tomas")] == [id]
    assert (memory.conflicts(), memory.jobs.list(), memory.stats().jobs, memory.doctor().ok) == ([], [], {}, True)


def test_facts_cost_one_call_and_messages_share_another(attended):
    memory = attended(llm := reading(MENTORS))
    for number in range(5):
        memory.remember(f"Ana gave Tomas lesson {number}.")
        memory.remember(f"line {number}", **MESSAGE)
    assert (memory.flush(), [prompt.task for prompt in llm.prompts]) == (10, ["review", "chat"])
    assert len(read(memory)) == 1


def test_relations_that_were_forgotten_as_derived_are_read_again(attended):
    memory = attended(reading(MENTORS))
    id = memory.remember(TEXT, **MESSAGE, wait=True).id
    assert memory.forget(id, derived=True) == 1
    assert (read(memory), memory.get(id).text) == ([], TEXT)
    assert memory.graph.build(wait=True) == 1
    assert len(read(memory)) == 1


def test_relations_end_return_and_go_with_their_source(attended, clock):
    memory = attended(reading(MENTORS))
    id = memory.remember(TEXT, **MESSAGE, wait=True).id
    clock.advance(timedelta(days=1))
    memory.update(id, text="never mind")
    assert read(memory) == []
    memory.restore(id)
    assert len(read(memory)) == 1
    memory.forget(id)
    memory.export(file := io.BytesIO())
    assert b"Tomas" not in file.getvalue()


def test_a_relation_ends_with_the_part_of_a_text_that_states_it(attended, clock):
    memory = attended(reading(link("Ana", "calls_home", "Lisbon"), link("Ben", "owner_of", "Fiat")))
    memory.remember("Ana lives in Lisbon. Ben drives a Fiat. Cy keeps bees.", wait=True)
    assert len(read(memory)) == 1
    clock.advance(timedelta(days=1))
    [old] = attended(False).remember("Ana now lives in Porto.").related
    assert (read(memory), len(read(memory, "Ben"))) == ([], 1)
    memory.restore(old.id)
    assert len(read(memory)) == 1


def test_relations_are_as_private_and_narrow_as_their_source(attended):
    memory = attended(reading(MENTORS))
    ana = memory.view(user="ana")
    ana.remember(TEXT, **MESSAGE, dataset="team", scope="/hr", private=True, wait=True)
    ana.access.grant("ben", "team", "read")
    assert len(read(ana, dataset="team")) == 1
    assert read(memory.view(user="ben"), dataset="team") == read(ana, dataset="team", scope="/sales") == []


def test_a_record_forgotten_during_the_call_leaves_nothing(attended):
    def reply(prompt):
        memory.forget(id)
        return {"records": [{"n": 1, "relations": [MENTORS]}]}

    memory = attended(ScriptedLLM(reply))
    id = memory.remember(TEXT, **MESSAGE).id
    assert (memory.flush(), read(memory)) == (0, [])


def test_build_pays_once_for_each_record(attended):
    plain, memory = attended(False), attended(llm := reading(MENTORS))
    plain.remember_many([TEXT, "nothing here"], **MESSAGE)
    plain.graph.relate("Ben", "leads", "Quillfen")
    memory.remember("elsewhere", **MESSAGE, dataset="other")
    assert (plain.graph.build(dry_run=True), memory.graph.build(), memory.graph.build(wait=True)) == (2, 2, 0)
    assert (memory.graph.build(wait=True), len(llm.prompts), len(read(memory))) == (0, 1, 1)
    memory.export(file := io.BytesIO(), dataset="main")
    memory.load(io.BytesIO(file.getvalue()), dataset="copy")
    assert (memory.graph.build(dataset="copy", dry_run=True), len(read(memory, dataset="copy"))) == (1, 1)


def test_it_can_be_switched_off_and_is_capped(attended, recwarn):
    memory = attended(llm := reading(MENTORS), llm_limit=LLMLimit(calls=0))
    memory.graph.automatic(False)
    memory.remember(TEXT, **MESSAGE)
    assert memory.jobs.list() == []
    memory.graph.build(wait=True)
    assert ([job.status for job in memory.jobs.list()], llm.prompts) == (["parked"], [])
    assert "limit" in str(recwarn.pop(ReverieWarning).message)


def test_another_handle_reads_with_the_stored_types(attended):
    class Person(BaseModel):
        name: str

    class Mentors(BaseModel):
        """Teaches the job to."""

        subject: Person
        object: Person
        since: int | None = None
        hours: int | None = None

    attended(False).graph.define(relations=[Mentors])
    fitting = MENTORS | {"attributes": ["since=2028", "hours=9", "mood=fun"]}
    llm = reading(fitting, link("Ana", "likes", "Tomas"), link("Ana", "mentors", "INC-2417", object_type="ticket"))
    memory = attended(llm)
    memory.remember(TEXT, **MESSAGE, wait=True)
    assert "> mentors: person -> person. Teaches the job to." in llm.prompts[0].user
    assert [(one.object, one.attributes) for one in read(memory)] == [("Tomas", {"since": 2028})]
