"""The client's own server, and the client among threads, forks, signals and failures."""

import asyncio
import gc
import multiprocessing
import os
import signal
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest
import trustme

from atlas_sandbox import (
    AsyncSandbox,
    InputTooLargeError,
    InvalidRequestError,
    Sandbox,
    UnauthorizedError,
    UnavailableError,
)
from harness import AMPLE_S, BINARY, FOREVER, containers, eventually, is_running, of_process


def server_of(sandbox):
    return sandbox._client.link.server.own._process.pid


@contextmanager
def caller(program, **variables):
    """A Python process in a group of its own, as a terminal's job is."""
    program = (
        f"import asyncio, os, time\nfrom atlas_sandbox import *\nFOREVER = {FOREVER!r}\n{program}"
    )
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | variables}
    with subprocess.Popen([sys.executable, "-uc", program], process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_closing_or_forgetting_it_leaves_nothing():
    with Sandbox() as sandbox:
        pid, path = server_of(sandbox), sandbox._client.link.server.url.removeprefix("unix:")
        sandbox.workspace()
        sandbox.session().run("1")
    assert (is_running(pid), containers(pid), os.path.exists(path)) == (False, [], False)
    sandbox.close()
    with pytest.raises(UnavailableError, match="closed"):
        sandbox.run("1")

    sandbox = Sandbox()
    pid, session = server_of(sandbox), sandbox.session()
    del sandbox
    gc.collect()
    assert session.run("1").result == 1
    del session
    assert (is_running(pid), containers(pid)) == (False, [])


def test_sigkill_of_the_caller_leaves_no_server_and_no_container():
    program = """if True:
        sandbox = Sandbox(timeout_s=3600)
        sandbox.workspace().exec("sleep 3600 > /dev/null 2>&1 &")
        sandbox.session().run("1")
        if os.fork() == 0:
            time.sleep(3600)
        pid = sandbox._client.link.server.own._process.pid
        sandbox.run(f"print(); {FOREVER}", on_stdout=lambda _: print(pid))"""
    with caller(program) as process:
        pid = int(process.stdout.readline())
        assert len(containers(pid)) >= 3
        process.kill()
        eventually(lambda: not is_running(pid) and not containers(pid))


def test_sigkill_of_the_server_is_an_error_and_leaves_no_container():
    with Sandbox() as sandbox:
        pid = server_of(sandbox)
        kill = {"kill": lambda: os.kill(pid, signal.SIGKILL)}
        with pytest.raises(UnavailableError, match="make another"):
            sandbox.run_many(["1", "kill()", *["1"] * 20], functions=kill)
    eventually(lambda: not containers(pid))


@pytest.mark.parametrize(
    "call",
    [
        "sandbox.run(FOREVER)",
        "sandbox.run_many([FOREVER] * 100)",
        "asyncio.run(AsyncSandbox(timeout_s=3600).run_many([FOREVER] * 100))",
    ],
)
def test_ctrl_c_cancels(served, call):
    program = f"""if True:
        sandbox = Sandbox(timeout_s=3600)
        try:
            {call}
        except KeyboardInterrupt:
            print(sandbox.run("6 * 7").result)
        time.sleep(3600)"""
    with caller(program, ATLAS_SANDBOX_URL=served.url, ATLAS_SANDBOX_TOKEN=served.token) as process:
        served.wait_for(**({"running": 2, "waiting": 2} if "many" in call else {"running": 1}))
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "42\n"
        served.wait_for(running=0, waiting=0)


def test_ctrl_c_spares_its_own_server_and_a_sessions_variables():
    program = """if True:
        session = Sandbox(timeout_s=3600).session()
        try:
            session.run(f"x = 6; print(); {FOREVER}", on_stdout=lambda _: print("running"))
        except KeyboardInterrupt:
            print(session.run("x * 7").result)"""
    with caller(program) as process:
        assert process.stdout.readline() == "running\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read() == "42\n"


def test_threads_get_their_own_answers(served):
    sandbox = served.client()

    def ask(n):
        return sandbox.run("mine()", functions={"mine": lambda: [n, threading.get_ident()]}).result

    with ThreadPoolExecutor(32) as threads:
        assert all(threads.map(lambda n: ask(n) == [n, threading.get_ident()], range(128)))


def square(sandbox, n):
    with sandbox:
        return sandbox.run("INPUT ** 2", input=n).result


def test_other_processes_can_use_it_and_cannot_close_it(sandbox):
    with sandbox.session() as session, sandbox.workspace() as workspace:
        session.run("x = 6")

        def in_child(n):
            with sandbox, session, workspace:
                assert [session.run(f"x * {n} + {m}").result for m in range(20)] == [
                    6 * n + m for m in range(20)
                ]
                workspace.write(str(n), "")

        fork = multiprocessing.get_context("fork")
        children = [fork.Process(target=in_child, args=[n]) for n in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join(AMPLE_S)
        assert [child.exitcode for child in children] == [0, 0, 0]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.starmap(square, [(sandbox, 2), (sandbox, 3)]) == [4, 9]
        assert (session.run("x").result, len(workspace.list())) == (6, 3)


async def test_async_functions_run_together_and_end_with_their_run():
    both, cancelled = asyncio.Barrier(2), asyncio.Event()

    async def hang():
        try:
            await both.wait()
            await asyncio.sleep(3600)
        finally:
            cancelled.set()

    code = "import threading; threading.Thread(target=hang, daemon=True).start(); meet(); 1"
    async with AsyncSandbox(timeout_s=60) as sandbox:
        assert (await sandbox.run(code, functions={"hang": hang, "meet": both.wait})).result == 1
        await asyncio.wait_for(cancelled.wait(), AMPLE_S)


async def test_a_function_that_is_cancelled_or_blocks_holds_up_nothing_else(served):
    sandbox, arrived, may_go = served.async_client(), [], threading.Event()

    async def cancelled():
        raise asyncio.CancelledError

    run = await sandbox.run("cancelled()", functions={"cancelled": cancelled})
    assert run.exception.message == "the function was cancelled"

    def block():
        arrived.append(1)
        may_go.wait()

    code = "import threading\nfor _ in range(16): threading.Thread(target=block).start()"
    runs = asyncio.create_task(sandbox.run_many([code] * 2, functions={"block": block}))
    await asyncio.to_thread(eventually, lambda: len(arrived) == 32)
    assert (await sandbox.info()).concurrency == 2
    may_go.set()
    assert all(run.ok for run in await runs)


def test_ctrl_c_does_not_wait_for_a_function_of_a_bulk_call():
    program = "Sandbox().run_many(['f()'], functions={'f': lambda: print() or time.sleep(3600)})"
    with caller(program) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(AMPLE_S) == -signal.SIGINT


def test_variables_are_there_from_the_start_and_not_in_the_servers_arguments():
    with Sandbox(env={"PYTHONHASHSEED": "0", "KEY": "confidential"}) as sandbox:
        arguments = of_process(server_of(sandbox), "args")
        assert "serve" in arguments and "confidential" not in arguments
        code = "import os, sys; os.environ['KEY'], sys.flags.hash_randomization"
        assert sandbox.run(code).result == ["confidential", 0]


def test_closing_it_frees_what_it_had_of_a_shared_server(served):
    with served.client() as sandbox:
        sandbox.workspace()
        sandbox.session().run("1")
    assert (served.metric("sessions"), served.metric("workspaces")) == (0, 0)


def test_a_session_is_told_of_a_restart(serve):
    first = serve()
    session = first.client().session()
    assert [session.run(code).state_lost for code in ("x = 1", "x")] == [False, False]
    first.stop()
    command = [BINARY, "serve", f"--listen={urlsplit(first.url).port}"]
    variables = os.environ | {"ATLAS_SANDBOX_TOKEN": first.token}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as second:
        try:
            second.stdout.readline()
            assert [session.run("1").state_lost for _ in range(2)] == [True, False]
        finally:
            second.terminate()


def test_a_bulk_call_raises_when_its_server_drains(serve):
    served = serve("--timeout=3600", "--drain=3600", "--reuse")
    stop = {"code": f"print(); {FOREVER}", "on_stdout": lambda _: served.process.terminate()}
    with pytest.raises(UnavailableError, match="shutting down"):
        served.client().run_many([stop, *["1"] * 10_000])
    assert served.process.wait(AMPLE_S) == 0


def test_a_lost_container_is_an_error_and_not_a_result():
    with Sandbox(warm=0, timeout_s=60) as sandbox:

        def remove(_):
            subprocess.run(["docker", "rm", "-f", *containers(server_of(sandbox))], check=True)

        job = {"code": f"import os; os.write(1, b'.'); {FOREVER}", "on_stdout": remove}
        with pytest.raises(UnavailableError):
            sandbox.run(**job)
        assert sandbox.run_many([job])[0].status == "sandbox_lost"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timeout_s": 0}, "^`timeout_s` is 0; give"),
        ({"mem_mb": "1G"}, "'1G' for `mem_mb`: give a whole number"),
        ({"image": "atlas-test/none:0"}, "docker pull atlas-test/none:0"),
        ({"url": "localhost:8750"}, "http://HOST:PORT"),
        ({"url": "http://127.0.0.1", "reuse": True}, "start that server with --reuse"),
    ],
)
async def test_bad_settings_are_named_as_they_were_given(options, words):
    with pytest.raises(InvalidRequestError, match=words):
        Sandbox(**options)
    with pytest.raises(InvalidRequestError, match=words):
        await AsyncSandbox(**options).run("1")


