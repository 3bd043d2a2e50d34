"""A model server on loopback: cached vectors, and an LLM that at once gives the least answer that is valid."""

import json
import re
import threading
import time
from base64 import b64encode
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from reverie.embedders import Embedder

# mem0 stores only what its LLM gives back, so it gets each new message back as a memory.
_MEM0_MESSAGES = re.compile(r"## New Messages\n(.*?)\n+## Observation Date", re.DOTALL)
_LEAST = {"string": "none", "number": 0.5, "integer": 0, "boolean": True, "array": [], "null": None}


class StandIn(ThreadingHTTPServer):
    """The questions are known in advance and get the model's query prefix, which not every system could ask for."""

    def __init__(self, embedder: Embedder, questions: Iterable[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._embedder = embedder
        self._lock = threading.Lock()
        questions = list(questions)
        self._vectors = dict(zip(questions, embedder.embed(questions, query=True), strict=True))
        self._model_seconds = 0.0
        self._prompts: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def vectors(self, texts: list[str], *, query: bool = False) -> np.ndarray:
        with self._lock:
            if missing := [text for text in texts if text not in self._vectors]:
                started = time.perf_counter()
                self._vectors.update(zip(missing, self._embedder.embed(missing, query=query), strict=True))
                self._model_seconds += time.perf_counter() - started
        return np.array([self._vectors[text] for text in texts], dtype=np.float32)

    def take_prompts(self) -> list[str]:
        """What the LLM was sent since this was last called."""
        prompts, self._prompts = self._prompts, []
        return prompts

    def answer(self, path: str, request: dict) -> object:
        match path:
            case "/vectors":
                return self.vectors(request).tobytes()
            case "/query-vectors":
                return self.vectors(request, query=True).tobytes()
            case "/v1/embeddings":
                return self._embeddings(request)
            case "/v1/chat/completions":
                return self._completion(request)
            case "/model-seconds":
                return self._model_seconds
        raise LookupError(f"The stand-in does not serve {path}.")

    def _embeddings(self, request: dict) -> dict:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        packed = request.get("encoding_format") == "base64"
        data = [
            {"object": "embedding", "index": n, "embedding": b64encode(row).decode() if packed else row.tolist()}
            for n, row in enumerate(self.vectors(texts))
        ]
        usage = {"prompt_tokens": 0, "total_tokens": 0}
        return {"object": "list", "model": request["model"], "data": data, "usage": usage}

    def _completion(self, request: dict) -> dict:
        prompt = "\n".join(str(message["content"]) for message in request["messages"])
        schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
        self._prompts.append(prompt + (json.dumps(schema) if schema else ""))
        if schema:
            content = json.dumps(least(schema, schema.get("$defs", {})))
        elif new := _MEM0_MESSAGES.search(request["messages"][-1]["content"]):
            texts = re.split(r"(?:^|\n)user: ", new[1])[1:]
            content = json.dumps({"memory": [{"text": text} for text in texts]})
        else:
            content = _LEAST["string"]
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        reply = {"id": "0", "object": "chat.completion", "created": 0, "model": request["model"]}
        return {**reply, "choices": [choice], "usage": usage}


def least(schema: dict, definitions: dict) -> object:
    """The smallest value that fits a JSON schema."""
    if "default" in schema:
        return schema["default"]
    if "$ref" in schema:
        return least(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return least(schema["anyOf"][-1], definitions)
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {name: least(field, definitions) for name, field in schema.get("properties", {}).items()}
    return _LEAST[schema["type"]]


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    # Otherwise each reply's body waits 40 ms for its headers to be acknowledged.
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        answer = self.server.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        packed = isinstance(answer, bytes)
        body = answer if packed else json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream" if packed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
