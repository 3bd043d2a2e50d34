"""MCP over streamable HTTP, with the SDK's own client."""

import asyncio
import json

import httpx2
import pytest
from http_server import Listener
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from served import bearer

from reverie.server import create_app


@pytest.fixture(params=["auto", "legacy"])
def call(request, sqlite_store):
    """Each call has a connection and an app of its own, as it might behind a load balancer."""

    async def talk(url, headers, tool, arguments):
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=request.param) as mcp,
        ):
            return await mcp.call_tool(tool, arguments) if tool else (await mcp.list_tools()).tools

    def call(key, tool=None, view=None, **arguments):
        headers = bearer(key) | ({"Reverie-View": json.dumps(view)} if view else {})
        with listener.serving(create_app(sqlite_store)) as url:
            return asyncio.run(talk(url, headers, tool, arguments))

    with Listener() as listener:
        yield call


def test_the_tools_act_as_the_keys_user(call, sqlite_store):
    ana, ben = map(sqlite_store.access.keys.create, ["ana", "ben"])
    assert not call(ana, "remember", text="The kiln is in Łódź → склад 📦.").is_error
    assert "Łódź → склад 📦" in call(ana, "recall", question="Where is the kiln?").content[0].text
    for view in (None, {"dataset": "ana/main"}):
        assert "Łódź" not in call(ben, "recall", view, question="Where is the kiln?").content[0].text
    assert [record.author for record in sqlite_store.list(dataset="ana/main")] == ["ana"]


def test_a_view_chooses_the_dataset_and_a_read_only_key_gets_no_tool_that_writes(call, sqlite_store):
    call(sqlite_store.access.keys.create("ana"), "remember", {"dataset": "acme"}, text="The kiln is hot.")
    assert [dataset.name for dataset in sqlite_store.datasets()] == ["acme"]
    reader = sqlite_store.access.keys.create("ana", read_only=True)
    assert {tool.annotations.read_only_hint for tool in call(reader)} == {True}
    assert call(reader, "remember", text="The kiln is cold.").is_error
