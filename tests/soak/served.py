"""A server with many callers, whose containers are killed now and then."""

import asyncio
import random
import subprocess
from contextlib import asynccontextmanager

from atlas_sandbox import AsyncSandbox, UnavailableError
from process_parts import BINARY, running
from watch import containers, usage

WARM = 2
KILL_EVERY_S = 10


@asynccontextmanager
async def serving(tally, *flags, **variables):
    """Gives the variables that it printed, and its process."""
    flags = ["--listen=0", "--timeout=3600", "--memory=128", f"--warm={WARM}", *flags]
    async with running(BINARY, "serve", *flags, ATLAS_SANDBOX_TOKEN="", **variables) as server:
        printed = {}
        while "ATLAS_SANDBOX_TOKEN" not in printed:
            name, value = (await server.stdout.readline()).decode().strip().split("=", 1)
            printed[name] = value
        async with tally.watching(server.pid):
            yield printed, server
        # Only the warm containers stay, of up to three pools, with a few descriptors each.
        await asyncio.sleep(10)
        at_rest = usage(server.pid)
        assert at_rest.containers <= 3 * WARM and at_rest.descriptors <= 64, at_rest
        server.terminate()


def one_in(count):
    return random.randrange(count) == 0


async def soak(tally, callers, act, *flags, **variables):
    """Each caller acts again and again. A container that is killed may cost one of them one act."""
    kills = losses = 0

    async def kill(pid):
        nonlocal kills
        while True:
            await asyncio.sleep(KILL_EVERY_S)
            if alive := await asyncio.to_thread(containers, pid):
                kills += 1
                tally.faults += 1
                command = ["docker", "kill", random.choice(alive)]
                await asyncio.to_thread(subprocess.run, command, capture_output=True)

    async def call(printed):
        nonlocal losses
        url, token = printed["ATLAS_SANDBOX_URL"], printed["ATLAS_SANDBOX_TOKEN"]
        async with AsyncSandbox(url, token=token, busy_timeout_s=3600) as sandbox:
            while tally.goes_on():
                try:
                    await act(tally, sandbox)
                except UnavailableError:
                    losses += 1
                    if losses > kills:
                        raise

    async with serving(tally, "--ceiling-body=1", *flags, **variables) as (printed, server):
        killer = asyncio.create_task(kill(server.pid))
        await asyncio.gather(*(call(printed) for _ in range(callers)))
        killer.cancel()
