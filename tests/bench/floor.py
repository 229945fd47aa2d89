"""The least that a process for each program can cost: a fork loop, with no isolation or capture.

usage: floor.py JOBS < a JSON array of programs

It exits with 1 if any program fails.
"""

import gc
import json
import os
import sys

PRELOADED = "bisect collections copy functools heapq itertools math random re string typing"


def work(programs, queue):
    failures = 0
    while index := os.read(queue, 4):
        if not (pid := os.fork()):
            try:
                exec(programs[int.from_bytes(index, "big")], {"__name__": "__main__"})
                sys.stdout.flush()
                os._exit(0)
            finally:
                os._exit(1)
        failures += os.waitpid(pid, 0)[1] != 0
    os._exit(min(failures, 1))


programs = json.load(sys.stdin)
# Each text is held once, so that a fork copies no more than it must.
programs = list(map(sys.intern, programs))
for name in PRELOADED.split():
    if any(f"import {name}" in code or f"from {name} " in code for code in set(programs)):
        __import__(name)
gc.freeze()
queue, to_queue = os.pipe()
jobs = int(sys.argv[1])
for _ in range(jobs):
    if not os.fork():
        os.close(to_queue)
        work(programs, queue)
for index in range(len(programs)):
    os.write(to_queue, index.to_bytes(4, "big"))
os.close(to_queue)
sys.exit(any([os.wait()[1] for _ in range(jobs)]))
