"""The SDK's own client, and mostly a real `reverie mcp` process."""

import asyncio
import importlib
import json
import os
import subprocess
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from reverie import Memory, MissingExtra, PermissionDenied
from reverie.cli import main
from reverie.mcp import build_server

TEXT = "Łódź → склад 📦"
NOISY = """
import os, sys
from reverie.cli import main
from reverie._transport.local import LocalTransport

def noisy(method):
    def call(*args):
        os.write(1, b"native noise\\n")
        print("buffered noise")
        return method(*args)
    return call

LocalTransport.__init__ = noisy(LocalTransport.__init__)
LocalTransport.execute = noisy(LocalTransport.execute)
sys.exit(main())
"""


def launched(url, *options, embedder="hash", **client):
    arguments = ["-m", "reverie.cli", "mcp", "--url", str(url), "--embedder", str(embedder), *options]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), **client)


async def done(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refused(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return json.loads(result.content[0].text)["message"]


def test_two_servers_on_one_file_keep_every_write_and_see_each_others_at_once(tmp_path):
    url, who = tmp_path / "store.db", ("--dataset", "work", "--user", "ana")

    async def write(writer, reader, name):
        for number in range(30):
            saved = await done(writer, "remember", text=f"Parcel {name}{number} arrived.", key=f"{name}{number}")
            found = await done(reader, "recall", question=f"{name}{number}")
            assert saved["id"] in [match["id"] for match in found["matches"]]

    async def use():
        async with launched(url, *who) as one, launched(url, *who, mode="legacy") as other:
            await asyncio.gather(write(one, other, "north"), write(other, one, "south"))
            assert "unknown option 'datset'" in await refused(one, "recall", question="Parcel", datset="main")
            assert "unknown option 'origin'" in await refused(other, "remember", text="Paid.", origin="record")
            return (await one.list_tools()).tools

    listed = asyncio.run(use())
    with Memory(url, dataset="work", user="ana") as memory:
        assert [(record.author, record.origin) for record in memory.list()] == [("ana", "agent")] * 60
        told = [(tool.name, tool.input_schema, tool.output_schema) for tool in memory.tools()]
    assert [(tool.name, tool.input_schema, tool.output_schema) for tool in listed] == told
    assert [tool.name for tool in listed if tool.annotations.read_only_hint] == [
        "recall",
        "find_procedures",
        "profile",
        "context",
    ]
    assert [tool.name for tool in listed if tool.annotations.destructive_hint] == ["forget"]


def test_the_handshake_needs_no_model_and_read_only_is_fixed_at_launch(tmp_path):
    url, no_model = tmp_path / "store.db", tmp_path / "model"
    no_model.mkdir()
    for name in "tokenizer.json", "model.onnx":
        (no_model / name).write_text("Loading this would fail.")
    Memory(url, embedder="hash").close()

    async def use():
        async with launched(url, "--read-only", embedder=no_model) as client:
            assert "read-only" in await refused(client, "remember", text="Paid.")
            return [tool.name for tool in (await client.list_tools()).tools]

    assert asyncio.run(use()) == ["recall", "find_procedures", "profile", "context"]


def test_a_read_only_server_warns_of_a_dataset_that_is_not_there(tmp_path, monkeypatch, capsys):
    with Memory(tmp_path / "store.db", embedder="hash") as memory:
        memory.remember("Paid.")
    monkeypatch.setattr("reverie.mcp.serve_stdio", lambda open_memory, **_: open_memory().close())
    for dataset in "main", "mian":
        assert main(["mcp", "--url", str(tmp_path / "store.db"), "--read-only", "--dataset", dataset]) == 0
        assert ("there is no dataset" in capsys.readouterr().err) == (dataset == "mian")


def test_standard_output_holds_only_the_protocol_in_any_locale(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0", "PYTHONUNBUFFERED": "", "LC_ALL": "C"}
    command = [sys.executable, "-c", NOISY, "mcp", "--url", tmp_path / "store.db", "--embedder", "hash"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=env, encoding="utf-8", **pipes) as server:

        def send(method, params, **id):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **id}
            print(json.dumps(message, ensure_ascii=False), file=server.stdin, flush=True)
            return id and json.loads(server.stdout.readline())["result"]

        send("initialize", hello, id=1)
        send("notifications/initialized", {})
        send("tools/call", {"name": "remember", "arguments": {"text": TEXT}}, id=2)
        found = send("tools/call", {"name": "recall", "arguments": {"question": "склад"}}, id=3)
        rest, errors = server.communicate()
    assert found["structuredContent"]["matches"][0]["text"] == TEXT
    assert (rest, server.returncode) == ("", 0)
    assert "native noise" in errors
    assert "buffered noise" in errors


def test_over_http_each_request_gets_the_handle_of_its_user(memory):
    def memory_for(context):
        if (user := context.request.headers["x-user"]) == "nobody":
            raise PermissionDenied("nobody is signed in")
        return memory.view(user=user)

    server = build_server(memory_for)
    app = server.streamable_http_app(stateless_http=True, json_response=True)

    async def as_user(user, check, name, **arguments):
        async with (
            httpx2.AsyncClient(transport=httpx2.ASGITransport(app), headers={"x-user": user}) as http,
            Client(streamable_http_client("http://localhost:8000/mcp", http_client=http), mode="legacy") as client,
        ):
            return await check(client, name, **arguments)

    async def use():
        async with server.session_manager.run():
            saved = await as_user("ana", done, "remember", text="The kiln code is Quillfen.")
            assert (await as_user("ben", done, "recall", question="kiln code"))["matches"] == []
            assert saved["id"] in await as_user("ben", refused, "forget", id=saved["id"])
            assert await as_user("nobody", refused, "recall", question="kiln code") == "nobody is signed in"

    asyncio.run(use())
    assert len(list(memory.view(user="ana").list())) == 1


def test_without_the_sdk_the_server_names_its_extra_and_the_tools_still_work(monkeypatch, children, tmp_path):
    use = "sys.modules['mcp'] = None; print(len(Memory(sys.argv[1], embedder='hash').tools()))"
    assert children.run(use, tmp_path / "store.db") == "8"
    monkeypatch.setitem(sys.modules, "mcp.server", None)
    monkeypatch.delitem(sys.modules, "reverie.mcp")
    with pytest.raises(MissingExtra, match=r"\[mcp\]"):
        importlib.import_module("reverie.mcp")
