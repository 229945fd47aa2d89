"""The server's other protocols: E2B's and MCP with their own clients, and SandboxFusion's route."""

import asyncio
import json
import os
import random
from contextlib import suppress

import httpx2
from e2b import CommandExitException, TimeoutException
from e2b_code_interpreter import AsyncSandbox
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

from served import one_in, serving
from watch import BOMBS


async def misbehave(box):
    match random.randrange(3):
        case 0:
            with suppress(CommandExitException):
                raise AssertionError(await box.commands.run("kill -9 $$"))
        case 1:
            with suppress(TimeoutException):
                raise AssertionError(await box.commands.run("sleep 9", timeout=0.2))
        case 2:
            assert (await box.run_code("1 / 0")).error.name == "ZeroDivisionError"


async def use_e2b(tally):
    while tally.goes_on():
        tally.count()
        async with await AsyncSandbox.create() as box:
            while tally.goes_on() and not one_in(40):
                if one_in(30):
                    tally.count(is_fault=True)
                    await misbehave(box)
                n = str(tally.count())
                await box.files.write("n", n)
                tally.count()
                assert (await box.commands.run("cat n")).stdout == n
                tally.count()
                assert (await box.run_code("int(open('n').read())")).text == n


async def e2b(tally):
    async with serving(tally, "--e2b", "--e2b-template=code-interpreter-v1=dev") as (printed, _):
        os.environ.update({name: it for name, it in printed.items() if name.startswith("E2B_")})
        await asyncio.gather(*(use_e2b(tally) for _ in range(8)))


def http_client(**options):
    return httpx2.AsyncClient(timeout=600, trust_env=False, **options)


async def use_fusion(tally, printed):
    # Its programs have no answer that could be too large.
    bombs = [bomb for bomb in BOMBS if bomb[2] != "bad_result"]
    async with http_client() as http:
        while tally.goes_on():
            # A flood makes a reply of 10 MB, and the allocator keeps the room of the worst moment.
            # With many of them, that moment comes early.
            is_fault = one_in(20)
            n, (code, seconds, _) = tally.count(is_fault), random.choice(bombs)
            code, seconds = (code, seconds) if is_fault else ("", 60)
            request = {"code": f"print(input(), flush=True)\n{code}", "language": "python"}
            request |= {"stdin": str(n), "run_timeout": seconds, "memory_limit_MB": 128}
            reply = await http.post(f"{printed['SANDBOX_FUSION_ENDPOINT']}/run_code", json=request)
            done = reply.json()
            assert done["status"] == ("Failed" if is_fault else "Success"), (code, done["message"])
            assert done["run_result"]["stdout"].startswith(f"{n}\n"), done


async def use_mcp(tally, printed):
    headers = {"Authorization": f"Bearer {printed['ATLAS_SANDBOX_TOKEN']}"}
    while tally.goes_on():
        async with (
            http_client(headers=headers) as http,
            streamable_http_client(f"{printed['ATLAS_SANDBOX_URL']}/mcp", http_client=http) as link,
            ClientSession(*link) as client,
        ):
            await client.initialize()
            total = 0
            while tally.goes_on() and not one_in(200):
                is_fault = one_in(100)
                n = tally.count(is_fault)
                total += n
                code = f"total = globals().get('total', 0) + {n}; total // {1 - is_fault}"
                reply = await client.call_tool("run_python", {"code": code})
                step = json.loads(reply.content[0].text)
                assert (reply.is_error, step.get("result", total)) == (is_fault, total), step


async def fusion_and_mcp(tally):
    async with serving(tally, "--sandbox-fusion", "--reuse") as (printed, _):
        callers = [use(tally, printed) for use in (use_fusion, use_mcp) for _ in range(8)]
        await asyncio.gather(*callers)
