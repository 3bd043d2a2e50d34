import json
import random

import pytest

from reverie._text.graph.extract import extract_graph
from reverie._text.graph.names import Extraction, Mention, entity_key, mention
from reverie._text.terms import terms


def stated(text, kind="fact", **options):
    """Each triple as a line, with values in quotation marks."""
    return [
        f"{t.subject.name} {t.predicate} {t.object.name if isinstance(t.object, Mention) else repr(t.object)}"
        for t in extract_graph(text, kind=kind, **options).triples
    ]


def types(text, kind="fact", **options):
    return {found.name: found.type for found in extract_graph(text, kind=kind, **options).mentions}


SPELLINGS = [
    ("Acme", "ACME Inc.", "Acme, Inc", "the Acme Corporation", "Acme's", "Acme’s", "Acme Co., Ltd.", "`acme`"),
    ("Dr. Zoë Lima", "zoe  lima"),
    ("Coca-Cola", "Coca Cola"),
    ("PostgreSQL", "postgresql"),
    ("INC-2417", "inc-2417"),
    ("auth/refresh.py", "./auth/refresh.py"),
    ("src/userStore.ts", "`src/userStore.ts`"),
    ("Яндекс", "ЯНДЕКС"),
    ("삼성전자", "삼성전자 Inc."),
    ("ガンダム", "ｶﾞﾝﾀﾞﾑ"),
]


@pytest.mark.parametrize("spellings", SPELLINGS)
def test_spellings_share_a_key_whose_terms_find_each_of_them(spellings):
    [key] = {entity_key(spelling) for spelling in spellings}
    assert entity_key(key) == key
    assert all(terms(key).keys() <= terms(spelling).keys() for spelling in spellings)


def test_nearly_the_same_name_is_another_entity():
    names = "INC-2417|INC-2471|auth/refresh.py|auth/refresh_py|C|C++|C#|v1.10|v11.0|.env|env|Mr Lee|Mrs Lee|東京|京都"
    assert len({entity_key(name) for name in names.split("|")}) == len(names.split("|"))


@pytest.mark.parametrize(
    ("name", "type"),
    [
        ("Acme GmbH", "organization"),
        ("Dr. Lima", "person"),
        ("auth/refresh.py", "file"),
        ("Node.js", "thing"),
        ("https://example.com/a.html", "url"),
        ("ana@example.com", "email"),
        ("INC-2417", "identifier"),
    ],
)
def test_a_shape_gives_a_type(name, type):
    assert mention(name).type == type


def test_a_mention_keeps_its_spelling_and_a_given_type():
    assert mention("the ACME Inc.'s", "client") == Mention("acme", "ACME Inc.", "client")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Acme uses Redis", "Acme uses Redis"),
        ("However, Acme is now using Redis.", "Acme uses Redis"),
        ("Acme uses Redis, not Kafka.", "Acme uses Redis"),
        ("Acme uses C++, C# and Go.", "Acme uses C++; Acme uses C#; Acme uses Go"),
        ("Ana and Ben work at Acme.", "Ana works_at Acme; Ben works_at Acme"),
        ("Ana works as a nurse at Acme.", "Ana works_as 'a nurse'; Ana works_at Acme"),
        ("Ana works at Acme. She lives in Lyon, France.", "Ana works_at Acme; Ana lives_in Lyon"),
        ("The billing service depends on the ledger database.", "billing service depends_on ledger database"),
        ("billing-service depends on auth-service", "billing-service depends_on auth-service"),
        ("Ben is the CTO of Acme.", "Ben cto_of Acme"),
        ("Acme's CEO is Dana.", "Dana ceo_of Acme"),
        ("The CEO of Acme is Dana.", "Dana ceo_of Acme"),
        ("Dana is Acme's CEO.", "Dana ceo_of Acme"),
        ("Dana was the CEO of Acme.", "Dana was_ceo_of Acme"),
        ("Ana's birthday is on 4 May.", "Ana birthday_on '4 May'"),
        ("Acme was founded by Dana in 2019.", "Acme founded_by Dana; Acme founded_in '2019'"),
        ("Ana is on call for Billing.", "Ana on_call_for Billing"),
        ("Acme is a customer.", "Acme is_a 'customer'"),
        ("We use PostgreSQL for the user database.", "user database uses PostgreSQL"),
        ("Billing migrated from MySQL to Postgres.", "Billing migrated_from MySQL; Billing migrated_to Postgres"),
        ("Ticket INC-2417 affects auth/refresh.py.", "INC-2417 affects auth/refresh.py"),
        ("Acme stores invoices in S3.", "Acme stores_invoices_in S3"),
        ("Ana likes tea and coffee.", "Ana likes 'tea and coffee'"),
        ("田中 lives in 東京.", "田中 lives_in 東京"),
    ],
)
def test_a_plain_statement_gives_its_relations(text, expected):
    assert "; ".join(stated(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Does Acme use Redis?",
        "Acme uses Redis?",
        "Acme no longer uses Redis.",
        "Acme doesn't use Redis.",
        "Acme rarely uses Redis.",
        "Acme used to use Redis.",
        "Acme stopped using Redis.",
        "Acme might use Redis.",
        "Acme will use Redis.",
        "Acme plans to use Redis.",
        "Acme is moving to Redis.",
        "Acme considered Redis.",
        "Acme uses Redis if the load is high.",
        "Acme uses Redis, I think.",
        "Acme uses Redis or nothing.",
        "The team says Acme uses Redis.",
        "I wish Acme used Redis.",
    ],
)
def test_what_is_not_asserted_gives_names_and_no_relation(text):
    assert stated(text) == []
    assert types(text).keys() == {"Acme", "Redis"}


