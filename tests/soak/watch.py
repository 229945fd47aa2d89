"""Counts a part's requests, and watches the process that answers them from outside."""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import asynccontextmanager

HEADING = """\
| Part | Requests | Faults | Seconds | Resident MB | Descriptors | Containers |
| --- | --- | --- | --- | --- | --- | --- |"""
FORKS = "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass"
# Code, its time limit, and the status that it must get.
BOMBS = [
    ("1 / 0", 60, "exception"),
    ("import os; os._exit(3)", 60, "exit"),
    ("import ctypes; ctypes.string_at(0)", 60, "signal"),
    ("while True: print('flood')", 0.2, "timeout"),
    ("b'x' * 2**30", 60, "oom"),
    (FORKS, 0.2, "timeout"),
    ("open('big', 'wb').write(bytes(20 << 20))", 60, "exception"),
    ("result = 'x' * (17 << 20)", 60, "bad_result"),
]
Usage = namedtuple("Usage", ["resident_mb", "descriptors", "containers"])
# By how much the last quarter may pass the second. Containers that come and go have descriptors.
SLACK = Usage(4, 16, 4)


def containers(pid):
    command = ["docker", "ps", "-aq", "--filter", f"label=atlas.sandbox.pid={pid}"]
    return subprocess.check_output(command, text=True).split()


def usage(pid):
    resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
    if sys.platform == "linux":
        descriptors = os.listdir(f"/proc/{pid}/fd")
    else:
        descriptors = subprocess.check_output(["lsof", "-p", str(pid)]).splitlines()
    return Usage(resident / 1024, len(descriptors), len(containers(pid)))


class Tally:
    def __init__(self, wanted):
        self.wanted = wanted
        self.requests = self.faults = self.seconds = 0
        # The first has the callers' arrival.
        self.quarters = [[] for _ in range(4)]

    def goes_on(self):
        return self.requests < self.wanted

    def count(self, is_fault=False):
        """Gives a number that no other request has."""
        self.requests += 1
        self.faults += is_fault
        return self.requests

    @asynccontextmanager
    async def watching(self, pid):
        async def watch():
            while self.goes_on():
                quarter = self.quarters[4 * self.requests // self.wanted]
                quarter.append(await asyncio.to_thread(usage, pid))
                await asyncio.sleep(1)

        began, watcher = time.monotonic(), asyncio.create_task(watch())
        yield
        watcher.cancel()
        self.seconds = time.monotonic() - began

    def medians(self):
        """Of the second quarter, and of the last."""
        assert self.quarters[1] and self.quarters[3], "the part was too short to watch"
        return [Usage(*map(statistics.median, zip(*self.quarters[n], strict=True))) for n in (1, 3)]

    def row(self, name):
        early, late = self.medians()
        cells = [f"`{name}`", f"{self.requests:,}", f"{self.faults:,}", f"{self.seconds:.0f}"]
        cells += [f"{round(a, 1):g}, {round(b, 1):g}" for a, b in zip(early, late, strict=True)]
        return f"| {' | '.join(cells)} |"

    def check_flat(self):
        for name, early, late, slack in zip(Usage._fields, *self.medians(), SLACK, strict=True):
            assert late <= early + slack, f"{name} grew from {early} to {late}"
