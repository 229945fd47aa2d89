"""What a program for E2B cannot have, and how it is told."""

import re

import pytest
import requests
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    Sandbox,
    SandboxException,
    Template,
    Volume,
)
from e2b_code_interpreter import Sandbox as Interpreter

# What a sandbox calls the loopback of the server's machine.
HOST = "host.sandbox.internal"
INSIDE = [
    *(f"POST /process.Process/{it}" for it in ("Start", "Connect", "List", "SendSignal", "Update")),
    *(f"POST /process.Process/{it}" for it in ("SendInput", "StreamInput", "CloseStdin")),
    *(f"POST /filesystem.Filesystem/{it}" for it in ("Stat", "ListDir", "MakeDir", "Move")),
    "POST /filesystem.Filesystem/Remove",
    *("GET /health", "GET /files?path=a", "POST /files?path=a", "POST /execute"),
    *("GET /contexts", "POST /contexts", "DELETE /contexts/a", "POST /contexts/a/restart"),
]
OUTSIDE = [
    *("GET /sandboxes", "POST /sandboxes", "GET /sandboxes/ID", "DELETE /sandboxes/ID"),
    *(f"POST /sandboxes/ID/{it}" for it in ("connect", "resume", "timeout", "pause", "fork")),
]


def send(server, route, headers, **options):
    method, path = route.split()
    return requests.request(method, server.url + path, headers=headers, timeout=600, **options)


def test_a_token_opens_one_sandbox_and_nothing_else(server, box):
    key, token = server.printed["E2B_API_KEY"], box._envd_access_token
    with Sandbox.create() as other:
        for route in INSIDE:
            for wrong in (token, key, server.token, ""):
                headers = {"E2b-Sandbox-Id": other.sandbox_id, "X-API-KEY": key}
                headers |= {"X-Access-Token": wrong, "E2B-Traffic-Access-Token": wrong}
                assert send(server, route, headers, json={}).status_code == 401, route
        assert other.files.list(".") == []
    for route in OUTSIDE:
        for prefix in (" /", " /v2/"):
            for wrong in (token, f"e2b_{token}", server.token, ""):
                at = route.replace(" /", prefix).replace("ID", box.sandbox_id)
                assert send(server, at, {"X-API-KEY": wrong}, json={}).status_code == 401, at
    for wrong in (key, token):
        assert (
            server.send("GET", "/metrics", {"Authorization": f"Bearer {wrong}"}).status_code == 401
        )
    with pytest.raises(AuthenticationException, match="E2B_API_KEY"):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    assert token not in server.log() and key not in server.log()


def test_without_the_flag_nothing_of_it_is_served(serve):
    served = serve("--warm=0")
    assert not any(name.startswith("E2B") for name in served.printed)
    assert served.send("GET", "/v2/sandboxes").status_code == 404


def test_no_host_that_an_sdk_makes_up_can_exist(server, box, monkeypatch):
    """Only the names are looked at. Nothing is sent to them."""
    assert server.printed["E2B_DOMAIN"].endswith(".invalid")
    monkeypatch.delenv("E2B_DOMAIN")
    monkeypatch.delenv("E2B_SANDBOX_URL")
    with Interpreter.create() as created:
        for sandbox in (created, Interpreter.connect(box.sandbox_id)):
            for url in (sandbox.envd_api_url, sandbox._jupyter_url, sandbox.get_host(8000)):
                assert re.fullmatch(r"(https://)?[\w.-]+\.invalid", url)


def test_there_is_no_root(box):
    assert box.commands.run("id -un", user="user").stdout == "user\n"
    for call in (
        lambda: box.commands.run("id", user="root"),
        lambda: box.files.read("/etc/passwd", user="root"),
        lambda: box.files.write("a", "", user="root"),
        lambda: box.files.list("/", user="root"),
    ):
        with pytest.raises(InvalidArgumentException, match="has no root"):
            call()
    status = box.commands.run("cat /proc/self/status").stdout
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
    with pytest.raises(InvalidArgumentException, match=r"permission denied.*read-only"):
        box.files.write("/etc/a", "")


def test_asking_for_the_internet_opens_nothing_and_a_failure_says_so(site):
    port = site()
    with Sandbox.create(allow_internet_access=True) as box:
        assert box.get_info().allow_internet_access is False
        assert box.commands.run("ls /sys/class/net").stdout == "lo\n"
        with pytest.raises(CommandExitException, match=r"\[atlas-sandbox\].*--allow"):
            box.commands.run(f"curl -sS http://{HOST}:{port}")
    with Interpreter.create(allow_internet_access=True) as box:
        fetch = f"import urllib.request; urllib.request.urlopen('http://{HOST}:{port}')"
        assert "--allow" in box.run_code(fetch).error.traceback
    with pytest.raises(SandboxException, match="--allow"):
        Sandbox.create(network={"allow_out": [f"localhost:{port}"]})


def test_a_sandbox_reaches_what_the_operator_allowed_or_less(own_server, site):
    allowed, other = site(), site()
    own_server(f"--allow=localhost:{allowed}")
    fetch = f"curl -fsS http://{HOST}:{allowed}"
    with Sandbox.create() as box:
        assert box.commands.run(fetch).stdout == "hello"
        with pytest.raises(CommandExitException, match=rf"\[atlas-sandbox\].*--allow.*{other}"):
            box.commands.run(f"curl -fsS http://{HOST}:{other}")
    for asked in ({"allow_internet_access": False}, {"network": {"deny_out": ["0.0.0.0/0"]}}):
        with Sandbox.create(**asked) as box, pytest.raises(CommandExitException, match="403"):
            box.commands.run(fetch)


def test_what_we_do_not_have_is_refused_by_name(box):
    for call, named in [
        (box.create_snapshot, "snapshots"),
        (box.get_metrics, "metrics"),
        (lambda: box.update_network({"allow_out": ["a.test"]}), "network"),
        (lambda: box.files.watch_dir("."), "watch_dir"),
        (lambda: Sandbox.create(volume_mounts={"/data": "data"}), "volumes"),
        (lambda: Sandbox.create("base", mcp={"a": {}}), "MCP"),
        (lambda: Sandbox.create(network={"deny_out": ["10.0.0.0/8"]}), "deny_out"),
        (lambda: Volume.create("data"), "volumes"),
        (lambda: Template.build(Template().from_base_image(), "mine"), "template builds"),
    ]:
        with pytest.raises(Exception, match=f"atlas-sandbox has no .*{named}"):
            call()
