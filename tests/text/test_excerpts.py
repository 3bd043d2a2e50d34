import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie._text.excerpts import excerpt

FILLER = "The team met and talked about the project. " * 40


def test_a_text_that_fits_is_unchanged():
    assert excerpt(" Short.\n", "anything", 8) == " Short.\n"


def test_the_matching_sentence_comes_with_its_neighbours_and_marks_of_the_cuts():
    text = f"{FILLER}It was cold. The boiler was serviced. Ana paid. {FILLER}"
    assert excerpt(text, "Who services boilers?", 60) == "…It was cold. The boiler was serviced. Ana paid.…"


def test_a_term_that_is_rare_in_the_text_outweighs_common_ones():
    assert "Quillfen" in excerpt(f"{FILLER}Quillfen slipped. {FILLER}", "team project Quillfen", 40)


def test_with_nothing_to_match_it_is_the_beginning():
    assert excerpt(f"First things first. {FILLER}", "zebra", 30) == "First things first.…"


@pytest.mark.parametrize(
    ("filler", "needle", "question"),
    [
        ("今天天气很好。", "仓库的备用钥匙在三楼。", "钥匙在哪里"),
        ("今天天气很好", "钥匙", "钥匙"),
        ("    total += step(1)\n", "def refreshToken(user):\n", "refresh token"),
        ("and so on ", "ticket INC-2417 ", "INC-2417"),
        (" ", "alone", "zebra"),
    ],
)
def test_it_finds_the_place_in_a_long_text_of_any_sort(filler, needle, question):
    assert needle.strip() in excerpt(filler * 5000 + needle + filler * 5000, question, 100)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["key", "door ", ". ", "\n", " ", "钥匙", "。", "x" * 40])), st.integers(0, 90))
def test_it_is_never_too_long_and_invents_nothing(parts, limit):
    text = "".join(parts)
    result = excerpt(text, "door 钥匙", limit)
    assert len(result) <= limit
    assert " ".join(result.strip("…").split()) in " ".join(text.split())
