"""Finding records by keyword and by meaning."""

import math

import pytest

NOTES = {
    "hyphen": "Spare gloves are by the t-junction valve.",
    "stem": "She was repairing bicycles all weekend.",
    "chinese": "会议室的投影仪放在二楼",
    "japanese": "新しい冷蔵庫は台所にあります",
    "korean": "회의실에서 프로젝터를 찾았습니다",
    "russian": "Пропуск лежит у охраны",
    "path": "The crash starts in billing/invoice_totals.py",
    "ticket": "OPS-5831 was closed on Friday",
    "twin": "OPS-5813 was closed on Friday",
    "permission": "The token lacks ledger:write",
}


@pytest.fixture
def notes(memory):
    memory.remember_many([{"text": text, "source": name} for name, text in NOTES.items()], kind="message")
    return memory


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("t-junction", "hyphen"),
        ("t-junction OR", "hyphen"),
        ("repaired BICYCLE", "stem"),
        ("投影仪", "chinese"),
        ("二楼", "chinese"),
        ("冷蔵庫", "japanese"),
        ("프로젝터", "korean"),
        ("пропуск", "russian"),
        ("billing/invoice_totals.py", "path"),
        ("invoice_totals", "path"),
        ("invoice", "path"),
        ("OPS-5831", "ticket"),
        ("ops-5813", "twin"),
        ("5831", "ticket"),
        ("ledger:write", "permission"),
        ("ledger", "permission"),
    ],
)
def test_keywords_alone_find_words_identifiers_and_unspaced_scripts(notes, question, expected):
    assert notes.recall(question, method="keywords")[0].source == expected
    assert notes.recall(question)[0].source == expected


def test_no_question_is_read_as_search_syntax(notes):
    odd = ["won't", "host:443", '"unclosed', "AND", "NOT", "NEAR(a b)", "*", "(", ")", "^", "-", "%", "\\", "🙂", "the"]
    many_words = " ".join(f"w{n}" for n in range(12_000))
    for question in [*odd, "a & !b | c:*", "31 February 2030", "in 0000", many_words]:
        for method in ("hybrid", "keywords", "vectors"):
            assert all(math.isfinite(match.score) for match in notes.recall(question, method=method))


def test_matches_come_best_first_with_reasons_that_add_up(memory):
    memory.remember_many([f"Lantern {'and wick ' * n}" for n in range(15)], kind="message")
    found = memory.recall("lantern wick")

    scores = [match.score for match in found]
    assert (found.question, len(found), len(memory.recall("lantern", limit=3))) == ("lantern wick", 10, 3)
    assert scores == sorted(scores, reverse=True)
    assert scores == pytest.approx([sum(match.reasons.values()) for match in found], abs=0.01)


def test_a_question_about_a_date_finds_what_was_said_of_it_a_day_later(memory):
    days = ["2024-07-19", "2025-03-01", "2026-11-08"]
    saved = memory.remember_many([{"text": "The chimney was swept yesterday", "at": at} for at in days], kind="message")
    assert memory.recall("What was done to the chimney on 28 February 2025?")[0].id == saved[1].id


def test_a_date_or_speaker_in_the_question_filters_nothing_out(memory):
    saved = memory.remember("The chimney was swept.", speaker="Ravi", at="2020-01-01")
    memory.remember("Lunch was good.", speaker="Noor", at="2020-01-01")
    assert saved.id in [match.id for match in memory.recall("Did Noor see the chimney swept on 3 May 2026?")]


def test_a_handle_sees_what_another_wrote_replaced_and_forgot(memory, open_memory):
    other = open_memory()
    memory.remember("Unrelated ballast.")
    assert "lantern" not in " ".join(match.text for match in memory.recall("lantern"))
    first = other.remember("The lantern is brass.")
    assert memory.recall("lantern", method="vectors")[0].id == first.id
    second = other.update(first.id, text="The lantern is tin.")
    assert memory.recall("lantern brass", method="vectors")[0].id == second.id
    other.forget(second.id)
    third = other.remember("Pigeons roost upstairs.")
    assert memory.recall("pigeons roost", method="vectors")[0].id == third.id
    assert "lantern" not in " ".join(match.text for match in memory.recall("lantern"))


def test_a_dataset_that_is_erased_and_written_again_is_searched_afresh(memory, open_memory):
    other = open_memory()
    other.remember_many(["The lantern is brass.", "Pigeons roost upstairs."])
    assert memory.recall("lantern")[0].text == "The lantern is brass."
    other.forget(dataset="main")
    other.remember_many(["Pigeons roost upstairs.", "The lantern is tin."])
    assert memory.recall("lantern", method="vectors")[0].text == "The lantern is tin."


def test_a_million_characters_are_searchable_to_the_last_word(notes):
    text = "The committee met again and adjourned without a vote. " * 19_000 + "Zugzwang"
    saved = notes.remember(text, kind="passage")
    [match] = notes.recall("zugzwang", method="keywords", limit=1)
    assert match.id == saved.id
    assert len(match.text) == len(text) > 1_000_000


EVERYDAY = [
    "My daughter cannot eat peanuts or shellfish.",
    "The sedan is due for new brake pads.",
    "Our flight to Lisbon departs on Sunday morning.",
    "The puppy chewed through another slipper.",
]


def test_another_process_recalls_by_meaning_with_the_stores_own_model(real_memory, url, children):
    real_memory.remember_many(EVERYDAY)
    code = """
        with Memory(sys.argv[1]) as memory:
            for question in ("food allergies", "car maintenance", "travel plans", "dog behaviour"):
                print(memory.recall(question)[0].text)
    """
    assert children.run(code, url).splitlines() == EVERYDAY


def test_text_past_the_models_window_is_found_by_meaning(real_memory):
    real_memory.remember_many(EVERYDAY)
    minutes = " ".join(f"Item {n} of the budget was reviewed and the figures were approved." for n in range(120))
    real_memory.remember(minutes, kind="passage")
    ending = " Astronomers watched a comet through the observatory telescope, beside Jupiter and its moons."
    saved = real_memory.remember(minutes + ending, kind="passage")

    for method in ("vectors", "hybrid"):
        ids = [match.id for match in real_memory.recall("stargazing at planets", method=method)]
        assert (ids[0], ids.count(saved.id)) == (saved.id, 1)
