"""A write that was made under an idempotency key in format 1, and is sent again after the upgrade."""

import shutil
import sqlite3
from contextlib import closing

from sample_store import CHAT, HERE, opened
from starlette.testclient import TestClient

from reverie.server import Settings, create_app

BODY = {"session": "call", "messages": [{"role": "user", "content": "Hello"}]}
REPLY = '["97312150-9ce8-4147-bd26-08109318e950"]'
#: The row that the release of format 1 stored for BODY, sent by admin with the key "one".
ATTEMPT = "x'A28EE23A193069A774E0C7E4B17B4C81', x'EA4359E44700B3743E4D5680A003DD06', 1906545600000000, NULL, 2, 1"


def test_a_retry_gets_the_first_reply_and_writes_nothing(tmp_path):
    file = shutil.copy(HERE / "format-1" / "store.sqlite", tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(f"INSERT INTO attempts VALUES ({ATTEMPT})")
        database.execute("INSERT INTO replies VALUES (2, 1, ?)", [REPLY])
    with opened(file) as memory:
        app = create_app(memory, Settings(rate=0, authenticate={"secret": "admin"}.get))
        headers = {"Authorization": "Bearer secret", "Idempotency-Key": "one"}
        client = TestClient(app, base_url="http://localhost", headers=headers)
        assert client.post("/v1/sessions/add", json=BODY).text == REPLY
        assert memory.session("call").messages() == CHAT
        assert client.post("/v1/remember", json={"text": "Another write."}).status_code == 409
