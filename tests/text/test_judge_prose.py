"""Updates that share no sentence frame with what they update."""

import pytest

from reverie._text.judge import announces_change, judge


def pairs(table):
    return pytest.mark.parametrize(
        ("older", "newer"), [line.strip().split(" | ") for line in table.strip().split("\n")]
    )


@pairs("""
    The mill burns coal. | The mill used to burn coal but is electric.
    Ana drives a green hatchback. | Ana traded in the hatchback for a van.
    The farm keeps sheep. | The farm sold the sheep.
    Ana wears glasses for driving. | Ana had surgery and doesn't need glasses any more.
    The pool is heated to 27 degrees. | We raised the pool temperature from 27 to 29 degrees.
    Ana's phone number is 555-0142. | Ana's new phone number is 555-0199.
    The club meets at the weir. | The club meets at the quay these days, as the weir is fenced off.
    Permit BP-22 is awaiting a decision. | The council granted BP-22 on Thursday.
    The farm keeps its seed in the loft. | The farm's seed was moved to the cellar.
    The shop is run by Ana Reis. | Ben Holt has taken over the shop from Ana Reis.
""")
def test_a_value_that_is_named_as_ended_is_replaced(older, newer):
    assert judge(older, newer) == "replaces"


@pairs("""
    The Vorn ferry is out of service. | The Vorn ferry is sailing again.
    I smoke ten cigarettes a day. | I haven't touched a cigarette since Easter.
    Ana owes me 200 euros. | Ana paid me back in full.
    Ana Reis is the steward at the cannery. | The cannery elected Ben Holt as steward.
    The regatta will be held on 6 July. | The regatta will now be held on 20 July.
    Hive 3 has no queen. | We introduced a queen to hive 3.
""")
def test_a_cue_of_change_about_the_same_matter_is_a_conflict(older, newer):
    assert judge(older, newer, 1.0) == "conflicts"


@pairs("""
    The upper lock is worked by hand. | The lower lock has been motorised.
    Permit BP-22 is awaiting a decision. | The council granted BP-23 on Thursday.
    Ana drives a pickup. | Ana's wife has bought a van.
    Ana Reis is married to Ben Holt. | Ana of Vorn is married to Eli Dun.
    Ana Reis was born in the city of Porto. | Ana of Vorn died in the city of Braga.
    Ana Reis is famous for Blue Hour. | Reis Hall was created by Ben Holt.
    Ana keeps bees. | Ana no longer keeps hens.
    Ana teaches chemistry. | Ana moved to Braga.
    The trip costs 30 pounds. | The trip was postponed to 9 June.
    Ana's passport expires in March. | Ana renewed her gym membership.
    The dairy sells butter for 4 euros. | The dairy now sells yoghurt for 2 euros.
    The Vorn ferry is out of service. | Is the Vorn ferry now sailing again?
""")
def test_a_change_to_another_thing_or_attribute_stays_apart(older, newer):
    assert judge(older, newer, 2.0) == "apart"


@pairs("""
    The shop stocks paint. | The shop sold paint.
    The farm keeps sheep. | The farm has not sold the sheep.
    The farm keeps sheep. | The farm never stopped keeping sheep.
    Ana keeps bees. | Ana is glad that Ben stopped keeping bees.
    Ana keeps bees. | Ana smiled, because Ben no longer keeps bees.
    Ana uses Vim. | Ana replaced Emacs with Vim.
    Ana uses Vim. | Ana swapped to Vim.
    The hall seats 80 people. | The hall raised its fee from 80 to 90 euros.
    The gym opens at 6:00. | The gym changed its deadline to 9:00.
    Order A-12 is still unpaid. | The courier delivered A-12 yesterday.
    The bus stops at the mill. | The bus stopped at the mill.
    The train runs to York. | The train terminated at York.
    Ana trades copper. | Ana traded copper.
    The shop is run by Ana. | Ana took over the shop from Ben.
    Ana sells figs at the market. | Ana no longer sells figs online.
""")
def test_a_word_of_ending_that_misses_the_value_replaces_nothing(older, newer):
    assert judge(older, newer, 2.0) != "replaces"


def test_a_tense_or_an_adverb_announces_a_change():
    assert announces_change("The dome has been motorised.")
    assert announces_change("The ferry is sailing again.")
    assert not announces_change("The dome may have been motorised.")


def test_a_field_of_a_record_conflicts_with_its_earlier_value_only():
    assert judge("Plan of Acme: free", "Plan of Acme: pro") == "conflicts"
    assert judge("Plan of Acme: free", "Plan of Globex: pro") == "apart"
    assert judge("To pack: rope", "To pack: tent") == "apart"