@pytest.mark.parametrize("text", ["Restart Redis now.", "However, restart Redis.", "Upgraded Redis last night."])
def test_an_ordinary_first_word_is_no_entity(text):
    assert types(text).keys() == {"Redis"}


def test_predicates_and_classes_give_types():
    assert types("Ana works at Acme and lives in Lyon. Globex is a customer.") == {
        "Ana": "person",
        "Acme": "organization",
        "Lyon": "place",
        "Globex": "organization",
    }


def test_the_first_person_is_a_named_speaker_and_never_a_role():
    text = "I work at Acme. My sister is Eva."
    assert stated(text, "message", speaker="ana") == ["ana works_at Acme", "Eva sister_of ana"]
    assert stated(text, "message", speaker="User") == stated(text, "message") == []


@pytest.mark.parametrize("kind", ["message", "fact"])
@pytest.mark.parametrize(
    "quoted",
    [
        "can you draft a bio for my friend Jo? she's like 'I live in Lisbon and I work at Spotify'",
        "She said ‘Hello. I live in Lisbon.’",
        'She said "Hello.\nI live in Lisbon.\nI work at Spotify."',
        "> I live in Lisbon. I work at Spotify.",
        "~~~\nI live in Lisbon.\n~~~",
        "```I live in Lisbon```",
    ],
)
def test_a_quoted_first_person_is_not_the_speaker(quoted, kind):
    assert stated(f"{quoted}\n\nI live in Porto.", kind, speaker="Ana") == ["Ana lives_in Porto"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Robert Lee, also known as Bob, works at Acme.", [("Robert Lee", "Bob")]),
        ("Kubernetes (aka K8s) runs on Linux.", [("Kubernetes", "K8s")]),
        ("PG is short for PostgreSQL.", [("PG", "PostgreSQL")]),
        ("Globex Data Systems (GDS) hired Ana.", [("Globex Data Systems", "GDS")]),
        ("Globex Data Systems (UK) hired Ana.", []),
        ("PG is not short for PostgreSQL.", []),
        ("Maybe PG is short for PostgreSQL.", []),
    ],
)
def test_aliases(text, expected):
    assert [(first.name, second.name) for first, second in extract_graph(text, kind="fact").aliases] == expected


def test_source_code_gives_only_identifiers():
    code = "def load_user(name):\n    # Acme uses Redis\n    return UserStore(name)"
    assert stated(f"```python\n{code}\n```", "passage") == []
    assert types(f"```python\n{code}\n```", "passage").keys() == {"load_user", "UserStore"}


def test_a_json_record_links_its_files_and_its_nested_things():
    record = {
        "kind": "Outage Review",
        "issue": "Exports ran twice",
        "cause": "Two workers took one job.",
        "changedFiles": ["jobs/claim.py", "jobs/queue.py"],
        "ruled_out": [{"approach": "A longer lease", "reason": "It only hid the race."}],
        "checks": {"passed": True, "count": 3, "skipped": None},
    }
    assert stated(json.dumps(record)) == [
        "Exports ran twice cause 'Two workers took one job.'",
        "Exports ran twice changed_files jobs/claim.py",
        "Exports ran twice changed_files jobs/queue.py",
        "Exports ran twice ruled_out A longer lease",
        "A longer lease reason 'It only hid the race.'",
        "Exports ran twice checks_passed 'true'",
        "Exports ran twice checks_count '3'",
    ]
    assert types(json.dumps(record))["Exports ran twice"] == "outage_review"


