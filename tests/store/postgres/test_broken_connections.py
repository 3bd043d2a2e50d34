"""Restarts and cuts never cost an acknowledged write or make a duplicate."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from uuid import uuid4

import psycopg
import pytest

from reverie import OutcomeUnknown, StoreUnavailable
from reverie._store.postgres import connection


@pytest.fixture
def schema():
    return f"test_{uuid4().hex}"


@pytest.fixture
def url(own_server, schema):
    return f"{own_server.url}&schema={schema}"


def texts(memory):
    return sorted(record.text for record in memory.list())


class Cutter:
    """Passes connections on to the server, and cuts the next one that commits: "before" it arrives or "after"."""

    def __init__(self, server, schema):
        self.cut, self.stay_down, self._down = None, False, False
        self._target = str(server.folder / ".s.PGSQL.5432")
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres?schema={schema}&sslmode=disable&gssencmode=disable"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                if self._down:
                    client.close()
                    continue
                server = socket.socket(socket.AF_UNIX)
                server.connect(self._target)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink):
        with source, suppress(OSError):
            while data := source.recv(65536):
                if self.cut == ("after" if source.family == socket.AF_UNIX else "before") and b"COMMIT\0" in data:
                    self.cut, self._down = None, self.stay_down
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def cutter(own_server, schema):
    cutter = Cutter(own_server, schema)
    with cutter.listener:
        yield cutter
        with suppress(OSError):
            cutter.listener.shutdown(socket.SHUT_RDWR)


def test_a_commit_whose_answer_was_lost_is_reported_as_done(cutter, connect):
    memory = connect(cutter.url)
    cutter.cut = "after"
    saved = memory.remember("Said once.", kind="message")
    assert cutter.cut is None
    assert [record.id for record in memory.list()] == [saved.id]


def test_a_commit_that_never_arrived_can_be_repeated(cutter, connect):
    memory = connect(cutter.url)
    cutter.cut = "before"
    with pytest.raises(StoreUnavailable, match="nothing was written"):
        memory.remember("Said once.", kind="message")
    memory.remember("Said once.", kind="message")
    assert texts(memory) == ["Said once."]


def test_a_commit_that_cannot_be_settled_is_not_called_retryable(cutter, connect, memory, monkeypatch):
    monkeypatch.setattr(connection, "SETTLE_SECONDS", 0)
    doubting = connect(cutter.url)
    cutter.cut, cutter.stay_down = "after", True
    with pytest.raises(OutcomeUnknown) as caught:
        doubting.remember("Said once.", kind="message")
    assert not caught.value.retryable
    assert texts(memory) == ["Said once."]


def test_a_restart_between_calls_goes_unnoticed(own_server, memory):
    memory.remember("Before.")
    own_server.stop()
    own_server.start()
    memory.remember("Then.")
    assert texts(memory) == ["Before.", "Then."]


def test_a_stopped_server_is_a_retryable_error(own_server, memory):
    memory.remember("Before.")
    own_server.stop()
    try:
        for call in (memory.remember, memory.recall):
            with pytest.raises(StoreUnavailable):
                call("During.")
    finally:
        own_server.start()
    assert texts(memory) == ["Before."]


def test_crashes_under_load_keep_exactly_the_acknowledged_writes(own_server, memory):
    acknowledged, progress, done = [], threading.Semaphore(0), threading.Event()

    def write(writer):
        for number in count():
            try:
                memory.remember(text := f"Message {number} of writer {writer}.", kind="message")
                acknowledged.append(text)
                progress.release()
            except StoreUnavailable:
                done.wait(0.05)
            if done.is_set():
                return

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write, writer) for writer in range(3)]
        try:
            for _ in range(3):
                wanted = len(acknowledged) + 10
                while len(acknowledged) < wanted:
                    assert progress.acquire(timeout=120)
                own_server.stop()
                own_server.start()
        finally:
            done.set()
    for writer in writers:
        writer.result()
    assert texts(memory) == sorted(acknowledged)


def test_a_deadlock_is_retryable_and_writes_nothing(own_server, schema, memory):
    notes = [{"text": "Second.", "dataset": name} for name in ("a", "b")]
    memory.remember_many([{**note, "text": "First."} for note in notes])
    with ThreadPoolExecutor(1) as pool, psycopg.connect(own_server.url) as rival:
        # The rival closes the circle inside the server, as soon as the writer waits, and never checks for it itself.
        rival.execute(f"SET deadlock_timeout = '1h'; SELECT FROM {schema}.datasets WHERE name = 'b' FOR UPDATE")
        writing = pool.submit(memory.remember_many, notes)
        rival.execute(
            f"""DO $$ BEGIN
                WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.005); END LOOP;
                PERFORM FROM {schema}.datasets WHERE name = 'a' FOR UPDATE;
            END $$"""
        )
        with pytest.raises(StoreUnavailable, match="deadlock"):
            writing.result()
    assert [saved.outcome for saved in memory.remember_many(notes)] == ["added", "added"]
