import json
import runpy
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie._text.judge import announces_change, could_replace, judge

DATA = Path(__file__).parent.parent / "data"


def pairs(table):
    return pytest.mark.parametrize(
        ("older", "newer"), [line.strip().split(" | ") for line in table.strip().split("\n")]
    )


@pairs("""
    The gateway runs Fedora | The gateway no longer runs Fedora; it runs NixOS
    Rehearsal is at 18:00 | Rehearsal moved to 19:15
    Checkout uses Kafka | Checkout dropped Kafka
    The hall seats 80 people. | The hall seats 120 people.
    Ana lives in Porto. | Ana moved to Braga last month.
    I live in Porto. | I live in Braga.
    The gate is locked. | The gate is unlocked.
    The kiosk takes cards. | The kiosk doesn't take cards.
    Ana Reis is the captain of the ferry. | Ben Holt is the captain of the ferry.
    The mill uses coal. | The mill uses gas instead of coal.
    Ticket AB-12 is still open. | AB-12 was resolved yesterday.
    The capital of Vorn is Elsby. | The capital of Vorn is Port Aldan.
""")
def test_a_clear_update_replaces(older, newer):
    assert judge(older, newer) == "replaces"
    assert could_replace(older, newer)


@pairs("""
    We use PostgreSQL for the user database. | We migrated to MySQL last week.
    Ana Reis was born in the city of Porto. | Ana Reis was born in the city of Rio de Janeiro.
    Ana Reis plays the position of goalkeeper. | Ana Reis plays the position of left back.
    Ana Reis is a citizen of Guinea. | Ana Reis is a citizen of Equatorial Guinea.
    Ana Reis speaks the language of Dutch. | Ana Reis speaks the language of Old Norse.
    The author of Love Is Blue is Ana Reis. | The author of Love Is Blue is August Holt.
    Lost was created by Ana Reis. | Lost was created by Ben Holt.
    curling was created in the country of Norway. | curling was created in the country of Trinidad and Tobago.
    12. The capital of Vorn is Elsby. | 40. The capital of Vorn is Aldan.
    Ana lives in Porto and works at the docks. | Ana moved to Braga.
""")
def test_a_suspected_update_conflicts(older, newer):
    assert judge(older, newer) == judge(older, newer, 0.93) == "conflicts"


@pairs("""
    Ana wrote the handbook. | The handbook was written by Ana.
    The shop shuts at 6 pm. | The shop closes at 18:00.
    The trip takes two hours. | The trip takes 120 minutes.
    Ana is Ben's mother. | Ben's mum is Ana.
    The fee is $1,200. | The fee is 1200 dollars.
""")
def test_a_reworded_repeat_is_the_same(older, newer):
    assert judge(older, newer) == "same"


@pairs("""
    Ana pays Ben. | Ben pays Ana.
    Ana pays Ben. | Ana is paid by Ben.
    Ana is Ben's mother. | Ben is Ana's mother.
    The bus goes from York to Hull. | The bus goes from Hull to York.
    The red key opens the blue door. | The blue key opens the red door.
    Ana takes milk and no sugar. | Ana takes sugar and no milk.
    Ana prefers tea to coffee. | Ana prefers coffee to tea.
    Ana lives in Porto. | Ana lived in Porto.
    Ana lives in Porto. | Ana lives in Porto with Ben.
    Ana can drive. | Ana must drive.
    The pill is taken before meals. | The pill is taken after meals.
    The server is in rack 2. | The old server is in rack 2.
    The freezer is at -5 degrees. | The freezer is at 5 degrees.
    The trip takes 2 hours. | The trip takes 2 days.
    The pump failed. | The pump failed again.
    Robert likes figs. | Roberts likes figs.
    The team likes C. | The team likes C++.
    Gate A is open. | The gate is open.
    1. The boiler is noisy. | 2. The boiler is noisy.
""")
def test_nearly_the_same_words_are_not_merged(older, newer):
    assert judge(older, newer) != "same"


