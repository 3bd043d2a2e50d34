"""A store that was moved forgets as the original would."""

import io

import pytest

from reverie import Memory


@pytest.fixture
def other(new_url, clock):
    with Memory(new_url(), embedder="hash", clock=clock) as other:
        yield other


def exported(memory, **options):
    memory.export(file := io.StringIO(), **options)
    return io.StringIO(file.getvalue())


@pytest.mark.parametrize("options", [{}, {"dataset": "main"}])
def test_forgetting_a_source_takes_only_what_it_gave(memory, other, options):
    memory.remember("The kiln is electric.")
    memory.remember("The kiln is electric.", source="wiki")
    memory.remember("Glaze dries overnight.", source="notes")
    memory.remember("Glaze dries overnight.", source="wiki", pinned=True, origin="record")
    other.load(exported(memory), **options)
    memory.forget(everything=True)
    memory.load(exported(other), **options)

    for store in (memory, other):
        assert store.forget(source="wiki") == 0
        assert [(one.text, one.sources, one.pinned, one.origin) for one in store.list()] == [
            ("The kiln is electric.", [], False, "user"),
            ("Glaze dries overnight.", ["notes"], False, "user"),
        ]


def test_a_fact_that_gains_a_source_from_a_load_outlives_it(memory, other):
    memory.remember("The kiln is electric.")
    other.remember("The kiln is electric.", source="wiki")
    assert memory.load(exported(other)).merged == 1
    memory.forget(source="wiki")
    assert [(one.text, one.sources) for one in memory.list()] == [("The kiln is electric.", [])]


def test_a_forgotten_passage_stays_out_of_the_new_store(memory, other, tmp_path):
    (crew := tmp_path / "crew.csv").write_text("name,cabin\nInes,1\nOlaf,2\nPia,3\n")
    memory.ingest(crew)
    memory.forget(memory.recall("Olaf")[0].id)
    assert '"forgotten_passage"' not in exported(memory, dataset="main").getvalue()

    other.load(exported(memory))
    other.ingest(crew)
    assert sorted(record.text.split()[1] for record in other.list()) == ["Ines", "Pia"]
