import base64
import json
import time

import pytest

from reverie._text.redaction.redact import redact, redact_json

BODY = "aB3dE6gH9j" * 4
PEM = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}"
SECRETS = [
    ("{}", "sk-" + BODY, "openai-key"),
    ("{}", "sk-" + "proj-" + BODY, "openai-key"),
    ("{}", "sk-" + "ant-api03-" + BODY, "anthropic-key"),
    ("{}", "AK" + "IA" + "Q7" * 8, "aws-key"),
    ("{}", "gh" + "p_" + BODY, "github-token"),
    ("{}", "xo" + "xb-123-" + BODY, "slack-token"),
    ("{}", "AI" + "za" + BODY, "google-key"),
    ("{}", "sk_" + "live_" + BODY, "stripe-key"),
    ("{}", "ey" + f"J{BODY}.{BODY}.{BODY}", "jwt"),
    ("{}", PEM + "\n-----END RSA " + "PRIVATE KEY-----", "private-key"),
    ("{}", PEM, "private-key"),
    ("Authorization: Bearer {}", BODY, "bearer-token"),
    ("Authorization: Basic {}", base64.b64encode(b"mia:kites").decode(), "basic-auth"),
    ("postgresql://mia:{}@db.example/app", "ki@tes", "url-password"),
    ("DB_PASSWORD={}", "kites", "password"),
    ("?user=mia&password={}&page=2", "kites", "password"),
    ("the password is {}.", "kites42", "password"),
    ("the password for the guest wifi is {}", "kites42!", "password"),
    ("password: '{}'", "two red kites", "password"),
    ('"api_key": "{}"', BODY, "api-key"),
    ("client_secret = {}", BODY, "secret"),
]


@pytest.mark.parametrize(("frame", "secret", "kind"), SECRETS, ids=[kind for *_, kind in SECRETS])
def test_a_credential_is_replaced_once_in_prose_and_in_json(frame, secret, kind):
    text, clean = (f"Note\n{frame.format(value)} and so on" for value in (secret, f"[REDACTED:{kind}]"))
    assert redact(text) == (clean, [kind])
    assert redact(clean) == (clean, [])
    assert json.loads(redact(json.dumps({"note": text}))[0]) == {"note": clean}


@pytest.mark.parametrize(
    "text",
    [
        "The password policy is strict, and the token expired.",
        "The password is stored in the vault.",
        "Password: required",
        "The secret is patience.",
        "Commit " + "3f9a" * 10 + " closes SEC-2417 for 123e4567-e89b-12d3-a456-426614174000.",
        "The token is in auth/token.py, and the API key is /etc/app/key2.txt.",
        "password=${DB_PASSWORD} api_key=os.environ['KEY'] max_token=4096",
        "Basic understanding of bearer instruments helps the task-force-for-everything-else.",
        "See https://example.org:8443/a@b and ssh://git@example.org/x.",
        '{"next_page_token": "abc123def456", "password": null,  "n": 1.50}',
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redact(text) == (text, [])


def test_json_stays_json_when_a_secret_is_a_number_or_has_escapes():
    clean, kinds = redact(json.dumps({"password": 481516, "db": {"pwd": 'a"b\\c'}}))
    assert json.loads(clean) == {"password": "[REDACTED:password]", "db": {"pwd": "[REDACTED:password]"}}
    assert kinds == ["password"]


def test_metadata_is_redacted_in_a_copy():
    metadata = {"apiKey": BODY, "log": ["gh" + "p_" + BODY], "n": 3, "password": True}
    clean = {"apiKey": "[REDACTED:api-key]", "log": ["[REDACTED:github-token]"], "n": 3, "password": True}
    assert redact_json(metadata) == (clean, ["api-key", "github-token"])
    assert metadata["apiKey"] == BODY


@pytest.mark.parametrize(
    "unit",
    [
        "sk-",
        "eyJ",
        "://a:",
        "token=",
        'password="',
        "bearer ",
        PEM[:31],
        "a key ",
        "curl -u ",
        "密码是",
        "ab_",
        "a,password\n",
        "pass,",
        "insert into a(pwd) values(",
    ],
)
def test_repetitive_text_takes_linear_time(unit):
    start = time.process_time()
    redact(unit * (50_000 // len(unit)))
    assert time.process_time() - start < 3
