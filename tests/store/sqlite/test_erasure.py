"""After `forget`, nothing of a record can be read from the files."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from reverie import NotFound, ReverieWarning

pytestmark = pytest.mark.without_judge

SECRET = {
    "text": "Operation vexmoor hinges on 鼹鼠洞穴",
    "title": "Dossier thrumwick",
    "speaker": "jorvath",
    "categories": ["plimsock"],
    "metadata": {"zandrel": ["obrecht"]},
}
WORDS = ["vexmoor", "鼹鼠", "thrumwick", "jorvath", "plimsock", "zandrel", "obrecht"]
LABELS = {"dataset": "grellby", "scope": "/wunsford", "key": "kestrow", "thread": "yarbith", "source": "fenlowe"}


@pytest.fixture
def traces(path, children):
    """Which matches of a pattern are in the store's files.

    Another process reads them, because closing any descriptor of a file drops all of this process's locks on it.
    """
    code = """
        import json, pathlib, re
        data = b"\\n".join(file.read_bytes() for file in pathlib.Path(sys.argv[1]).iterdir())
        print(json.dumps([word.decode() for word in set(re.findall(sys.argv[2].encode(), data))]))
    """
    return lambda *patterns: set(json.loads(children.run(code, path.parent, "|".join(patterns))))


def test_a_forgotten_record_and_its_earlier_versions_are_in_no_table_and_no_byte(memory, path, traces):
    memory.remember_many([f"Ordinary entry {n}" for n in range(200)], kind="message")
    first = memory.remember(**SECRET)
    second = memory.update(first.id, text="Long enough for overflow pages: " + "vexmoor and more. " * 2_000)
    memory.recall("vexmoor")
    assert traces(*WORDS) == set(WORDS)

    assert memory.forget(second.id) == 2
    assert traces(*WORDS) == set()
    with closing(sqlite3.connect(path)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = repr([database.execute(f'SELECT * FROM "{table}"').fetchall() for table in tables])
    assert [word for word in [*WORDS, first.id, second.id] if word in rows] == []
    assert memory.stats().records == 200


def test_erasure_holds_while_other_handles_are_open(memory, open_memory, traces):
    saved = memory.remember(**SECRET)
    memory.remember_many([f"Ordinary entry {n}" for n in range(1_200)], kind="message")
    other = open_memory()
    other.recall("vexmoor")
    unfinished = other.list()
    next(unfinished)

    memory.forget(saved.id)
    assert traces(*WORDS) == set()


@pytest.mark.parametrize("how", ["forget", "compact", "reuse"])
def test_a_session_leaves_no_byte(memory, clock, traces, how):
    memory.remember(**SECRET, session="s")
    if how == "forget":
        memory.forget(session="s")
    else:
        clock.advance(timedelta(days=8))
        memory.compact() if how == "compact" else memory.remember("A new start", session="s")
    assert traces(*WORDS) == set()


def test_compacting_leaves_no_label_and_gives_the_space_back(memory, traces):
    memory.remember("Keep me.")
    memory.remember(**SECRET, **LABELS)
    memory.remember_many([f"Filler {n} " * 30 for n in range(600)], kind="message", dataset=LABELS["dataset"])
    full = memory.stats().size
    memory.forget(dataset=LABELS["dataset"])
    memory.compact()

    assert traces(*(label.lstrip("/") for label in LABELS.values())) == set()
    assert memory.stats().size < full / 2


def test_nothing_forgotten_survives_heavy_churn(memory, clock, traces):
    """Rows that grow, shrink and move between pages are where SQLite leaves stale copies."""
    chance, written = random.Random(11), 0
    for _ in range(10):
        notes = []
        for n in range(written, written + 400):
            mark = f"zq{n:05}"
            notes.append(
                {
                    "text": f"{mark}t " + "pad " * chance.choice([0, 5, 40, 200, 1_200 * (n % 10 == 0)]) + f"{mark}e",
                    "title": f"{mark}h",
                    "speaker": f"{mark}s",
                    "categories": [f"{mark}c", f"lot{chance.randrange(12)}"],
                    "metadata": {"mark": f"{mark}m"},
                    "key": f"k{chance.randrange(2_500)}",
                }
            )
        written += 400
        memory.remember_many(notes)
        clock.advance(hours=1)
        for record in chance.sample(list(memory.list()), 12):
            memory.remember(record.text, key=record.key, speaker=record.speaker, source="again " * 50, verified=True)
            memory.update(record.id, importance=chance.random())
        assert memory.forget(categories=[f"lot{lot}" for lot in chance.sample(range(12), 3)]) > 0

        kept = {record.title[:-1] for record in memory.list(status="all")}
        assert traces(r"zq\d{5}(?=[tehscm])") == kept


READER = """
    import sqlite3
    database = sqlite3.connect(sys.argv[1], isolation_level=None)
    database.execute("BEGIN")
    database.execute("SELECT * FROM migrations").fetchall()
    print("reading")
    sys.stdin.readline()
    database.execute("COMMIT")
    print("done")
    sys.stdin.readline()
"""


@pytest.mark.parametrize("chance", ["open", "write", "flush", "close"])
def test_a_blocking_reader_gives_a_warning_and_the_next_chance_finishes(
    memory, open_memory, url, children, traces, chance
):
    saved = memory.remember(**SECRET)
    reader = children.start(READER, url)
    assert reader.stdout.readline() == "reading\n"

    with pytest.warns(ReverieWarning, match="read"):
        assert memory.forget(saved.id) == 1
    with pytest.raises(NotFound):
        memory.get(saved.id)
    # The reader stays connected, or SQLite itself would remove the log when the last connection closed.
    print(file=reader.stdin, flush=True)
    assert reader.stdout.readline() == "done\n"

    {"open": open_memory, "write": lambda: memory.remember("Next"), "flush": memory.flush, "close": memory.close}[
        chance
    ]()
    assert traces(*WORDS) == set()


def test_a_forgotten_text_leaves_no_byte_in_its_facts_or_in_summaries(memory, traces):
    shared = "The ferry leaves at 09:00."
    text = f"Project Quillfen depends on Marrowgate. {shared} The harbour office is in Leith."
    saved = memory.remember(**SECRET | {"text": text}, importance=1)
    memory.remember(f"{shared} Bicycles travel on the lower deck. The cafe sells oat biscuits.")
    memory.remember_many(["Pears ripen late.", "Tomas prunes quinces.", "Frost harms blossom."])
    memory.improve()
    assert any("Quillfen" in summary.text for summary in memory.list(kinds=["summary"]))
    memory.forget(saved.id)
    assert traces("Quillfen", "Marrowgate", *WORDS) == set()


def test_a_redacted_credential_never_reaches_the_file(memory, traces):
    link = "postgresql://app:vexmoor77@db.example/shop"
    text = f"The shop connects to {link} at night. The till is grey. The harbour office is in Leith."
    saved = memory.remember(text, title=link, source=link, metadata={"db": link})
    memory.update(saved.id, f"Now {link}")
    memory.remember(link, session="s")
    assert traces("vexmoor", "Leith") == {"Leith"}
