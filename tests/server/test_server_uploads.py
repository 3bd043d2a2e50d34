import pytest
from served import client, refusal


@pytest.fixture
def http(sqlite_store):
    return client(sqlite_store, max_upload_bytes=5_000)


def stored(memory, **options):
    return [(record.source, record.text) for record in memory.view(user="ana").list(**options)]


def test_a_raw_body_is_a_file_and_sending_it_again_changes_nothing(http, sqlite_store):
    options = {"name": "kiln.md", "dataset": "docs", "categories": '["pottery"]', "verified": "true"}
    replies = [http.post("/v1/ingest", params=options, content="It fires at noon.").json() for _ in range(2)]
    assert [reply["files"][0]["outcome"] for reply in replies] == ["added", "unchanged"]
    assert stored(sqlite_store, dataset="docs", categories="pottery") == [("kiln.md", "It fires at noon.")]


def test_a_form_holds_several_files_and_one_that_cannot_be_read_is_reported(http, sqlite_store):
    files = [("file", ("a.txt", b"One.")), ("file", ("b.pdf", b"%PDF-1.7 broken")), ("file", ("Łódź.txt", b"Two."))]
    reply = http.post("/v1/ingest", files=files, data={"scope": "/papers"}).json()
    assert [file["outcome"] for file in reply["files"]] == ["added", "failed", "added"]
    assert stored(sqlite_store, scope="/papers") == [("a.txt", "One."), ("Łódź.txt", "Two.")]


def test_a_name_that_is_a_path_on_the_server_is_only_a_label(http, sqlite_store, tmp_path):
    (path := tmp_path / "own.txt").write_text("The server's own file.")
    http.post("/v1/ingest", files={"file": (str(path), b"Sent.")})
    http.post("/v1/ingest", params={"source": path.as_uri()}, content="Sent too.")
    assert stored(sqlite_store) == [(str(path), "Sent."), (path.as_uri(), "Sent too.")]
    assert path.read_text() == "The server's own file."


@pytest.mark.parametrize(
    "sent",
    [
        {"json": {"path": "notes.md"}},
        {"params": {"name": "a.txt", "path": "notes.md"}, "content": "Hi"},
        {"params": {"name": "a.txt", "url": "notes.md"}, "content": "Hi"},
        {"params": {"name": "a.txt", "pinned": "yes"}, "content": "Hi"},
        {"params": {"name": "a.txt", "encoding": "rot13"}, "content": "Hi"},
        {"params": [("name", "a.txt"), ("name", "b.txt")], "content": "Hi"},
        {"files": {"other": ("a.txt", b"Hi")}},
        {"files": {"file": (None, b"notes.md")}},
        {"files": [("file", ("a.txt", b"Hi")), ("file", ("b.txt", b"Ho"))], "data": {"name": "c.txt"}},
        {"headers": {"Content-Type": "multipart/form-data"}, "content": "Hi"},
        {"headers": {"Content-Type": "multipart/form-data; boundary=b"}, "content": "Hi"},
    ],
)
def test_an_upload_that_does_not_fit_stores_nothing(http, sqlite_store, sent):
    assert refusal(http.post("/v1/ingest", **sent)) == (400, "invalid_input")
    assert stored(sqlite_store) == []


def test_a_form_over_the_limit_is_refused(http):
    assert refusal(http.post("/v1/ingest", files={"file": ("a.txt", b"a" * 5_000)})) == (413, "too_large")


def upload(http, text, key, **options):
    return http.post(
        "/v1/ingest", params={"source": "fares.txt", **options}, content=text, headers={"Idempotency-Key": key}
    )


def test_a_retried_upload_gets_its_first_reply_and_changes_nothing(http, sqlite_store):
    first = upload(http, "A ticket costs 4 euros.", "one").json()
    upload(http, "A ticket costs 5 euros.", "two")
    assert upload(http, "A ticket costs 4 euros.", "one").json() == first
    assert stored(sqlite_store) == [("fares.txt", "A ticket costs 5 euros.")]
    sqlite_store.view(user="ana").forget(source="fares.txt")
    assert upload(http, "A ticket costs 4 euros.", "one").json() == first
    assert stored(sqlite_store, status="all") == []


def test_a_retried_form_is_known_whatever_its_boundary_and_its_files_may_share_a_name(http, sqlite_store):
    sent = {"files": [("file", ("a.txt", b"Hi")), ("file", ("a.txt", b"Ho"))], "headers": {"Idempotency-Key": "one"}}
    first = http.post("/v1/ingest", **sent).json()
    assert stored(sqlite_store) == [("a.txt", "Hi"), ("a.txt", "Ho")]
    sqlite_store.view(user="ana").forget(dataset="main")
    assert (http.post("/v1/ingest", **sent).json(), stored(sqlite_store)) == (first, [])


def test_a_key_that_is_used_for_another_upload_is_refused(http, sqlite_store):
    upload(http, "A ticket costs 4 euros.", "one")
    assert refusal(upload(http, "A ticket costs 5 euros.", "one")) == (409, "conflict")
    assert refusal(upload(http, "A ticket costs 4 euros.", "one", scope="/ferry")) == (409, "conflict")
    assert stored(sqlite_store, status="all") == [("fares.txt", "A ticket costs 4 euros.")]


def test_a_step_that_a_remote_handle_sends_again_after_a_forget_writes_nothing(http, sqlite_store):
    step = {"filing": {"source": "fares.txt"}, "passages": [{"text": "A ticket costs 4 euros.", "turn": 1}]}
    first = http.post("/v1/documents/put", json=step, headers={"Idempotency-Key": "one"}).json()
    assert sqlite_store.view(user="ana").forget(source="fares.txt") == 1
    assert http.post("/v1/documents/put", json=step, headers={"Idempotency-Key": "one"}).json() == first
    assert stored(sqlite_store, status="all") == []
