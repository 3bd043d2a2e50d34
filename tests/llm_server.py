"""A provider on loopback that both official SDKs can call."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from reverie.llms import AnthropicLLM, OpenAILLM


class Raw(NamedTuple):
    status: int
    body: str = "{}"
    headers: tuple = ()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        server.keys.append(self.headers["authorization"] or self.headers["x-api-key"])
        reply = server.replies[min(len(server.requests), len(server.replies)) - 1]
        if reply is server.SILENCE:
            server.ending.wait()
            return
        if not isinstance(reply, Raw):
            reply = Raw(200, json.dumps(self.wrapped(reply if isinstance(reply, str) else json.dumps(reply))))
        self.send_response(reply.status)
        for header in [("content-type", "application/json"), *reply.headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    def wrapped(self, text):
        if self.path.endswith("/messages"):
            return {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 400, "output_tokens": 30}}
        return {"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": 400, "completion_tokens": 30}}

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """Gives `replies` in order, and then the last one again."""

    SILENCE, Raw = object(), Raw

    def __init__(self, sdk):
        super().__init__(("127.0.0.1", 0), Handler)
        self.sdk, self.url = sdk, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.replies, self.ending = [], [{"records": []}], threading.Event()
        self.keys = []

    def llm(self, **options):
        return {"openai": OpenAILLM, "anthropic": AnthropicLLM}[self.sdk]("small", base_url=self.url, **options)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request, monkeypatch):
    for name in "API_KEY", "BASE_URL", "AUTH_TOKEN":
        monkeypatch.delenv(f"{request.param.upper()}_{name}", raising=False)
    with Provider(request.param) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.ending.set()
        server.shutdown()


@pytest.fixture
def attended(open_memory):
    """Call it with an LLM for a handle whose jobs run only when the test says so."""
    return lambda llm, **options: open_memory(llm=llm, background=False, **options)
