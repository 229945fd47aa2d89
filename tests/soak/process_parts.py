"""The doors that are a process of the caller's own: the Rust library, and `batch`."""

import asyncio
import json
import os
import random
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from pathlib import Path

from watch import BOMBS, containers

BINARY = Path(os.environ["ATLAS_SANDBOX_BINARY"])


@asynccontextmanager
async def running(*command, **variables):
    """It must end well, and leave no container."""
    streams = {"stdin": PIPE, "stdout": PIPE, "limit": 1 << 20}
    process = await asyncio.create_subprocess_exec(*command, env=os.environ | variables, **streams)
    try:
        yield process
    except BaseException:
        process.terminate()
        raise
    assert (await process.wait(), containers(process.pid)) == (0, [])


async def through_library(tally, bomb_every, *flags):
    arguments = [str(tally.wanted), str(bomb_every), json.dumps(BOMBS), *flags]
    async with running(BINARY.with_name("soak"), *arguments) as soak, tally.watching(soak.pid):
        async for line in soak.stdout:
            tally.count(is_fault=line == b"bomb\n")


async def library_fresh(tally):
    await through_library(tally, 10)


async def library(tally):
    await through_library(tally, 500, "--reuse")


async def batch(tally):
    statuses = {}

    async def send(stdin):
        for n in range(tally.wanted):
            code, seconds, statuses[n] = (
                ("INPUT * 3", 60, "ok") if n % 500 else random.choice(BOMBS)
            )
            line = {"id": n, "input": n, "code": f"print(INPUT)\n{code}", "timeout_s": seconds}
            if n % 500 == 250:
                line["input"], statuses[n] = float("nan"), "invalid_request"
            stdin.write(json.dumps(line).encode() + b"\n")
            await stdin.drain()
        stdin.close()

    command = [BINARY, "batch", "--reuse", "--unordered", "--memory=128"]
    async with running(*command) as process, tally.watching(process.pid):
        sending = asyncio.create_task(send(process.stdin))
        async for line in process.stdout:
            done = json.loads(line)
            n, status = done["id"], statuses.pop(done["id"])
            assert done["status"] == status and done["result"] == (3 * n if done["ok"] else None)
            assert status == "invalid_request" or done["stdout"].startswith(f"{n}\n"), done
            tally.count(is_fault=not done["ok"])
        await sending
    assert not statuses
