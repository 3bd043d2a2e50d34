"""An app on a test's store, reached in this process or as a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import islice

import httpx2
from starlette.testclient import TestClient

from reverie.server import Settings, create_app


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def client(memory, user="ana", **settings):
    """A client of a new app, with a new key of this user's."""
    app = create_app(memory, Settings.of(**{"rate": 0, **settings}))
    return TestClient(app, base_url="http://localhost", headers=user and bearer(memory.access.keys.create(user)))


def refusal(reply):
    """The status and code of a reply, which must have the shape of every error."""
    assert reply.headers["Content-Type"] == "application/json"
    [(name, error)] = reply.json().items()
    assert (name, sorted(error)) == ("error", ["code", "message"])
    assert error["message"]
    return reply.status_code, error["code"]


@contextmanager
def process(url, key, *options, prelude=""):
    """`reverie serve` on a free port, and a client of it. The prelude is Python that it runs first."""
    program = f"{prelude}\nimport sys, reverie.cli\nsys.exit(reverie.cli.main())"
    command = [sys.executable, "-c", program, "serve", "--url", url, "--port", "0", "--embedder", "hash", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            said = "".join(islice(child.stdout, 1))
            assert said.startswith("serving http://127.0.0.1:"), child.stderr.read()
            with httpx2.Client(base_url=said.split()[1], headers=bearer(key), timeout=120, trust_env=False) as http:
                yield child, http
        finally:
            child.kill()
