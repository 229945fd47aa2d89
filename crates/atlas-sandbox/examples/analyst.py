"""An analyst over MCP: a table goes in, and a chart and a spreadsheet come out.

usage: python analyst.py TABLE.csv OUT

The calls are those that a model would make. It needs `pip install mcp`.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

REPORT = """
import matplotlib.pyplot as plt
df.plot(x=df.columns[0], figsize=(7, 3))
plt.savefig("chart.png")
with pd.ExcelWriter("report.xlsx", engine="xlsxwriter") as book:
    df.describe().to_excel(book, sheet_name="Summary")
    book.sheets["Summary"].insert_image("F2", "chart.png")
"""


async def main(table: str, out: str) -> None:
    flags = ["--image=analysis", "--timeout=50", "--memory=1024", f"--file={table}", f"--out={out}"]
    command = ["-m", "atlas_sandbox", "mcp", *flags]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    async with Client(server) as client:
        load = f"import pandas as pd; df = pd.read_csv({Path(table).name!r}); df.head(3)"
        for code in (load, REPORT):
            reply = await client.call_tool("run_python", {"code": code})
            assert isinstance(reply.content[0], TextContent)
            if reply.is_error:
                sys.exit(reply.content[0].text)
            step = json.loads(reply.content[0].text)
            print(*step.get("saved") or [step["text"]], sep="\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
