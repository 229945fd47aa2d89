"""MCP over streamable HTTP, with the protocol's own client."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, ClientSession
from mcp.client.streamable_http import streamable_http_client

from harness import AMPLE_S, FOREVER


def transport(served, headers=()):
    http = httpx2.AsyncClient(headers=served.headers | dict(headers), timeout=AMPLE_S)
    return streamable_http_client(f"{served.url}/mcp", http_client=http)


@asynccontextmanager
async def connected(served):
    async with transport(served) as streams, ClientSession(*streams) as client:
        await client.initialize()
        yield client


async def run(client, code, **arguments):
    reply = await client.call_tool("run_python", {"code": code, **arguments})
    return json.loads(reply.content[0].text)


async def test_each_client_has_a_session_of_its_own_until_it_leaves(served):
    async with connected(served) as first, connected(served) as second:
        assert [tool.name for tool in (await first.list_tools()).tools] == [
            "run_python",
            "reset_python",
        ]
        await run(first, "x = 6")
        assert (await run(second, "'x' in dir()"))["result"] is False
        assert (await run(first, "x * 7"))["result"] == 42
        assert served.metric("sessions") == 2
    await asyncio.to_thread(served.wait_for, sessions=0)
    assert served.metric("requests_total", route="/mcp", method="DELETE", code="204") == 2


async def test_a_cancelled_call_gives_up_its_turn(serve):
    served = serve("--timeout=600")
    async with connected(served) as client:
        call = asyncio.create_task(run(client, FOREVER))
        await asyncio.to_thread(served.wait_for, running=1)
        call.cancel()
        await asyncio.to_thread(served.wait_for, running=0)
        assert (await run(client, "2"))["result"] == 2


async def test_callers_of_the_stateless_revision_are_kept_apart_and_out_of_the_log(serve):
    served = serve("-vv")
    async with (
        Client(transport(served)) as first,
        Client(transport(served, {"Atlas-Caller": "second"})) as second,
    ):
        assert first.protocol_version >= "2026-07-28"
        await run(first, "x = 6; open('confidential.txt', 'w').write('.')", session="confidential")
        assert (await run(first, "x * 7", session="confidential"))["result"] == 42
        assert (await run(first, "'x' in dir()"))["result"] is False
        assert (await run(second, "'x' in dir()", session="confidential"))["result"] is False
        assert [len((await it.list_resources()).resources) for it in (first, second)] == [1, 0]
    assert "/mcp" in served.log() and "confidential" not in served.log()