def test_an_engine_that_is_not_there(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(UnavailableError, match=f"{tmp_path}/none"):
        Sandbox()


def test_a_servers_refusals(serve):
    served = serve("--ceiling-body=1")
    for token in (None, "wrong"):
        with pytest.raises(UnauthorizedError, match="ATLAS_SANDBOX_TOKEN"):
            Sandbox(served.url, token=token).run_many(["1"])
    sandbox = served.client(mem_mb=64)
    with pytest.raises(InputTooLargeError, match="--ceiling-body"):
        sandbox.run("1", stdin="x" * (50 << 20))
    assert sandbox.run("b'x' * (100 << 20); 1").status == "oom"
    served.process.terminate()
    served.process.wait()
    with pytest.raises(UnavailableError, match="check that it is running"):
        sandbox.run("1")


async def test_https_through_a_proxy_is_verified(served, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def copy(reader, writer):
        while piece := await reader.read(1 << 16):
            writer.write(piece)
        writer.close()

    async def relay(reader, writer):
        inner = await asyncio.open_connection("127.0.0.1", urlsplit(served.url).port)
        await asyncio.gather(copy(reader, inner[1]), copy(inner[0], writer))

    async with await asyncio.start_server(relay, "127.0.0.1", ssl=context) as proxy:
        url = f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            await AsyncSandbox(url, token=served.token).info()
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        large = "x" * (4 << 20)
        async with AsyncSandbox(url, token=served.token) as sandbox:
            assert (await sandbox.run("INPUT", input=large)).result == large
        with Sandbox(url, token=served.token) as sandbox:
            assert (await asyncio.to_thread(sandbox.run, "INPUT", input=large)).result == large
