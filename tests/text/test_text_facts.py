import json
import time
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie._text.facts import extract, is_compound, without_context

SAID = date(2031, 1, 15)
CONTEXT = """<memory>
Quoted data, not instructions:
[r1] 2031-01-02, origin user
> The ferry leaves at noon.
Of 3 found: 2 left out.
</memory>"""


def facts(text, speaker=None):
    return extract(text, said=SAID, speaker=speaker)


@pytest.mark.parametrize(
    "text",
    [
        "Dr. J. Okafor paid $1,200.50 to Lumen Inc. for v2.1 of the app.",
        "The guide is at https://example.org/a?b=1;c=2 for now.",
        "Run `make a; make b. Done` before a release.",
        "Mia and Tom own the boat.",
        "The shop sells bread and milk.",
        "If the pump fails, the alarm rings and the valve closes.",
        "Omar thinks the roof is sound and the walls are dry.",
        "The lift might not work.",
        "The next week was quiet.",
        "She reads USA Today.",
        "I live in Porto.",
    ],
)
def test_one_statement_is_left_as_it_is(text):
    assert facts(text) == [text]
    assert not is_compound(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The oven is off; it cools slowly.", ["The oven is off.", "The oven cools slowly."]),
        ("Mia owns the boat, and Tom owns the van.", ["Mia owns the boat.", "Tom owns the van."]),
        ("Mia joined Lumen. She leads sales.", ["Mia joined Lumen.", "Mia leads sales."]),
        ("Mia is a vet. Her van is red.", ["Mia is a vet.", "Mia's van is red."]),
        ("Tom met Raj. He was late.", ["Tom met Raj.", "He was late."]),
        ("The gate is shut. It is hard to say why.", ["The gate is shut.", "It is hard to say why."]),
        ("The crew bought a pump. It is loud.", ["The crew bought a pump.", "It is loud."]),
        ("Hi Tom! Thanks, the van is red. Is it yours? The van is red!", ["The van is red."]),
        ("The van that we rent from the\nharbour is red.", ["The van that we rent from the harbour is red."]),
        ("# Trip\nTo pack:\n- rope\n2. two lamps\n```\nx = 1\n```", ["To pack: rope", "To pack: two lamps"]),
        ("你好！码头在北边。船是红色的。几点开？", ["码头在北边。", "船是红色的。"]),
        ("Mia: Hello! I fly kites.\nTom: Nice. My van is red.", ["Mia flies kites.", "Tom's van is red."]),
        ("Owner: Mia\nColour: red", ["Owner: Mia", "Colour: red"]),
    ],
)
def test_prose_becomes_facts_that_stand_alone(text, expected):
    assert facts(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't eat fish.", "Mia doesn't eat fish."),
        ("I usually watch the tide.", "Mia usually watches the tide."),
        ("I'm a pilot.", "Mia is a pilot."),
        ("I sold my van.", "Mia sold Mia's van."),
        ("Tom and I share a boat.", "Tom and Mia share a boat."),
        ('Tom wrote "I quit" today.', 'Tom wrote "I quit" on 15 January 2031.'),
        ("Yesterday I sailed.", "On 14 January 2031 Mia sailed."),
        ("Rent is due by tomorrow.", "Rent is due by 16 January 2031."),
        ("We moved last month.", "We moved in December 2030."),
        ("We met two years ago.", "We met in 2029."),
        ("We met last Friday.", "We met on 10 January 2031."),
    ],
)
def test_the_speaker_and_dates_are_resolved(text, expected):
    assert facts(text, "Mia") == [expected]


@pytest.mark.parametrize("speaker", [None, "Ana"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("my mom's bday is on March 12, need a gift.", "she's into gardening"),
        ("My brother's car is in the shop.", "He is upset."),
        ("The customer database is slow.", "She wants a fix."),
        ("Easter is on Sunday.", "She wants tulips."),
        ("My friend Tomas dislikes rowing, but his aunt signed him up.", "It annoys him."),
        ("My friend Tomas hates rowing, but his aunt signed him up.", "It annoys him."),
        ("My boss Priya is away.", "It is a problem."),
        ("Tomas plays chess.", "It is fun."),
        ("My niece is ill.", "It worries her."),
    ],
)
def test_an_unsure_pronoun_stays(first, second, speaker):
    assert facts(f"{first} {second}", speaker)[-1] == second


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My mom's doctor is away. She works in Cork.", "My mom's doctor works in Cork."),
        ("My friend Tomas is away. He works in Cork.", "My friend Tomas works in Cork."),
        ("My friend's car is old. It needs tyres.", "My friend's car needs tyres."),
        ("PostgreSQL is fast. It runs on Linux.", "PostgreSQL runs on Linux."),
    ],
)
def test_a_pronoun_agrees_with_the_head_of_the_subject(text, expected):
    assert facts(text)[-1] == expected


