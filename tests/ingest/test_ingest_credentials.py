"""A credential in a file is redacted whole, wherever the file is cut."""

import base64
import io
import json
import random
import textwrap

import pytest

from reverie import Memory

#: As long as a 4,096-bit key, and with as short a last line.
LINES = textwrap.wrap(base64.b64encode(random.Random(7).randbytes(2_362)).decode(), 64)
KEY = ["-----BEGIN RSA PRIVATE KEY-----", *LINES, "-----END RSA PRIVATE KEY-----"]
PEM = "\n".join(KEY)
ENCRYPTED = "\n".join([KEY[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,3F17F531", "", *KEY[1:]])
FILLER = "The pump is checked every week and nothing else happens here. " * 23

WITH_KEYS = {
    "notes.txt": f"Before.\n{PEM}\nAfterwards.\n",
    "encrypted.txt": f"{ENCRYPTED}\n\nAfterwards.\n",
    "coloured.log": "".join(f"\x1b[32m{line}\x1b[0m\n" for line in KEY) + "Afterwards.",
    "spaced.txt": "\n\n".join([*KEY, "Afterwards."]),
    "cut-off.txt": "\n".join([*KEY[:-2], "", "Afterwards."]),
    "guide.md": f"# Access\n\n```\n{PEM}\n```\n\nAfterwards.\n",
    "mail.md": "".join(f"> {line}\n" for line in KEY) + "\nAfterwards.\n",
    "client.py": "KEY = (\n" + "".join(f'    "{line}\\n"\n' for line in KEY) + ")\n\ndef f(): 'Afterwards.'\n",
    "client.js": "const k = " + " +\n".join(f'"{line}\\n"' for line in KEY) + ";\n// Afterwards.\n",
    "tls.yaml": "key: |\n" + textwrap.indent(PEM, "  ") + "\nnote: Afterwards.\n",
    "robot.json": json.dumps({"pem": PEM, "padding": FILLER, "note": "Afterwards."}),
    "lines.json": json.dumps([*KEY, "Afterwards."]),
    "log.jsonl": json.dumps(PEM) + '\n"Afterwards."\n',
    "hosts.csv": f'host,identity,note\nweb,"{PEM}",Afterwards.\n',
    "pasted.csv": "\n".join(["text", *KEY, "Afterwards."]),
    "page.html": f"<html><body><p>{'</p><p>'.join(KEY)}</p><p>Afterwards.</p></body></html>",
}
WITH_PASSWORDS = {
    "users.csv": "user,Password,room\nines,marigold,kept\nolaf,blue horse staple,kept\n",
    "stream": "user,password,room\n" + "".join(f"ines{n},marigold,kept {FILLER}\n" for n in range(160)),
    "legacy.tsv": "login\tpw\tPassword (old)\troom\nines\tmarigold\tblue horse staple\tkept\n",
    "settings.csv": "setting,value\nsmtp_password,marigold\nroom,kept\n",
    "wiki.md": "| User | Passwort | Room |\n|---|---|---|\n| ines | marigold | kept |\n",
    "users.json": json.dumps([{"user": "ines", "password": "blue horse staple", "room": "kept"}]),
    "app.yaml": "db:\n  password: blue horse staple\n  passphrase: >\n    marigold\n  room: kept\n",
    "app.ini": "[db]\npassword = marigold\nroom = kept\n",
    "prod.env": "export DB_PW=marigold\nMAILER_KEY='blue horse staple'\nX=marigold7Tulip9daisy\nROOM=kept\n",
    ".netrc": "machine kept login ines password marigold\n",
    "cut.txt": f"{'pump ' * 296}the password is marigold77 and {'pump ' * 30}kept\n",
    "break.txt": "The password for the boiler is\n\nmarigold77 and it is kept\n",
}


def stored(memory):
    return "\n".join(f"{record.text} {record.metadata}" for record in memory.list(status="all"))


@pytest.fixture(scope="module")
def shared_store():
    with Memory(":memory:", embedder="hash") as memory:
        yield memory


@pytest.fixture
def store(shared_store, request):
    return shared_store.view(dataset=f"files-{request.node.callspec.indices['name']}-{request.function.__name__[:20]}")


@pytest.mark.parametrize("name", WITH_KEYS)
def test_no_line_of_a_key_is_stored_and_what_follows_keeps_its_line(store, name):
    text = WITH_KEYS[name]
    [file] = store.ingest(io.StringIO(text), name=name).files
    assert "private-key" in file.redacted
    assert [line for line in LINES if line[:12] in stored(store)] == []
    [after] = [record for record in store.list() if "Afterwards." in record.text]
    assert after.metadata.get("last_line") in (None, text[: text.index("Afterwards.")].count("\n") + 1)


@pytest.mark.parametrize("name", WITH_PASSWORDS)
def test_a_value_is_redacted_for_its_name(store, name):
    assert store.ingest(io.StringIO(WITH_PASSWORDS[name]), name=name).files[0].redacted
    assert [word for word in ("marigold", "horse", "staple", "kept") if word in stored(store)] == ["kept"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("parse.py", 'if line == "-----BEGIN RSA PRIVATE KEY-----":\n    password = ask(user)'),
        ("limits.yaml", "password_min_length: 12\nmax_tokens: 4096\npassword: ${DB_PASSWORD}"),
        ("help.txt", "Reset your password\n\nOpen the settings page."),
    ],
)
def test_text_that_only_speaks_of_credentials_is_kept(store, name, text):
    store.ingest(io.StringIO(text), name=name)
    assert [record.text for record in store.list()] == [text]


def test_a_walk_skips_credential_files_and_one_that_is_named_is_redacted(memory, tmp_path):
    for name in "prod.env", "server.pem", "id_ed25519", "secrets.yaml", "secrets.md":
        (tmp_path / name).write_text(f"Keep these safe.\n{PEM}\n")
    assert [file.reason for file in memory.ingest(tmp_path).files] == [*["credentials"] * 2, None, *["credentials"] * 2]
    assert memory.ingest(tmp_path / "server.pem").files[0].redacted == ["private-key"]
    assert [line for line in LINES if line in stored(memory)] == []


def test_a_dataset_that_does_not_redact_keeps_the_file_as_it_is(memory):
    memory.policy(redact=False)
    memory.ingest(io.StringIO(WITH_PASSWORDS["users.csv"]), name="users.csv")
    assert "marigold" in stored(memory)
