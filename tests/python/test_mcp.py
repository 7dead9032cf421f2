"""MCP's own SDK, at the newest revision and an earlier one, over both transports."""

import asyncio
import os
import socket
import subprocess

import httpx2
import mayfly
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from support import eventually

TOKEN = {"Authorization": f"Bearer {os.environ['MAYFLY_TOKEN']}"}
MODES = {"auto": "2026-07-28", "legacy": "2025-11-25"}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    without_token = {name: value for name, value in os.environ.items() if "TOKEN" not in name}
    command = ["mayfly", "mcp", "--listen", address, "--image", "python"]
    with subprocess.Popen(command, env=without_token, stderr=subprocess.PIPE) as server:
        assert b"serving" in server.stderr.readline()
        yield f"http://{address}/mcp"
        server.terminate()


def over_http(url, mode, headers=TOKEN):
    web = httpx2.AsyncClient(headers=headers, timeout=600)
    return Client(streamable_http_client(url, http_client=web), mode=mode)


async def said(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text.strip()


@pytest.mark.parametrize("mode", MODES)
def test_on_standard_input(mode):
    async def talk():
        server = StdioServerParameters(
            command="mayfly", args=["mcp", "--image", "python"], env=dict(os.environ)
        )
        async with Client(stdio_client(server), mode=mode) as client:
            assert client.protocol_version == MODES[mode] and "no network" in client.instructions
            assert "create_sandbox" not in [each.name for each in (await client.list_tools()).tools]
            assert await said(client, "run_code", code="6 * 7") == "42"

    asyncio.run(talk())


@pytest.mark.parametrize("mode", MODES)
def test_the_main_story_over_http(url, mode):
    async def talk():
        async with over_http(url, mode) as client:
            assert client.protocol_version == MODES[mode]
            tools = {each.name: each for each in (await client.list_tools()).tools}
            assert tools["run_code"].input_schema["required"] == ["sandbox", "code"]
            own = {"sandbox": await said(client, "create_sandbox")}
            await said(client, "run_code", code="x = 42", **own)
            await said(client, "take_snapshot", name="first", **own)
            await said(client, "run_code", code="x = 0", **own)
            assert "is missing" in await said(client, "run_code", code="x")

        async with over_http(url, mode) as client:
            await said(client, "restore_snapshot", name="first", **own)
            assert await said(client, "run_code", code="x", **own) == "42"

            call = asyncio.create_task(said(client, "run_command", command="sleep 999", **own))
            while await said(client, "run_command", command="pgrep -c sleep; true", **own) == "0":
                await asyncio.sleep(0.1)
            call.cancel()
            while await said(client, "run_command", command="pgrep -c sleep; true", **own) == "1":
                await asyncio.sleep(0.1)

        stranger = {"Authorization": f"Bearer {os.environ['NARROW_TOKEN']}"}
        async with over_http(url, mode, stranger) as client:
            assert "NameError" in await said(client, "run_code", code="x", **own)
            assert "has no" in await said(client, "restore_snapshot", name="first", **own)
            await said(client, "reset_sandbox", **own)
        return own["sandbox"]

    handle = asyncio.run(asyncio.wait_for(talk(), 900))

    eventually(lambda: len(mayfly.Client().sessions({"mcp-sandbox": handle})) == 1)


def test_what_http_refuses(url):
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": META}}
    headers = {**TOKEN, "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/list"}
    future = {**listing, "params": {"_meta": {**META, next(iter(META)): "2099-01-01"}}}

    def outcome(body=listing, **changes):
        reply = httpx2.post(url, json=body, headers=headers | changes)
        return reply.status_code, reply.json().get("error", {}).get("code")

    assert outcome() == (200, None)
    assert outcome(Authorization="Bearer wrong")[0] == outcome(Authorization="")[0] == 401
    assert outcome(Origin="https://site.test")[0] == 403
    assert outcome(**{"Mcp-Method": "tools/call"}) == (400, -32020)
    assert outcome(future, **{"MCP-Protocol-Version": "2099-01-01"}) == (400, -32022)
    assert outcome({**listing, "method": "ping"}, **{"Mcp-Method": "ping"}) == (404, -32601)
    assert outcome([]) == (400, -32600)
    assert httpx2.post(url, content=bytes(65 << 20), headers=headers).status_code == 413
    assert httpx2.get(url, headers=headers).status_code == 405
