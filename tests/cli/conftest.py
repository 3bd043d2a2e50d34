import io
import json
import sys
from dataclasses import dataclass

import pytest

from reverie.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str


class Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


class Cli:
    """Runs the command line in this process. `stdin` is piped in, and `typed` comes from a terminal."""

    def __init__(self, capsys, monkeypatch):
        self._capsys = capsys
        self._monkeypatch = monkeypatch

    def __call__(self, *arguments, stdin=b"", typed=None):
        stream = io.TextIOWrapper(io.BytesIO(stdin)) if typed is None else Keyboard(io.BytesIO(typed))
        self._monkeypatch.setattr(sys, "stdin", stream)
        status = main([str(argument) for argument in arguments])
        return Result(status, *self._capsys.readouterr())

    def ok(self, *arguments, **streams):
        result = self(*arguments, **streams)
        assert (result.status, result.err) == (0, "")
        return result.out

    def json(self, *arguments, **streams):
        return json.loads(self.ok("--json", *arguments, **streams))

    def error(self, *arguments, status=1, **streams):
        result = self(*arguments, **streams)
        assert (result.status, result.out) == (status, "")
        [line] = result.err.splitlines()
        assert line.startswith("error: ")
        return line

    def remember(self, *arguments, **streams):
        return self.json("remember", *arguments, **streams)["id"]

    def texts(self, *arguments):
        return [record["text"] for record in self.json("list", *arguments)]


@pytest.fixture
def store(tmp_path, monkeypatch):
    path = tmp_path / "own.db"
    monkeypatch.setenv("REVERIE_URL", str(path))
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    return path


@pytest.fixture
def broken_model(tmp_path):
    """A folder that passes for a model until it is first asked for a vector."""
    folder = tmp_path / "model"
    folder.mkdir()
    for name in "tokenizer.json", "model.onnx":
        (folder / name).write_text("damaged")
    return folder


@pytest.fixture
def cli(store, capsys, monkeypatch):
    return Cli(capsys, monkeypatch)
