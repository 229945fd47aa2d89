"""Takes steps in the browser with the protocol's own Python client, and says yes when asked.

The arguments are the server's command line. Standard input has the protocol's mode and the steps.
"""

import asyncio
import json
import os
import re
import sys

from mcp import Client, StdioServerParameters, types


async def main():
    job = json.load(sys.stdin)
    asked, told = [], []

    async def answer(_, question):
        asked.append(question.message)
        declines = job["declines"] and job["declines"] in question.message
        if declines:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content={})

    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server, mode=job["mode"], elicitation_callback=answer) as client:
        tools = (await client.list_tools()).tools
        page = ""
        for name, arguments in job["steps"]:
            if "ref" in arguments:
                arguments["ref"] = re.search(rf"\[(e\d+) {re.escape(arguments['ref'])}", page)[1]
            result = await client.call_tool(f"browser_{name}", arguments)
            told.append(result.content[0].text)
            page = page if result.is_error else told[-1]
        version = client.protocol_version
    described = [tool.description for tool in tools]
    json.dump({"asked": asked, "told": told, "tools": described, "version": version}, sys.stdout)


asyncio.run(main())
