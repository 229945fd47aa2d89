"""Sends requests through every door, with faults mixed in. A wrong answer ends it at once, and so
does a part in which memory, descriptors or containers grow."""

import argparse
import asyncio
import math

import adapter_parts
import process_parts
import server_parts
from watch import HEADING, Tally

PARTS = {
    "library-fresh": (500, process_parts.library_fresh),
    "library": (60_000, process_parts.library),
    "batch": (60_000, process_parts.batch),
    "server-fresh": (1_500, server_parts.fresh),
    "runs": (100_000, server_parts.runs),
    "judge": (30_000, server_parts.judge),
    "sessions": (200_000, server_parts.sessions),
    "workspaces": (440_000, server_parts.workspaces),
    "egress": (60_000, server_parts.egress),
    "e2b": (18_000, adapter_parts.e2b),
    "fusion-and-mcp": (30_000, adapter_parts.fusion_and_mcp),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each part's requests")
    options = parser.parse_args()
    print(HEADING)
    for name in options.only:
        requests, part = PARTS[name]
        tally = Tally(math.ceil(requests * options.scale))
        asyncio.run(part(tally))
        print(tally.row(name), flush=True)
        tally.check_flat()


main()
