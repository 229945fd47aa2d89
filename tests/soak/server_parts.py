"""Our own routes, through the Python client: runs, the judge, sessions, workspaces and egress."""

import asyncio
import random
from contextlib import suppress
from functools import partial

import origin
from atlas_sandbox import InputTooLargeError, UnavailableError
from served import one_in, soak
from watch import BOMBS, FORKS


async def run(tally, sandbox):
    n = tally.count()
    done = await sandbox.run("print(INPUT); INPUT * 3", input=n)
    assert (done.stdout, done.result) == (f"{n}\n", 3 * n), done


async def call_back(tally, sandbox):
    n, pieces = tally.count(), []

    async def mine():
        return n

    options = {"functions": {"mine": mine}, "on_stdout": pieces.append}
    done = await sandbox.run("print(mine()); INPUT", input=n, **options)
    assert ("".join(pieces), done.result) == (f"{n}\n", n), done


async def bomb(tally, sandbox):
    n, (code, seconds, status) = tally.count(is_fault=True), random.choice(BOMBS)
    done = await sandbox.run(f"print({n})\n{code}", timeout_s=seconds)
    assert done.status == status and done.stdout.startswith(f"{n}\n"), done


async def oversized(tally, sandbox):
    tally.count(is_fault=True)
    with suppress(InputTooLargeError):
        await sandbox.run("1", stdin="x" * (2 << 20))
        raise AssertionError("a body past the ceiling was taken")


async def hang_up_waiting(tally, sandbox):
    tally.count(is_fault=True)
    with suppress(TimeoutError):
        await asyncio.wait_for(sandbox.run("1"), random.random() / 2)


def hang_up(_):
    raise EOFError


async def hang_up_running(tally, sandbox):
    tally.count(is_fault=True)
    with suppress(EOFError):
        await sandbox.run("import time; print(); time.sleep(3600)", on_stdout=hang_up)
        raise AssertionError("it ended by itself")


def mix(weights):
    async def act(tally, sandbox):
        [chosen] = random.choices(list(weights), weights.values())
        await chosen(tally, sandbox)

    return act


FAULTS = {bomb: 8, hang_up_waiting: 4, hang_up_running: 4, oversized: 2}
# What a submission's second test does, and the verdict that it must get.
WRONG = [
    ("1 / 0", "runtime_error"),
    ("while True: pass", "time_limit"),
    ("b'x' * 2**30", "memory_limit"),
    ("while True: print('flood' * 999)", "output_limit"),
    (f"exec({FORKS!r})", "time_limit"),
]


async def submit(tally, sandbox, fault_every):
    is_fault = one_in(fault_every)
    n, (code, verdict) = tally.count(is_fault), random.choice(WRONG)
    if not is_fault:
        code, verdict = "pass", "wrong_answer"
    tests = [{"stdin": f"{n} no", "expect": str(n)}, {"stdin": f"{n} yes", "expect": "another"}]
    code = f"n, second = input().split()\nif second == 'yes':\n    {code}\nprint(n)"
    judged = await sandbox.judge(code, tests, cpu_limit_s=0.5, max_output_chars=10_000)
    verdicts = [test.verdict for test in judged.tests]
    if "no_verdict" in verdicts:
        raise UnavailableError(judged.error)
    assert verdicts == ["accepted", verdict], (code, judged)
    assert is_fault or judged.tests[1].output == f"{n}\n", judged


def kept(step):
    if step.state_lost:
        raise UnavailableError(step.notes)
    return step


async def take_steps(tally, sandbox, steps):
    async with sandbox.session() as session:
        total = tally.count()
        kept(await session.run(f"total = {total}")).check()
        while tally.goes_on() and not one_in(steps):
            if one_in(500):
                tally.count(is_fault=True)
                step = kept(await session.run("while True: pass", timeout_s=0.05))
                assert step.status == "timeout", step
            n = tally.count()
            total += n
            assert kept(await session.run(f"total += {n}; total")).result == total
        tally.count(is_fault=True)
        assert (await session.run("import os; os._exit(3)")).state_lost


async def misbehave(workspace):
    match random.randrange(4):
        case 0:
            assert (await workspace.exec("sleep 9 & sleep 9", timeout_s=0.05)).timed_out
        case 1:
            with suppress(EOFError):
                await workspace.exec("yes", on_stdout=hang_up)
                raise AssertionError("it ended by itself")
        case 2:
            assert (await workspace.exec(["python3", "-c", "b'x' * 2**30"])).out_of_memory
        case 3:
            with suppress(FileNotFoundError):
                raise AssertionError(await workspace.read("none"))


async def work(tally, sandbox, rounds):
    tally.count()
    async with sandbox.workspace(mem_mb=128) as workspace:
        while tally.goes_on() and not one_in(rounds):
            if one_in(100):
                tally.count(is_fault=True)
                await misbehave(workspace)
            n = str(tally.count())
            await workspace.write(n, n)
            tally.count()
            assert (await workspace.exec(["cat", n])).stdout == n
            tally.count()
            assert await workspace.read(n) == n.encode()
            tally.count()
            assert [entry.name for entry in await workspace.list()] == [n]
            tally.count()
            await workspace.remove(n)


GET = """
import http.client, os, ssl
host, port = os.environ["http_proxy"].removeprefix("http://").split(":")
tls = ssl.create_default_context()
def get(url):
    site = http.client.HTTPConnection(host, port, timeout=30)
    if url.startswith("https:"):
        site = http.client.HTTPSConnection(host, port, context=tls)
        site.set_tunnel(url.split("/")[2])
        url = "/" + url.split("/")[3]
    site.request("GET", url, headers={"Key": os.environ["KEY"]})
    reply = site.getresponse()
    return reply.read().decode() if reply.status == 200 else reply.status
"""


async def fetch(tally, sandbox, sites):
    placeholder = "atlas-secret-KEY-placeholder"
    faults = [
        (f"{sites.refused}/", 30, 403),
        (f"{sites.plain}/reset", 30, 502),
        (f"{sites.secret}/cut", 30, "exception"),
        (f"{sites.plain}/hang", 0.05, "timeout"),
    ]
    async with sandbox.session() as session:
        tally.count()
        kept(await session.run(GET)).check()
        while tally.goes_on() and not one_in(2000):
            is_fault = one_in(200)
            n = tally.count(is_fault)
            [site] = random.choices([sites.plain, sites.secret, sites.secret_tls], [10, 9, 1])
            # The site repeats the key that it got, and says whether that was the real one.
            usual = (f"{site}/{n}", 30, f"/{n} {placeholder} {site != sites.plain}")
            url, seconds, expected = random.choice(faults) if is_fault else usual
            step = kept(await session.run(f"get({url!r})", timeout_s=seconds))
            assert (step.result if step.ok else step.status) == expected, (url, step)


async def fresh(tally):
    weights = {run: 60, call_back: 10, partial(submit, fault_every=5): 10, **FAULTS}
    weights |= {partial(take_steps, steps=2): 1, partial(work, rounds=2): 1}
    await soak(tally, 64, mix(weights))


async def runs(tally):
    await soak(tally, 256, mix({run: 5000, call_back: 1000, **FAULTS}), "--reuse")


async def judge(tally):
    await soak(tally, 64, partial(submit, fault_every=500), "--reuse")


async def sessions(tally):
    await soak(tally, 12, partial(take_steps, steps=500))


async def workspaces(tally):
    await soak(tally, 12, partial(work, rounds=200))


async def egress(tally):
    async with origin.started() as sites:
        await soak(tally, 12, partial(fetch, sites=sites), *sites.flags, **sites.variables)
