import pytest

from reverie.embedders import HashEmbedder

CHAT = [("Ana Silva", "I adopted a greyhound."), ("Ben", "Lovely, Ana! I have a cat."), ("Ana Silva", "So I hear.")]


class Listening(HashEmbedder):
    """Keeps the wordings of the last question that it was given."""

    def embed(self, texts, *, query=False):
        if query and len(texts) <= 2:
            self.asked = list(texts)
        return super().embed(texts, query=query)


@pytest.fixture
def embedder():
    return Listening()


@pytest.fixture
def chat(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    memory.remember_many([{"speaker": name, "text": text} for name, text in CHAT], kind="message", thread="pets")
    return memory


@pytest.mark.parametrize(
    ("question", "embedded"),
    [
        ("What did Ana adopt?", "What did I adopt?"),
        ("What breed is Ana Silva’s dog?", "What breed is my dog?"),
        ("Has Ben been to Benin?", "Has I been to Benin?"),
        ("What did Ana Costa adopt?", "What did Ana Costa adopt?"),
    ],
)
def test_a_question_about_a_speaker_is_embedded_in_the_first_person_too(chat, embedder, question, embedded):
    assert chat.recall(question, depth="fast").question == question
    assert set(embedder.asked) == {question, embedded}


@pytest.mark.parametrize("options", [{"method": "vectors"}, {"scope": "/elsewhere"}])
def test_the_name_stays_for_vectors_alone_and_when_the_speaker_is_filtered_out(chat, embedder, options):
    chat.recall("What did Ana adopt?", depth="fast", **options)
    assert embedder.asked == ["What did Ana adopt?"]


def test_the_name_stays_for_someone_who_is_mostly_told_of(chat, embedder):
    chat.remember_many([f"Ana signed contract {number}." for number in range(12)], kind="passage")
    chat.recall("What did Ana sign?", depth="fast")
    assert embedder.asked == ["What did Ana sign?"]


def test_the_speaker_who_is_named_first_counts_most(real_memory):
    turns = [{"text": "You should try the night train.", "speaker": name} for name in ("Mira", "Tom")]
    real_memory.remember_many(turns, kind="message")
    for teller, hearer in ("Mira", "Tom"), ("Tom", "Mira"):
        found = real_memory.recall(f"What did {teller} tell {hearer} to try?")
        credit = {match.speaker: match.reasons["speaker"] for match in found}
        assert credit[teller] > credit[hearer] > 0


def test_a_fact_about_a_speaker_is_found_among_their_turns_and_facts_about_others(real_memory):
    turns = ["Morning!", "I had soup for lunch.", "My train was late again.", "I will send the slides."]
    real_memory.remember_many(turns, kind="message", speaker="Dana", thread="chat")
    real_memory.remember_many(["Dana is allergic to peanuts.", "Marco is allergic to cats.", "I am allergic to dust."])
    found = real_memory.recall("What is Dana allergic to?")
    assert found[0].text == "Dana is allergic to peanuts."
    assert found.confidence > 0.7


def test_another_speakers_turn_does_not_pass_for_a_fact_about_the_one_named(real_memory):
    real_memory.remember_many(["Dana's sister is called Ines.", "Dana lives in Lisbon."])
    real_memory.remember_many(["My sister is called Eva.", "I live in Berlin."], kind="message", speaker="Marco")
    turns = ["I need to call my mother.", "I love living near the sea.", "I had soup for lunch."]
    real_memory.remember_many(turns, kind="message", speaker="Dana")
    assert "Ines" in real_memory.recall("Does Dana have siblings?", depth="fast")[0].text
    assert "Lisbon" in real_memory.recall("Where does Dana live?", depth="fast")[0].text
