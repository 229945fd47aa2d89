"""What no SDK sends, and the server's own life."""

import json
import subprocess

import pytest
import requests
from e2b import Sandbox, SandboxException

from harness import AMPLE_S, BINARY, containers, eventually

STREAM = {"Content-Type": "application/connect+json"}


def framed(message, flags=0):
    return bytes([flags]) + len(message).to_bytes(4, "big") + message


@pytest.fixture
def post(server, box):
    def post(path, headers=(), **options):
        own = {"E2b-Sandbox-Id": box.sandbox_id, "X-Access-Token": box._envd_access_token}
        own["X-API-KEY"] = server.printed["E2B_API_KEY"]
        return requests.post(server.url + path, headers=own | dict(headers), timeout=600, **options)

    return post


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "one message"),
        (framed(b"{}")[:-1], "cut short"),
        (b"\0\xff\xff\xff\xff", "too long"),
        (framed(b'{"process": {"cmd": "a"}, "tag": "%b"}' % (b"a" * 1025)), "tag is over"),
        (framed(b"{"), "is wrong"),
        (framed(b"{}", flags=1), "compressed"),
        (framed(b'{"process": {}}'), "names no program"),
        (framed(b'{"process": {"cmd": "a"}, "pty": {"size": {"rows": -1}}}'), "expected u16"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_broken_stream_gets_an_error_in_its_last_frame(post, body, words):
    reply = post("/process.Process/Start", STREAM, data=body)
    assert (reply.status_code, reply.content[0]) == (200, 2)
    assert words in json.loads(reply.content[5:])["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/sandboxes", {}, "templateID"),
        ("/v2/sandboxes", {"templateID": "base", "timeout": -1}, "timeout"),
        ("/v2/sandboxes", {"templateID": "base", "timeout": 2**64 - 1}, "greater than"),
        ("/v2/sandboxes", {"templateID": "base", "memoryMB": 0}, "mem"),
        ("/v2/sandboxes", {"templateID": "base", "metadata": {"a": "b" * 70_000}}, "64 KiB"),
        ("/execute", {"code": 1}, "code"),
        ("/execute", {"code": "", "context_id": "a", "language": "bash"}, "not both"),
        ("/contexts", {"cwd": "/etc/passwd"}, "already exists"),
    ],
)
def test_a_wrong_request_is_refused_in_e2bs_form(post, path, body, words):
    reply = post(path, json=body)
    assert reply.status_code == reply.json()["code"] == 400
    assert words in reply.json()["message"]


def test_a_form_is_not_held_whole_for_want_of_a_boundary(post):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    for start in (b"", b"--b\r\n"):
        reply = post("/files?path=a", form, data=start + b"x" * (20 << 20))
        assert "no part of a file" in reply.json()["message"]


def test_a_command_can_be_named_by_its_tag_and_asked_to_end(post):
    start = {"process": {"cmd": "sleep", "args": ["3600"]}, "tag": "mine"}
    body = framed(json.dumps(start).encode())
    with post("/process.Process/Start", STREAM, data=body, stream=True) as started:
        signal = {"process": {"tag": "mine"}, "signal": "SIGNAL_SIGTERM"}
        assert post("/process.Process/SendSignal", json=signal).json() == {}
        assert b"signal: terminated" in started.content


def test_a_drain_lets_a_command_finish_and_starts_nothing(own_server):
    served = own_server(f"--drain={AMPLE_S}")
    box = Sandbox.create()
    script = "until [ -e /tmp/go ]; do sleep 0.05; done; echo done"
    running = box.commands.run(script, background=True, timeout=0)
    served.process.terminate()
    eventually(lambda: served.send("GET", "/healthz").status_code == 503)
    with pytest.raises(SandboxException, match="shutting down"):
        box.commands.run("true")
    (container,) = containers(served.process.pid)
    subprocess.run(["docker", "exec", container, "touch", "/tmp/go"], check=True)
    assert running.wait().stdout == "done\n"
    assert served.process.wait(AMPLE_S) == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--e2b", "--listen=unix:socket"], "E2B's clients cannot use"),
        (["--e2b", "--e2b-template=node"], "NAME=IMAGE"),
        (["--e2b", "--e2b-template=a=atlas-test/missing:1"], "atlas-test/missing:1"),
        (["--e2b-template=a=dev"], "--e2b"),
    ],
)
def test_a_wrong_flag_is_refused_at_the_start(flags, words, tmp_path):
    command = [BINARY, "serve", *flags, "--", "true"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and words in done.stderr