@pairs("""
    Note 17 about the boiler | Note 18 about the boiler
    fact number 3 | fact number 4
    This is fact number 3. | This is fact number 4.
    The log holds entry 3. | The log holds entry 4.
    Item 7 is on shelf 2 | Item 8 is on shelf 2
    Item 7 is on shelf 2 | Item 8 moved to shelf 3
    The pump failed on 3 May. | The pump failed on 9 May.
    The gauge reads 14 bar. | The gauge reads 15 bar.
    Ana scored 71. | Ana scored 84.
    Ana lives in Porto. | Ana might move to Braga.
    Ana lives in Porto. | Ana plans to move to Braga.
    Ana lives in Porto. | Has Ana moved to Braga?
    Ana lives in Porto. | Ana's brother moved to Braga.
    Ana's brother lives in Porto. | Ana moved to Braga.
    Ana Reis lives in Porto. | Ana Holt moved to Braga.
    She lives in Porto. | She lives in Braga.
    Ana works at the mill. | Ana works as a clerk.
    Ana likes figs. | Ana likes plums.
    Ana visited the city of Porto. | Ana visited the city of Braga.
    The app can export PDF. | The app can export CSV.
    The capital of North Vorn is Elsby. | The capital of South Vorn is Elsby.
    Ana Reis is married to Ben Holt. | Eva Reis is married to Ben Holt.
    Search uses Kafka | Checkout dropped Kafka
    De vergadering is om 10:00. | De vergadering is om 11:00.
    会议在三点开始 | 会议在四点开始
    timeout = 30 | timeout = 60
    retry(3) is called | retry(5) is called
""")
def test_facts_that_both_hold_stay_apart_however_close(older, newer):
    assert judge(older, newer) == judge(older, newer, 2.0) == "apart"


def test_a_distant_embedding_clears_a_suspicion():
    assert judge("We use Signal for chat.", "We migrated to MySQL last week.", 0.6) == "apart"


def test_a_change_is_announced_only_when_it_has_happened():
    assert announces_change("We migrated to MySQL last week.")
    assert announces_change("Ana no longer rows.")
    assert not announces_change("We might migrate to MySQL.")
    assert not announces_change("Ana rows on Sundays.")


@pairs("""
    Search uses Kafka | Checkout dropped Kafka
    The front door is red. | The back door is now blue.
    The fare is 3 euros for adults. | The fare is 1 euro for children.
    Ana lives in Porto. | Ana may move to Braga.
    Oven 2 heats to 300 C | Oven 2 heats to 300 C
""")
def test_a_model_is_not_believed_about_another_subject_or_qualifier(older, newer):
    assert not could_replace(older, newer)


def test_a_model_is_believed_where_only_knowledge_of_the_world_is_missing():
    pair = "Ana is a vegetarian.", "Ana eats steak every week."
    assert judge(*pair) == "apart"
    assert could_replace(*pair)


@pytest.mark.parametrize("name", ["development", "held-out", "free-prose"])
def test_few_coexisting_pairs_are_lost_and_no_update_is_merged(name):
    labelled = map(json.loads, (DATA / f"pairs-{name}.jsonl").read_text(encoding="utf-8").splitlines())
    counts = Counter((pair["label"], judge(pair["old"], pair["new"])) for pair in labelled)
    assert counts["coexists", "replaces"] + counts["coexists", "same"] + counts["replaces", "same"] == 0
    assert counts["replaces", "replaces"] > counts["replaces", "apart"]


def test_a_sentence_repeated_with_another_value_is_noticed_and_with_another_subject_is_not():
    stream = runpy.run_path(str(DATA / "fact_stream.py"))["pairs"]()
    counts = Counter((pair["label"], judge(pair["old"], pair["new"])) for pair in stream)
    assert counts["coexists", "apart"] == 500
    assert counts["replaces", "replaces"] + counts["replaces", "conflicts"] >= 980


WORDS = """Ana Ben the a is was not no longer moved to from in at of 's 3 9:00 May pm $ , ; . : and that now lives uses
    stopped every week instead replaced with we up 2nd hundred ² captain for changed has key"""
SENTENCES = st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join)


@given(SENTENCES, SENTENCES | st.text(), SENTENCES | st.text())
def test_any_text_gets_a_verdict_and_closeness_only_raises_suspicion(start, one, other):
    older, newer = f"{start} {one}", f"{start} {other}"
    verdicts = {judge(older, newer, closeness) for closeness in (None, 0.0, 2.0)}
    assert len(verdicts) == 1 or verdicts == {"apart", "conflicts"}
    assert could_replace(older, newer) in (True, False)
