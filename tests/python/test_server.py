"""The server as an operator relies on it."""

import asyncio
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import requests

from atlas_sandbox import BusyError, Sandbox, UnavailableError
from harness import AMPLE_S, BINARY, FOREVER, containers, eventually


@contextmanager
def hanging_up(served, path, body, length=None):
    """Sends a request, and hangs up when the block ends."""
    body = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {served.token}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(served.url).port), AMPLE_S) as connection:
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n".encode() + body)
        yield connection


def test_a_batch_line_gets_the_result_that_batch_gives(served):
    line = {"id": [7], "code": "print('hi'); sum(INPUT)", "input": [1, 2**70]}
    printed = subprocess.check_output([BINARY, "batch"], input=json.dumps(line), text=True)
    measured = dict.fromkeys(["duration_s", "cpu_s", "peak_memory_bytes"])
    reply = served.send("POST", "/v1/run", json=line).json()
    assert reply | measured == json.loads(printed) | measured
    assert (reply["id"], reply["result"]) == ([7], 2**70 + 1)


def test_every_route_but_two_needs_the_token(served):
    document = requests.get(f"{served.url}/openapi.json").json()
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    routes += [(method, "/mcp") for method in ("get", "post", "delete")]
    routes += [("get", "/"), ("patch", "/v1/run"), ("post", "/run_code")]
    routes += [("post", "/sandbox-fusion/x/run_code"), ("get", "/sandbox-fusion/x/v1/ping")]
    assert len(routes) > 20
    token = served.token
    wrong = [
        None,
        "",
        "Bearer",
        f"Bearer {token[:-1]}",
        f"Bearer {token}x",
        f"Basic {token}",
        token,
    ]
    for method, path in routes:
        for header in wrong:
            reply = requests.request(method, served.url + path, headers={"Authorization": header})
            assert reply.status_code == (200 if path == "/healthz" else 401), (method, path, header)


def test_a_web_page_is_refused_even_with_the_token(served):
    fusion = urlsplit(served.printed["SANDBOX_FUSION_ENDPOINT"]).path
    for path in ("/v1/run", "/mcp", f"{fusion}/run_code", "/healthz"):
        for method, origin in (("POST", "null"), ("POST", served.url), ("OPTIONS", served.url)):
            reply = served.send(method, path, {"Origin": origin}, json={"code": "1"})
            assert reply.status_code == 403
            assert not any(name.lower().startswith("access-control") for name in reply.headers)


def test_no_request_passes_a_ceiling(serve):
    ceilings = ["timeout=30", "memory=300", "scratch=20", "output=500", "body=1"]
    served = serve(*(f"--ceiling-{it}" for it in ceilings), "--images=python", "--allow=a.test")
    past = {"timeout_s": 31, "mem_mb": 301, "scratch_mb": 21, "max_output_chars": 501}
    for name, value in past.items():
        for reply in (
            served.run("1", **{name: value}),
            served.run("1", session="s", **{name: value}),
            served.run("1", tests=[{"expect": ""}], **{name: value}),
            served.send("POST", "/v1/run/stream", json={"code": "1", name: value}),
            served.send("POST", "/v1/workspaces", json={name: value}),
        ):
            assert reply.status_code == 400
            assert name in reply.json()["error"] and "--ceiling-" in reply.json()["error"]
    assert served.run("1", **{name: value - 1 for name, value in past.items()}).json()["ok"]

    for fields, named in (({"image": "data"}, "--images"), ({"allow": ["b.test"]}, "b.test")):
        for reply in (
            served.run("1", **fields),
            served.send("POST", "/v1/workspaces", json=fields),
        ):
            assert reply.status_code == 400 and named in reply.json()["error"]

    workspace = f"/v1/workspaces/{served.send('POST', '/v1/workspaces', json={}).json()['id']}"
    command = {"command": "true", "timeout_s": 31}
    assert served.send("POST", f"{workspace}/exec", json=command).status_code == 400
    with hanging_up(served, "/v1/run", {}, length=1 << 40) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    for method, path in (
        ("POST", "/v1/run"),
        ("POST", "/mcp"),
        ("PUT", f"{workspace}/files?path=a"),
    ):
        of_no_stated_length = iter([b" " * (1 << 20), b" "])
        assert served.send(method, path, data=of_no_stated_length).status_code == 413
    assert served.send("GET", f"{workspace}/entries?path=.").json() == []


