"""Uses the Python client: `warm` times a run for each line read, and the others grade all lines."""

import json
import sys
import time

from atlas_sandbox import Sandbox

lines = map(json.loads, sys.stdin)
if sys.argv[1] == "warm":
    with Sandbox(warm=1) as sandbox:
        print("ready", flush=True)
        for code in lines:
            began = time.perf_counter()
            run = sandbox.run(code)
            seconds = time.perf_counter() - began
            assert run.check().stdout == "42\n"
            print(seconds, flush=True)
else:
    jobs = list(lines)
    with Sandbox(reuse=sys.argv[1] == "reused", concurrency=int(sys.argv[2])) as sandbox:
        if "tests" in jobs[0]:
            print(sum(it.verdict == "accepted" for it in sandbox.judge_many(jobs)))
        else:
            print(sum(it.ok and it.stdout == "42\n" for it in sandbox.run_many(jobs)))
