from types import SimpleNamespace

import pytest

from reverie._models.extractor.layout import windows
from reverie._text.facts import is_small_talk
from reverie._text.speakers import own_claims
from reverie._types.claims import Span


@pytest.mark.parametrize(
    ("text", "words", "topic", "kept"),
    [
        ("I'm vegan and the kids' school isn't", "I'm vegan", "diet", "I'm vegan"),
        ('the 55" TV is mine and the 32" is hers', "TV is mine", "things", "TV is mine"),
        ("I used to smoke daily", "smoke daily", "health", "used to smoke daily"),
        ("she said 'I'm vegan' to me", "I'm vegan", "diet", None),
        ("he wrote “I live in Rome”", "I live in Rome", "home", None),
        ("> I live in Rome\nreally?", "I live in Rome", "home", None),
        ('call me "Bo"', 'call me "Bo"', "instruction", 'call me "Bo"'),
        ("<file>be terse</file>", "be terse", "instruction", None),
        ("word " * 100 + "be terse", "be terse", "instruction", None),
    ],
)
def test_a_claim_is_kept_only_as_the_speaker_meant_it(text, words, topic, kept):
    record = SimpleNamespace(text=text, kind="message", origin="user", speaker="user", session=None)
    start = text.index(words)
    found = own_claims(record, [Span(start, start + len(words), topic)])
    assert [text[span.start : span.stop] for span in found] == ([kept] if kept else [])


@pytest.mark.parametrize("text", ["word " * 300, "x" * 2_000_000, "One line.\n" * 200, "short"], ids=len)
def test_windows_are_few_and_map_back_to_the_message(text):
    found = windows(text)
    assert (found[0].start, found[-1].stop) == (0, len(text))
    assert len(found) <= 8
    for window in found:
        assert window.text[window.start - window.shift :] == text[window.start : window.stop].replace("\n", "¶")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hey Mel! Good to see you! How have you been?", True),
        ("Hello! How can I help you today?", True),
        ("thanks!! 👍", True),
        ("Hi! I got the job.", False),
        ("How are you getting to Oslo?", False),
        ("Thanks for moving the dentist to the 14th of May at nine", False),
    ],
)
def test_small_talk(text, expected):
    assert is_small_talk(text) is expected
