"""Does a coding agent's job with the protocol's own client. The arguments are the server's."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

SERVER = """\
from http.server import BaseHTTPRequestHandler, HTTPServer

from prices import total


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(total([2, 3])).encode())


HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()

        async def call(tool, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result
            return result.content[0].text

        async def shell(command, **others):
            return json.loads(await call("shell", command=command, **others))

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        names = ["run_python", "reset_python", "shell", "read_file", "write_file", "edit_file"]
        assert list(tools) == names
        assert tools["shell"].input_schema["required"] == ["command"]
        assert '"prices.py"' in tools["shell"].description

        assert "1 failed" in (await shell("pytest -q", fails=True))["stdout"]
        assert "2\t    return sum(items) - 1\n" in await call("read_file", path="prices.py")
        await call("edit_file", path="prices.py", old_text=" - 1", new_text="")
        assert "1 passed" in (await shell("pytest -q", timeout_s=50))["stdout"]

        await call("write_file", path="app/server.py", content=SERVER)
        await shell("PYTHONPATH=. python app/server.py &")
        query = "curl -s --retry 20 --retry-delay 1 --retry-connrefused localhost:8000"
        assert (await shell(query))["stdout"] == "5"
        code = "import os, prices; os.remove('tox.ini'); prices.total([4])"
        assert json.loads(await call("run_python", code=code))["result"] == 4
        await call("reset_python")
        assert (await shell(query))["stdout"] == "5"

        # The patch is there before the server ends, which a client may not wait for.
        with open("out/changes.patch") as patch:
            assert "deleted file" in patch.read()


asyncio.run(main())
