import pytest

from reverie._text.tokens import estimate_tokens

# Each with the greater of its counts by cl100k_base and o200k_base.
MEASURED = [
    ("The spare key to the warehouse is on the third floor, next to the lift.", 17),
    ("def total(rows):\n    return sum(row['n'] for row in rows)\n", 16),
    ("3f2b8c1e-9d47-4a6b-b0e5-7c1d2a9f8e34", 33),
    ("q8Zr+Vx1LkP0aHt/Yw3NbE==", 21),
    ("1 22 333 4444 3.14159", 13),
    ("📦🧑\u200d🚀🦩", 14),
    ("仓库的备用钥匙在三楼。", 15),
    ("倉庫の予備の鍵は三階にあります。", 22),
    ("창고 열쇠는 삼 층에 있습니다.", 19),
]


@pytest.mark.parametrize(("text", "real"), MEASURED)
def test_the_estimate_is_no_lower_than_a_real_count_and_at_most_twice_it(text, real):
    assert real <= estimate_tokens(text) <= 2 * real


def test_english_wastes_little():
    text, real = MEASURED[0]
    assert estimate_tokens(text) <= 1.35 * real


def test_only_the_empty_text_is_free():
    assert estimate_tokens("") == 0
    assert all(estimate_tokens(text) for text in (" ", "\n", "\0", "\ud800"))
