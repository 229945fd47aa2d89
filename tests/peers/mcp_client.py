"""Drives the server with the protocol's own Python client. The arguments are its command line."""

import asyncio
import base64
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()

        async def run(code):
            return await client.call_tool("run_python", {"code": code})

        async def answer(code):
            return json.loads((await run(code)).content[0].text)["result"]

        python, reset = (await client.list_tools()).tools
        assert (python.name, reset.name) == ("run_python", "reset_python")
        assert "pandas" in python.description and "issues.jsonl" in python.description

        await run("count = len(open('issues.jsonl').readlines())")
        assert await answer("count + 1") == 14

        figure = (await run("import matplotlib.pyplot as plt\nplt.plot([1, 2])")).content[1]
        assert figure.mime_type == "image/png"
        assert base64.b64decode(figure.data).startswith(b"\x89PNG")

        assert (await run("1 / 0")).is_error
        assert (await client.call_tool("run_python", {"kode": "1"})).is_error

        await client.call_tool("reset_python")
        assert await answer("import os\n['count' in dir(), os.path.exists('issues.jsonl')]") == [
            False,
            True,
        ]


asyncio.run(main())
