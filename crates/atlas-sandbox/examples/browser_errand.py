"""An errand in a browser, over MCP: sign in with a password that the model never sees, and export.

usage: python browser_errand.py OUT

The calls are those that a model would make. It needs `pip install mcp`.
"""

import asyncio
import os
import re
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult, TextContent

import portal


def ref(page: str, label: str) -> str:
    """A page comes as text, in which a control looks like `[e4 button "Export"]`."""
    return str(re.findall(rf'\[(e\d+) \w+ "{label}"', page)[0])


async def approve(context: object, params: ElicitRequestParams) -> ElicitResult:
    """The server asks before whatever commits. A real client would put this to its user."""
    print(params.message)
    return ElicitResult(action="accept", content={})


async def main(out: str) -> None:
    site = f"localhost:{portal.start()}"
    flags = ["--browser", "--approve=commits", f"--out={out}", f"--secret=PASSWORD@{site}"]
    command, env = ["-m", "atlas_sandbox", "mcp", *flags], os.environ | {"PASSWORD": portal.SECRET}
    server = StdioServerParameters(command=sys.executable, args=command, env=env)
    async with Client(server, elicitation_callback=approve) as client:

        async def browser(action: str, **arguments: object) -> str:
            reply = await client.call_tool(f"browser_{action}", arguments)
            assert isinstance(reply.content[0], TextContent)
            if reply.is_error:
                sys.exit(reply.content[0].text)
            return reply.content[0].text

        page = await browser("navigate", url=f"http://{site}/")
        page = await browser("type", ref=ref(page, "Password"), text="{{PASSWORD}}", submit=True)
        page = await browser("type", ref=ref(page, "From"), text="2026-03-15")
        print(await browser("click", ref=ref(page, "Export")))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
