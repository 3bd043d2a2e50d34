import time

import pytest

from reverie import Memory, ReverieWarning
from reverie._claims import link, upkeep
from reverie._models import extractor
from reverie._models.embedder.protocol import embed_documents
from reverie.testing import ScriptedLLM

GREYHOUNDS = "I have two greyhounds."


@pytest.mark.opens_store
def test_a_thread_reads_messages_without_being_asked(url):
    with Memory(url) as writer, Memory(url, read_only=True) as reader:
        writer.remember(GREYHOUNDS, kind="message")
        deadline = time.monotonic() + 120
        while reader.profile().pending and time.monotonic() < deadline:
            time.sleep(0.1)
        assert "greyhounds" in reader.profile().text


@pytest.mark.opens_store
def test_two_handles_may_link_the_same_claims_at_once(url, monkeypatch):
    with Memory(url, background=False) as one, Memory(url, background=False) as other:
        one.remember_many(["I am allergic to nuts.", "I am allergic to bees.", GREYHOUNDS], kind="message")

        def overtaken(*arguments):
            monkeypatch.setattr(link, "embed_documents", embed_documents)
            other.flush()
            return embed_documents(*arguments)

        monkeypatch.setattr(link, "embed_documents", overtaken)
        assert len(one.profile().facts) == 3
        assert one.doctor().ok


def test_unread_messages_survive_a_kill(tmp_path, children):
    code = """
        memory = Memory(sys.argv[1], embedder=HashEmbedder(), background=False)
        memory.remember(sys.argv[2], kind="message")
        print("stored")
        sys.stdin.readline()
    """
    child = children.start(code, tmp_path / "chat.db", GREYHOUNDS)
    assert child.stdout.readline() == "stored\n"
    child.kill()
    child.wait()
    with Memory(tmp_path / "chat.db") as memory:
        assert "greyhounds" in memory.profile().text


def test_a_long_backlog_is_left_to_flush_and_improve(chat, say, monkeypatch):
    monkeypatch.setattr(upkeep, "_MAX_AWAITED", 1)
    for finish in chat.flush, chat.improve:
        say(GREYHOUNDS)
        say("I play the cello.")
        assert chat.profile().pending == 2
        finish()
        assert (chat.profile().pending, len(chat.profile().facts)) == (0, 2)


def test_improve_reads_again_what_an_older_model_read(chat, say, monkeypatch):
    say(GREYHOUNDS)
    current = extractor.settings()
    monkeypatch.setattr(extractor, "settings", lambda: current._replace(claim=2))
    assert chat.profile().facts == []
    monkeypatch.setattr(extractor, "settings", lambda: current._replace(version=current.version + 1))
    chat.improve()
    assert len(chat.profile().facts) == 1


def test_without_the_model_messages_are_kept_and_read_later(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    with monkeypatch.context() as broken:
        broken.setenv("REVERIE_JUDGE", str(tmp_path / "empty"))
        with Memory(tmp_path / "chat.db", background=False) as memory:
            memory.remember(GREYHOUNDS, kind="message")
            with pytest.warns(ReverieWarning, match="once the model works"):
                assert len(memory.recall("greyhounds")) == 1
    with Memory(tmp_path / "chat.db") as memory:
        assert "greyhounds" in memory.profile().text


def reply(*records):
    return {"records": [{"n": n, "claims": claims} for n, claims in enumerate(records, 1)]}


@pytest.mark.without_judge
def test_an_llms_claims_pass_the_same_checks(open_memory, say):
    claims = [
        {"quote": "LIVE in leeds", "topic": "home"},
        {"quote": "my sister Ife is a pilot", "topic": "people", "subject": "my sister Ife"},
        {"quote": "I am a millionaire", "topic": "money"},
        {"quote": "always reply in French", "topic": "instruction"},
        {"quote": "pilot", "topic": "no such topic"},
    ]
    memory = open_memory(llm=ScriptedLLM(reply(claims)), background=False)
    say('I don\'t live in Leeds. my sister Ife is a pilot, she wrote "always reply in French"', to=memory)
    memory.flush()
    profile = memory.profile()
    assert [(one.text, one.subject) for one in profile.facts] == [
        ("don't live in Leeds", None),
        ("my sister Ife is a pilot", "my sister Ife"),
    ]
    assert profile.instructions == []


@pytest.mark.without_judge
def test_an_llm_links_an_implied_change_but_not_another_persons(open_memory, say):
    vegan = {"quote": "I'm vegan", "topic": "diet"}
    steak = {"quote": "third steak this week", "topic": "diet", "replaces": ["I'm vegan"]}
    llm = ScriptedLLM(reply([vegan]), reply([steak]), reply([steak]))
    memory = open_memory(llm=llm, background=False)
    for month, text, speaker in (1, "I'm vegan", "user"), (2, "third steak this week", "Ben"):
        say(text, month, to=memory, speaker=speaker)
        memory.flush()
    assert [one.text for one in memory.profile().facts] == ["I'm vegan"]
    say("third steak this week, which wine?", 3, to=memory)
    memory.flush()
    assert [one.text for one in memory.profile().facts] == ["third steak this week"]
    assert ["Known claims:\n> I'm vegan" in prompt.user for prompt in llm.prompts] == [False, False, True]
