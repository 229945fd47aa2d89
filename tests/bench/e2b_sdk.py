"""Uses E2B's SDK: for each line read, times a new sandbox up to the end of its first command."""

import json
import sys
import time

from e2b import Sandbox

print("ready", flush=True)
for command in map(json.loads, sys.stdin):
    began = time.perf_counter()
    with Sandbox.create() as sandbox:
        done = sandbox.commands.run(command)
        seconds = time.perf_counter() - began
    assert done.stdout == "42\n"
    print(seconds, flush=True)
