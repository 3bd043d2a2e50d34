"""`reverie serve` as a process."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from served import process, refusal

from reverie import Memory
from reverie.cli import main

#: A write says that it has begun, and goes on only once the server has stopped taking connections.
SLOW_WRITES = """
import threading, uvicorn, reverie._write.remember as module
stopping, write, shutdown = threading.Event(), module.write, uvicorn.Server.shutdown
module.write = lambda *args: (print("writing", flush=True), stopping.wait(), write(*args))[-1]
uvicorn.Server.shutdown = lambda *args, **options: (stopping.set(), shutdown(*args, **options))[-1]
"""


def test_a_shutdown_finishes_the_write_under_way_and_the_log_holds_no_text_or_key(tmp_path):
    with Memory(url := str(tmp_path / "store.db"), embedder="hash") as memory:
        key = memory.access.keys.create("ana")
        options = "--allow-host", "memory.example", "--max-body", "1"
        with process(url, key, *options, prelude=SLOW_WRITES) as (child, http), ThreadPoolExecutor() as pool:
            assert http.get(f"/ready?{key}", headers={"Host": "memory.example"}).status_code == 200
            assert refusal(http.post("/v1/remember", content=b" " * 1_000_001)) == (413, "too_large")
            http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "Quillfen", "params": {"Quillfen": key}})
            writing = pool.submit(http.post, "/v1/remember", json={"text": "Quillfen"})
            assert child.stdout.readline() == "writing\n"
            child.send_signal(signal.SIGTERM)
            [saved] = writing.result().json()
            log = "".join(child.communicate(timeout=120))
        assert child.returncode == 0
        assert memory.get(saved["id"]).text == "Quillfen"
    assert "/v1/remember 200" in log
    assert "Quillfen" not in log
    assert key[-64:] not in log


@pytest.mark.parametrize("options", [["--user", "ana"], ["--allow-origin", "*"], ["--port", "70000"], ["--rate", "-1"]])
def test_wrong_options_are_one_line_and_start_nothing(options, capsys):
    assert main(["serve", *options]) != 0
    assert capsys.readouterr().err.count("\n") == 1