def test_a_number_that_is_not_finite_is_a_value():
    assert stated('{"name": "Acme", "score": NaN, "limit": Infinity}') == ["Acme score 'nan'", "Acme limit 'inf'"]


def test_a_nameless_record_is_about_its_title():
    assert stated('{"db": {"port": 5432}}', title="config.json") == ["config.json db_port '5432'"]
    assert stated('{"db": {"port": 5432}}') == []


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("ID: 7\nCustomer: Acme\nOwner: Ana Lima", ["Acme id '7'", "Acme owner Ana Lima"]),
        ("Order ID: 7\nCustomer ID: 7\nStatus: Open", ["order 7 customer_id customer 7", "order 7 status 'Open'"]),
        ("Order ID: 7\nCustomer Name: Acme", ["order 7 customer_name Acme"]),
        ("First name: Ana\nLast name: Lima\nJoined: 2024-05-01", ["Ana Lima joined '2024-05-01'"]),
        ("Name: Acme\nNotes: Pays late\nand by post", ["Acme notes 'Pays late\\nand by post'"]),
    ],
)
def test_a_row_is_about_its_identifying_column(row, expected):
    assert stated(row, "passage", is_row=True) == expected


def test_any_text_gives_a_reading_whose_triples_use_its_mentions():
    pieces = (
        "Acme Ana I my we the a is was uses of to by and , . ( ) 's \" ` 7 東京 x_y / \n ```  : { } aka Inc. \u0301 -"
    )
    draw = random.Random(1)
    for _ in range(3000):
        text = " ".join(draw.choices(pieces.split(" "), k=draw.randint(0, 9)))
        reading = extract_graph(text, kind="message", speaker="Ben", is_row=draw.random() < 0.1)
        ends = {end for t in reading.triples for end in (t.subject, t.object) if isinstance(end, Mention)}
        assert ends <= set(reading.mentions)
        assert all(found.key for found in reading.mentions)
    assert extract_graph("", kind="fact") == Extraction()


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"issue": "Mail went twice", "cause": "It isn\'t \\"keyed\\".", "files": ["a/b.py"]}\n```',
        """OUTCOME = dumps(
            {
                'issue': 'Mail went twice',  # The ticket's title {.
                "cause": ("It isn't " '"keyed".'),
                "files": ("a/b.py",),
                "owner": current_user,
            },
            indent=2,
        )""",
    ],
)
def test_a_record_quoted_in_other_text_is_read(text):
    assert stated(text, "passage") == ["Mail went twice cause 'It isn\\'t \"keyed\".'", "Mail went twice files a/b.py"]


@pytest.mark.parametrize(
    "code", ['{"port": 80}', '{"name": "Ana", "city": find("Oslo")}', '{"name": "Ana", "city": "Oslo"', '{"', "{'a'}"]
)
def test_a_quoted_record_that_is_nameless_computed_or_cut_off_states_nothing(code):
    assert stated(f"x = {code}", "passage", title="Guide") == []


def test_the_strings_of_a_script_are_no_entities_but_the_identifiers_in_them_are():
    script = 'STEPS = [\n    "Ask why it failed, "\n    "Then read a/b.py first.",\n]\nf(\n    help="What it does."\n)'
    assert set(types(script, "passage")) == {"STEPS", "a/b.py"}


@pytest.mark.parametrize(
    ("kind", "text", "names"),
    [
        ("episode", "Goal: Refund order A-17\nSucceeded: Refunded, and Ana was told.\nSteps: pay_back", "A-17|Ana"),
        ("episode", "Goal: Invoice Fjord Books\nFailed: Declined by Stripe", "Fjord Books|Stripe"),
        ("episode", "Goal: Ana Lima needs a desk\nSucceeded: Done.", "Ana Lima"),
        ("episode", "Goal: Ana Lima's visa\nFailed.", "Ana Lima"),
        ("trace", "About: Shipping to Porto\nReturned: Nothing found", "Porto"),
    ],
)
def test_the_capital_after_a_logs_label_shows_no_name(kind, text, names):
    assert list(types(text, kind)) == names.split("|")
