"""A sandbox from its creation to its end."""

import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
from e2b import Sandbox, SandboxException, SandboxQuery, SandboxState, TimeoutException

from harness import BINARY, containers, eventually

COUNT = "while :; do echo >> ticks; sleep 0.01; done"


def listed(limit=None, **query):
    pages, found = Sandbox.list(SandboxQuery(**query), limit=limit), []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def test_an_ordinary_program_runs_unchanged_even_behind_a_proxy(server):
    # This "proxy" would refuse every request.
    variables = {name: value for name, value in os.environ.items() if "E2B_" not in name}
    variables |= {"http_proxy": server.url, "no_proxy": "a.test", "NO_PROXY": "a.test"}
    app = Path(__file__).with_name("app.py")
    command = [BINARY, "serve", "--e2b", "--", sys.executable, app]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as served:
        printed = served.stdout.read()
    assert (served.returncode, printed) == (0, "a,b\n42\n['0.txt', '1.txt', '2.txt']\n/tmp\n")
    assert containers(served.pid) == []


def test_create_info_connect_and_kill(server):
    before = server.metric("workspaces")
    box = Sandbox.create(timeout=100, metadata={"owner": "é"})
    info = box.get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", {"owner": "é"}, "running")
    assert (info.cpu_count, info.memory_mb) == (1, 1024)
    assert abs(info.end_at - info.started_at - timedelta(seconds=100)) < timedelta(seconds=1)
    assert server.metric("workspaces") == before + 1

    box.files.write("a", "kept")
    assert Sandbox.connect(box.sandbox_id, timeout=5).files.read("a") == "kept"
    assert box.get_info().end_at == info.end_at
    Sandbox.connect(box.sandbox_id, timeout=200)
    assert box.get_info().end_at >= info.end_at + timedelta(seconds=100)

    assert (box.is_running(), box.kill(), box.is_running(), box.kill()) == (
        True,
        True,
        False,
        False,
    )
    server.wait_for(workspaces=before)
    with pytest.raises(TimeoutException, match="was not found"):
        box.commands.run("true")
    with pytest.raises(TimeoutException, match="was not found"):
        box.files.read("a")
    for call in (box.get_info, box.connect, box.pause, lambda: box.set_timeout(1)):
        with pytest.raises(SandboxException, match="not found"):
            call()


def test_the_list_has_filters_and_pages():
    marks = {"a b": "c&d=%20é+", "test": "list"}
    with (
        Sandbox.create(metadata=marks) as first,
        Sandbox.create(metadata={"test": "list"}) as second,
        Sandbox.create(metadata={"test": "list"}) as third,
    ):
        second.pause()
        ids = [it.sandbox_id for it in (third, second, first)]
        assert listed(metadata={"test": "list"}) == listed(2, metadata={"test": "list"}) == ids
        assert listed(metadata=marks) == [first.sandbox_id]
        assert listed(metadata={"test": "list"}, state=[SandboxState.PAUSED]) == [ids[1]]
    assert listed(metadata={"test": "list"}) == []


def test_the_timeout_ends_a_sandbox_and_what_runs_in_it():
    box = Sandbox.create()
    running = box.commands.run("sleep 3600", background=True, timeout=0)
    box.set_timeout(1)
    with pytest.raises(TimeoutException, match="was not found"):
        running.wait()
    assert not box.is_running()


def test_a_pause_freezes_every_process_until_it_is_resumed(server):
    def ticks():
        """Our own API can read a paused sandbox's files."""
        path = f"/v1/workspaces/{box.sandbox_id}/files"
        return server.send("GET", path, params={"path": "/home/user/ticks"}).text.count("\n")

    with Sandbox.create() as box:
        counting = box.commands.run(COUNT, background=True, timeout=0)
        box.commands.run(f"setsid sh -c '{COUNT}' > /dev/null 2>&1 &")
        eventually(lambda: ticks() > 10)
        box.pause()
        with pytest.raises(TimeoutException, match="paused"):
            counting.wait()
        assert (box.get_info().state, box.is_running()) == ("paused", False)
        time.sleep(0.2)
        frozen_at = ticks()
        time.sleep(1)
        assert ticks() == frozen_at

        box.connect()
        eventually(lambda: ticks() > frozen_at)
        assert [it.pid for it in box.commands.list()] == [counting.pid]


def test_a_timeout_can_pause_and_a_request_can_resume():
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    with Sandbox.create(lifecycle=lifecycle) as box:
        box.files.write("a", "kept")
        box.set_timeout(0)
        eventually(lambda: box.get_info().state == "paused")
        assert box.commands.run("cat a").stdout == "kept"
        assert box.get_info().state == "running"


def test_a_paused_sandbox_does_not_last(own_server):
    served = own_server("--e2b-keep-paused=1")
    Sandbox.create(timeout=1, lifecycle={"on_timeout": "pause"})
    eventually(lambda: listed() == [])
    eventually(lambda: containers(served.process.pid) == [])


def test_a_lost_container_is_a_sandbox_that_is_gone(own_server):
    served = own_server()
    box = Sandbox.create()
    running = box.commands.run("sleep 3600", background=True, timeout=0)
    subprocess.run(["docker", "kill", *containers(served.process.pid)], check=True)
    with pytest.raises(TimeoutException, match="was not found"):
        running.wait()
    eventually(lambda: listed() == [])


def test_the_operator_names_templates_and_limits(own_server):
    own_server("--e2b-template=mine=analysis", "--max-workspaces=1", "--ceiling-timeout=100")
    with pytest.raises(SandboxException, match=r"404.*\"mine\".*--e2b-template"):
        Sandbox.create("desktop", timeout=100)
    with pytest.raises(SandboxException, match=r"greater than 100 s.*--ceiling-timeout"):
        Sandbox.create(timeout=101)
    with pytest.raises(SandboxException, match="`env` cannot hold"):
        Sandbox.create(timeout=100, envs={"A=B": ""})
    with Sandbox.create("mine", timeout=100) as box:
        assert box.commands.run("pip show -q pandas && echo has").stdout == "has\n"
        with pytest.raises(SandboxException, match="--max-workspaces"):
            Sandbox.create(timeout=100)
    with Sandbox.create(timeout=100) as box:
        assert box.is_running()