def test_a_request_that_is_refused_leaves_no_trace(served):
    served.run("x = 6", session="kept")
    assert served.run("1", image="none", session="kept", close=True).status_code == 400
    assert served.run("x", session="kept", close=True).json()["result"] == 6
    for env in ({"A=B": ""}, {"A": "x" * (1 << 20)}):
        assert "`env`" in served.send("POST", "/v1/workspaces", json={"env": env}).json()["error"]
    assert served.metric("workspaces") == 0


def test_a_refusal_that_may_not_have_read_the_body_says_that_the_connection_ends(served):
    for path, headers, length in (
        ("/v1/run", {"Authorization": "Bearer wrong"}, 100),
        ("/v1/run", {"Origin": "null"}, 100),
        ("/v1/run?unknown=1", {}, 100),
        ("/v1/workspaces/none/exec", {}, 100),
        ("/v1/run", {}, 1 << 40),
    ):
        with closing(HTTPConnection(urlsplit(served.url).netloc, timeout=AMPLE_S)) as connection:
            connection.request(
                "POST", path, None, served.headers | headers | {"Content-Length": length}
            )
            assert connection.getresponse().getheader("Connection") == "close", (path, headers)
    assert "Connection" not in served.run("1").headers


def test_images_share_one_queue_and_overload_is_refused_for_now(serve):
    served = serve("--jobs=1", "--max-queued=1", "--timeout=600")
    assert served.run("x = 6", session="kept").json()["ok"]
    with hanging_up(served, "/v1/run", {"code": FOREVER}):
        served.wait_for(running=1)
        with hanging_up(served, "/v1/run?image=dev", {"code": FOREVER}):
            served.wait_for(running=1, waiting=1)
            for reply in (served.run("1", id=3), served.run("x", id=3, session="kept", close=True)):
                assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
                assert (reply.json()["status"], reply.json()["id"]) == ("busy", 3)
            with pytest.raises(BusyError):
                served.client(busy_timeout_s=0).run("1")
            refused = served.metric("requests_total", code="429")
            patient = ThreadPoolExecutor().submit(served.client(busy_timeout_s=AMPLE_S).run, "2")
            eventually(lambda: served.metric("requests_total", code="429") > refused)
    assert patient.result().result == 2
    assert served.run("x", session="kept").json()["result"] == 6


async def test_a_large_batch_does_not_starve_a_small_caller(serve):
    served = serve("--jobs=1", "--reuse", "--timeout=600")
    large, small = served.async_client(), served.async_client()
    now = "import time; time.monotonic()"
    with hanging_up(served, "/v1/run", {"code": FOREVER}):
        served.wait_for(running=1)
        batch = asyncio.gather(*(large.run(now) for _ in range(30)))
        await asyncio.to_thread(served.wait_for, waiting=30)
        one = asyncio.create_task(small.run(now))
        await asyncio.to_thread(served.wait_for, waiting=31)
    began = (await one).result
    assert sum(run.result < began for run in await batch) <= 1


def test_hanging_up_cancels(serve):
    served = serve("--warm=0", "--timeout=600")
    for path, fields in (
        ("/v1/run", {}),
        ("/v1/run", {"tests": [{"expect": ""}]}),
        ("/v1/run/stream", {"code": f"print(1); {FOREVER}"}),
    ):
        with hanging_up(served, path, {"code": FOREVER} | fields):
            eventually(lambda: containers(served.process.pid))
        served.wait_for(running=0)
        eventually(lambda: not containers(served.process.pid))
    assert served.metric("requests_total", route="/v1/run", code="499") == 2

    with served.client().workspace() as workspace:
        for route in ("exec", "exec/stream"):
            path = f"/v1/workspaces/{workspace._shell.id}/{route}"
            with hanging_up(served, path, {"command": "echo; sleep 3600; :"}):
                eventually(lambda: workspace.exec(["pgrep", "sleep"]).ok)
            eventually(lambda: not workspace.exec(["pgrep", "sleep"]).ok)


