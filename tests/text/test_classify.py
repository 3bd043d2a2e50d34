import pytest

from reverie._text.classify import classify_text


def encoded(text, home="/", kind="fact"):
    return classify_text(text, kind=kind, home=home)


@pytest.mark.parametrize(
    ("text", "home", "scope"),
    [
        ("Orders are kept in MySQL.", "/", "/infrastructure/database"),
        ("Orders are kept in MySQL.", "/acme", "/acme/infrastructure/database"),
        ("Orders are kept in MySQL.", "/infra", "/infra/database"),
        ("Orders are kept in MySQL.", "/infra/db", "/infra/db"),
        ("The kite is red.", "/acme", "/acme"),
        ("Ada wants a refund.", "/", "/finance/billing"),
    ],
)
def test_a_fact_is_filed_under_home_by_its_topic(text, home, scope):
    assert encoded(text, home=home).scope == scope


@pytest.mark.parametrize(
    ("text", "scope"),
    [
        ("got the offer from Datadog!!", "/"),
        ("I used to work at GitHub.", "/"),
        ("MongoDB stock is down 5%.", "/"),
        ("Interviews with AWS and PagerDuty went well.", "/"),
        ("My sister joined Docker.", "/personal/family"),
        ("Datadog alerts page the on-call", "/infrastructure/incidents"),
        ("We use Datadog.", "/infrastructure/incidents"),
        ("We use PostgreSQL", "/infrastructure/database"),
        ("Sessions are kept in Redis.", "/infrastructure/database"),
        ("Redis is down.", "/infrastructure/database"),
        ("The code is on GitHub.", "/software"),
    ],
)
def test_a_company_name_indicates_a_topic_only_as_a_tool(text, scope):
    assert encoded(text).scope == scope


def test_categories_need_clear_evidence_and_are_few():
    assert encoded("The table is oak.").categories == ()
    assert encoded("Mia is allergic to nuts.").categories == ("health",)
    assert len(encoded("The doctor's invoice for the flight is in the database, says my sister.").categories) == 3


def test_importance_follows_the_sort_of_statement():
    assert encoded("The van is red.").importance == 0.5
    assert encoded("Fun fact: the van is red, lol.").importance < 0.5
    assert encoded("By the way, Mia is allergic to nuts.").importance > 0.5
    assert encoded("The van is red.", kind="decision").importance > 0.5
    assert encoded("Urgent: we decided the toxic waste fee must be paid by the deadline.").importance == 0.9


def test_a_changed_value_does_not_change_importance():
    assert encoded("The fee is $5.").importance == encoded("The fee is now waived.").importance
