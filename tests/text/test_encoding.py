import pytest

from reverie.text.encoding import encode


def encoded(text, *existing, home="/", kind="fact"):
    return encode(text, kind=kind, home=home, existing=existing)


@pytest.mark.parametrize(
    ("text", "home", "existing", "scope"),
    [
        ("Orders are kept in MySQL.", "/", [], "/infrastructure/database"),
        ("Orders are kept in MySQL.", "/acme", ["/other/database"], "/acme/infrastructure/database"),
        ("Orders are kept in MySQL.", "/", ["/infra/db"], "/infra/db"),
        ("Orders are kept in MySQL.", "/", ["/infra"], "/infra/database"),
        ("Orders are kept in MySQL.", "/infra/db", [], "/infra/db"),
        ("The kite is red.", "/acme", ["/acme/travel"], "/acme"),
        ("Ada wants a refund.", "/", ["/customers/ada", "/customers/bo"], "/customers/ada"),
        ("Ada met Bo.", "/", ["/customers/ada", "/customers/bo"], "/"),
        ("Cy wants a refund.", "/", ["/customers/ada", "/customers/ada/billing"], "/finance/billing"),
        ("Customers like kites.", "/", ["/customers/ada"], "/business/support"),
        ("The kites are red.", "/", ["/ada/kites"], "/"),
        ("Plan b has 7 steps.", "/", ["/b", "/tenants/7"], "/"),
    ],
)
def test_a_fact_is_filed_under_home_and_never_with_a_stranger(text, home, existing, scope):
    assert encoded(text, *existing, home=home).scope == scope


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
