"""A coding agent over MCP: it mends datasets/shop, and calls an API with a key that it never has.

usage: python coding_agent.py datasets/shop OUT

The calls are those that a model would make. It needs `pip install mcp`.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

import portal


async def main(repo: str, out: str) -> None:
    port = portal.start()
    flags = ["--workspace", f"--repo={repo}", f"--out={out}", f"--secret=KEY@localhost:{port}"]
    command, env = ["-m", "atlas_sandbox", "mcp", *flags], os.environ | {"KEY": portal.SECRET}
    server = StdioServerParameters(command=sys.executable, args=command, env=env)
    async with Client(server) as client:

        async def shell(command: str) -> None:
            [reply] = (await client.call_tool("shell", {"command": command})).content
            assert isinstance(reply, TextContent)
            print(json.loads(reply.text)["stdout"].splitlines()[-1])

        await shell("pytest -q")
        edit = {"path": "prices.py", "old_text": "sum(prices[1:])", "new_text": "sum(prices)"}
        await client.call_tool("edit_file", edit)
        await shell("pytest -q")
        await shell('echo "The key in here is $KEY"')
        await shell(f'curl -H "Authorization: Bearer $KEY" host.sandbox.internal:{port}/api/me')


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