def test_sessions_and_workspaces_expire_but_not_while_in_use(serve):
    served = serve("--warm=0", "--session-idle=2")
    sandbox = served.client()
    workspace = sandbox.workspace()
    assert workspace.exec("sleep 3; echo awake").stdout == "awake\n"
    session = sandbox.session()
    session.run("x = 1").check()
    served.wait_for(sessions=0, workspaces=0)
    eventually(lambda: not containers(served.process.pid))
    assert session.run("x").state_lost
    with pytest.raises(UnavailableError, match="went unused for 2 s"):
        workspace.exec("true")


def test_sigterm_finishes_what_is_under_way_and_takes_no_more(serve):
    served = serve("--timeout=600", f"--drain={AMPLE_S}")
    served.client().workspace()

    def terminate():
        served.process.terminate()
        eventually(lambda: requests.get(f"{served.url}/healthz").status_code == 503)
        return served.run("1").status_code

    assert served.client().run("terminate()", functions={"terminate": terminate}).result == 503
    assert served.process.wait(AMPLE_S) == 0


def test_a_drain_has_an_end(serve):
    served = serve("--timeout=600", "--drain=0.5")
    with pytest.raises(UnavailableError):
        served.client().run(f"print(1); {FOREVER}", on_stdout=lambda _: served.process.terminate())
    assert served.process.wait(AMPLE_S) == 0


def test_logs_and_metrics_hold_no_code_data_or_secrets(serve):
    mark = "confidential"
    flags = ["-vv", "--sandbox-fusion", "--secret=KEY@a.test", f"--env=SHARED={mark}"]
    served = serve(*flags, KEY=f"{mark}-key", RUST_LOG="trace")
    sandbox = served.client(env={"OWN": mark})
    options = {"input": mark, "stdin": mark, "files": {mark: mark}, "functions": {"echo": str}}
    sandbox.run(f"print(echo(INPUT)); raise ValueError('{mark}')", **options)
    sandbox.judge(f"print('{mark}')", [{"expect": mark}])
    served.run("1", session=mark, id=mark)
    served.run("1", image=mark)
    served.send("GET", f"/{mark}?{mark}")
    with sandbox.workspace() as workspace:
        workspace.write(mark, mark)
        workspace.exec(f"cat {mark}")
    fusion = served.printed["SANDBOX_FUSION_ENDPOINT"]
    requests.post(f"{fusion}/run_code", json={"code": f"echo {mark}", "language": "bash"})

    assert served.metric("runs_total", image="python", status="exception") == 1
    assert served.metric("judgements_total", verdict="accepted") == 1
    assert "/v1/workspaces/{id}/exec" in served.log()
    everything = served.log() + served.send("GET", "/metrics").text
    for secret in (mark, served.token, workspace._shell.id, fusion.rpartition("/")[2]):
        assert [line for line in everything.splitlines() if secret in line] == []


def test_it_lives_as_long_as_its_command(tmp_path):
    program = """if True:
        import os, sys, atlas_sandbox
        print(os.environ["SANDBOX_FUSION_ENDPOINT"].startswith(os.environ["ATLAS_SANDBOX_URL"]))
        sys.exit(atlas_sandbox.Sandbox().run("import os; int(os.environ['STATUS'])").result)"""
    command = [BINARY, "serve", "--sandbox-fusion", "--env=STATUS=42", "--", sys.executable, "-c"]
    with subprocess.Popen([*command, program], stdout=subprocess.PIPE, text=True) as served:
        assert (served.stdout.read(), served.wait()) == ("True\n", 42)
    assert containers(served.pid) == []


def test_a_unix_socket_is_its_owners_alone(serve, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    with subprocess.Popen(
        [BINARY, "serve", f"--listen=unix:{path}"],
        env=os.environ | {"ATLAS_SANDBOX_TOKEN": "a-token-that-was-given"},
        stdout=subprocess.PIPE,
    ) as served:
        try:
            assert served.stdout.readline().decode() == f"ATLAS_SANDBOX_URL=unix:{path}\n"
            assert stat.S_IMODE(path.stat().st_mode) == 0o600
            assert Sandbox(f"unix:{path}", token="a-token-that-was-given").run("1").result == 1
        finally:
            served.send_signal(signal.SIGTERM)
        assert served.stdout.read() == b""
    assert not path.exists()