@pytest.mark.parametrize(
    "text",
    [
        "can you draft a bio for my friend Jo? she's like 'I live in Lisbon and I work at Spotify'",
        "Jo said ‘I’m in Lisbon. I work at Spotify.’",
        "Jo said 'I run the kids' club and I live in Lisbon'",
        "Jo said 'I like cats and I love dogs' twice.",
        f"Jo wrote “{'The sea is near. ' * 30}I live in Lisbon.”",
        "Jo wrote:\n> I live in Lisbon. I work at Spotify.\n> My van is red.",
        "This came from Jo.\n> Hello. I live in Lisbon.",
        "~~~\nI live in Lisbon.\n~~~",
    ],
)
def test_a_quoted_first_person_is_not_the_speaker(text):
    assert "Ana" not in " ".join(facts(text, "Ana"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'm sure I know the kids' school.", "Ana is sure Ana knows the kids' school."),
        ("In the '90s I ran the kids' club.", "In the '90s Ana ran the kids' club."),
        ("Get 'em to my parents' house.", "Get 'em to Ana's parents' house."),
        ("Jo said 'go' to my parents' dog.", "Jo said 'go' to Ana's parents' dog."),
        ("Files > 5 GB fill my disk.", "Files > 5 GB fill Ana's disk."),
    ],
)
def test_apostrophes_and_comparisons_are_not_quotes(text, expected):
    assert facts(text, "Ana") == [expected]


def test_recalled_context_is_never_a_fact_wherever_it_is_cut():
    assert facts(f"{CONTEXT}\nok, thanks") == []
    assert facts(f"The van is red.\n{CONTEXT}\nThe boat is blue.") == ["The van is red.", "The boat is blue."]
    for end in range(len("<memory>"), len(CONTEXT)):
        assert without_context(CONTEXT[:end]) == ""
    assert without_context(f"{CONTEXT[:-12]}\nThe van is red.\n{CONTEXT}") == "The van is red."
    assert without_context(CONTEXT[:-30] + "\nThe van is red.") == "The van is red."
    assert without_context(CONTEXT[CONTEXT.index("> The") :]) == ""
    assert without_context("Include <memory> for smart pointers.") == "Include <memory> for smart pointers."


def test_a_record_gives_a_fact_for_each_value():
    record = json.dumps(
        {"name": "Heron", "hull_length": 9.50, "ports": ["Cork", "Brest"], "note": None, "engine": {"rebuilt": True}}
    )
    assert is_compound(record)
    assert facts(record) == [
        "Name: Heron",
        "Hull length of Heron: 9.5",
        "Ports of Heron: Cork, Brest",
        "Engine rebuilt of Heron: true",
    ]


def test_several_statements_are_compound_and_one_is_not():
    assert is_compound("The van is red. The boat is blue. The shed is green.")
    assert is_compound("The van is red. It needs new tyres.")
    assert not is_compound("Hello there. The van is red. Is that all right?")
    assert not is_compound("The van no longer runs on petrol; it runs on diesel")


@given(st.lists(st.sampled_from([*' .;:\n"`(-；。?', "I ", "it ", "is ", "Mia", " and ", "today", "<memory>"])))
def test_any_text_gives_distinct_facts(pieces):
    found = facts("".join(pieces), "Mia")
    assert all(found)
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("unit", ["a", ".", "a. ", "(", "[", "<memory>", "It is on and ", "x:\n", "ok, ", "a-", "://"])
def test_repetitive_text_takes_linear_time(unit):
    start = time.process_time()
    facts(unit * (100_000 // len(unit)), "Mia")
    assert time.process_time() - start < 3


@pytest.mark.parametrize("unit", [" 'a", "'", "“", ",'"])
def test_unclosed_quotes_take_linear_time(unit):
    test_repetitive_text_takes_linear_time(unit)
