"""Many callers of one server, of whom some hang up and some send bombs.

Each answer must be its own request's, the server's memory must not grow, and no container may be
left. A wrong answer ends it at once.
"""

import argparse
import asyncio
import collections
import itertools
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import suppress

from atlas_sandbox import AsyncSandbox, InputTooLargeError

STAGES = 10
WARM = 2
FORKS = "import os\nwhile True:\n    try: os.fork()\n    except OSError: pass"
# Code, its time limit, and the status that it must get.
BOMBS = [
    ("while True: print('flood')", 0.2, "timeout"),
    ("b'x' * 2**30", 60, "oom"),
    (FORKS, 0.2, "timeout"),
    ("open('big', 'wb').write(bytes(20 << 20))", 60, "exception"),
    ("import ctypes; ctypes.string_at(0)", 60, "signal"),
    ("result = 'x' * (17 << 20)", 60, "bad_result"),
]


async def run(sandbox, n):
    done = await sandbox.run("print(INPUT); INPUT * 3", input=n)
    assert (done.stdout, done.result) == (f"{n}\n", 3 * n), done


async def call_back(sandbox, n):
    async def mine():
        return n

    pieces = []
    options = {"functions": {"mine": mine}, "on_stdout": pieces.append}
    done = await sandbox.run("print(mine()); INPUT", input=n, **options)
    assert ("".join(pieces), done.result) == (f"{n}\n", n), done


async def judge(sandbox, n):
    judged = await sandbox.judge(f"print({n})", [{"expect": str(n)}, {"expect": "no"}])
    assert (judged.passed, judged.tests[1].output) == (1, f"{n}\n"), judged


async def session(sandbox, n):
    async with sandbox.session() as steps:
        (await steps.run(f"x = {n}")).check()
        assert (await steps.run("x")).result == n


async def workspace(sandbox, n):
    async with sandbox.workspace() as shell:
        await shell.write("n", str(n))
        assert (await shell.exec("cat n")).stdout == str(n)
        with suppress(TimeoutError):
            await asyncio.wait_for(shell.exec("yes", on_stdout=len), 0.1)


async def bomb(sandbox, n):
    code, seconds, status = random.choice(BOMBS)
    done = await sandbox.run(f"print({n})\n{code}", timeout_s=seconds)
    assert done.status == status and done.stdout.startswith(f"{n}\n"), done


async def oversized(sandbox, n):
    with suppress(InputTooLargeError):
        await sandbox.run("1", stdin="x" * (2 << 20))
        raise AssertionError("a body past the ceiling was taken")


async def hang_up_waiting(sandbox, n):
    with suppress(TimeoutError):
        await asyncio.wait_for(sandbox.run("1"), random.random())


async def hang_up_running(sandbox, n):
    def hang_up(_):
        raise EOFError

    with suppress(EOFError):
        await sandbox.run("import time; print(); time.sleep(3600)", on_stdout=hang_up)
        raise AssertionError("it ended by itself")


def containers(pid):
    command = ["docker", "ps", "-aq", "--filter", f"label=atlas.sandbox.pid={pid}"]
    return len(subprocess.check_output(command).split())


def usage(pid):
    resident = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))
    if sys.platform == "linux":
        descriptors = os.listdir(f"/proc/{pid}/fd")
    else:
        descriptors = subprocess.check_output(["lsof", "-p", str(pid)]).splitlines()
    return resident / 1024, len(descriptors), containers(pid)


async def soak(url, token, pid, options):
    common = 10 if options.reuse else 1
    weights = {run: 60 * common, call_back: 10 * common, judge: 5 * common, bomb: 8}
    weights |= {hang_up_waiting: 10, hang_up_running: 5, oversized: 2, session: 1, workspace: 1}
    numbers, counts, began = itertools.count(), collections.Counter(), time.monotonic()

    async def caller():
        async with AsyncSandbox(url, token=token, busy_timeout_s=3600) as sandbox:
            while time.monotonic() - began < options.seconds:
                (act,) = random.choices(list(weights), weights.values())
                await act(sandbox, next(numbers))
                counts[act.__name__] += 1

    async def watch():
        print("| Seconds | Requests | Resident MB, median | Most | Descriptors | Containers |")
        print("| --- | --- | --- | --- | --- | --- |")
        for stage in range(1, STAGES + 1):
            readings = []
            while time.monotonic() - began < options.seconds * stage / STAGES:
                readings.append(await asyncio.to_thread(usage, pid))
                await asyncio.sleep(2)
            resident, descriptors, made = zip(*readings, strict=True)
            medians.append(statistics.median(resident))
            cells = [round(time.monotonic() - began), counts.total(), f"{medians[-1]:.1f}"]
            cells += [f"{max(resident):.1f}", max(descriptors), max(made)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)

    medians = []
    await asyncio.gather(watch(), *(caller() for _ in range(options.callers)))
    print(f"\n{dict(counts)}")
    # The first stage has the callers' arrival.
    assert max(medians[-3:]) < max(medians[1:4]) + 8, "memory grew"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=256)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--reuse", action="store_true")
    options = parser.parse_args()
    command = [os.environ["ATLAS_SANDBOX_BINARY"], "serve", "--listen=0", "--timeout=3600"]
    command += ["--memory=128", "--ceiling-body=1", f"--warm={WARM}", *["--reuse"] * options.reuse]
    token = os.environ["ATLAS_SANDBOX_TOKEN"] = os.urandom(16).hex()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip().partition("=")[2]
            asyncio.run(soak(url, token, server.pid, options))
            time.sleep(10)
            resident, descriptors, left = usage(server.pid)
            print(f"At rest: {resident:.1f} MB, {descriptors} descriptors, {left} warm containers.")
            # One more is a warm workspace.
            assert left <= WARM + 1, "containers were left"
        finally:
            server.terminate()
    assert (server.returncode, containers(server.pid)) == (0, 0)


main()
