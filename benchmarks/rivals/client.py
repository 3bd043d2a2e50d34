"""How a system under test reaches the stand-in. It needs only the standard library."""

import json
import os
import threading
from array import array
from http.client import HTTPConnection

from benchmarks.rivals.systems import DIMENSIONS

PORT = int(os.environ["STAND_IN_PORT"])
URL = f"http://127.0.0.1:{PORT}/v1"

_connection = HTTPConnection("127.0.0.1", PORT)
_lock = threading.Lock()


def post(path: str, value: object) -> bytes:
    with _lock:
        _connection.request("POST", path, json.dumps(value))
        return _connection.getresponse().read()


def packed_vectors(texts: list[str], *, query: bool = False) -> bytes:
    return post("/query-vectors" if query else "/vectors", list(texts))


def vectors(texts: list[str]) -> list[list[float]]:
    flat = array("f", packed_vectors(texts)).tolist()
    return [flat[start : start + DIMENSIONS] for start in range(0, len(flat), DIMENSIONS)]


def model_seconds() -> float:
    """How long the stand-in has spent so far on vectors that it did not have."""
    return json.loads(post("/model-seconds", None))
