"""What only Podman would get wrong."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

VARIABLES = "import os; [dict(os.environ), open('/proc/self/environ').read()]"


@pytest.fixture
def podman(engine_of):
    return engine_of("podman")


@contextmanager
def without_cover(podman, place, path):
    """A proxy before the engine's socket, which takes one mount out of each request to create."""

    def copy(source, target):
        with suppress(OSError):
            while data := source(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n"
            if b"/containers/create" in head:
                length = int(head.partition(b"content-length: ")[2].split()[0])
                create = json.loads(self.rfile.read(length))
                del create["HostConfig"]["Tmpfs"][place]
                head += json.dumps(create, separators=",:").encode().ljust(length)
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(str(podman.socket))
                engine.sendall(head)
                threading.Thread(target=copy, args=(self.rfile.read1, engine), daemon=True).start()
                copy(engine.recv, self.connection)

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"unix://{path}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("place", ["/var/tmp", "/run"])
def test_without_one_of_its_covers_run_refuses(podman, place):
    with without_cover(podman, place, podman.config / f"{len(place)}.sock") as host:
        run = podman.atlas("run", "-c", "print('it ran')", DOCKER_HOST=host)
    assert (run.returncode, run.stdout) == (3, ""), run.stderr
    assert f"For a bar on writing outside scratch at {place}" in run.stderr


def test_no_variable_or_key_of_the_engine_leaks_in(podman, engine_of):
    plain = ["run", "--rm", "--network=none", "--env=PYTHON_VERSION", "python:3.12-slim"]
    leaks = podman.docker(*plain, "sh", "-c", "env; cat /run/secrets/key")
    assert leaks.count("of-the-engine") == 3

    variables, at_start = podman.answer(VARIABLES)
    assert variables == engine_of("docker").answer(VARIABLES)[0]
    assert "of-the-engine" not in at_start and "podman" not in at_start
    assert podman.answer("import glob; glob.glob('/run/**/key', recursive=True)") == []


def test_an_images_variables_are_kept_or_dropped_as_on_docker(podman, tmp_path):
    (tmp_path / "python3").write_text('#!/bin/sh\nWRAPPED=1 exec /usr/local/bin/python3 "$@"')
    (tmp_path / "python3").chmod(0o755)
    steps = [
        "FROM python:3.12-slim",
        "COPY python3 /opt/",
        "ENV PATH=/opt PYTHONOPTIMIZE=1 DATA=/a",
    ]
    (tmp_path / "Dockerfile").write_text("\n".join(steps))
    podman.docker("build", "--tag=optimised", tmp_path)
    code = "import os; [__debug__, *map(os.getenv, ['PYTHONOPTIMIZE', 'DATA', 'WRAPPED'])]"
    assert podman.answer(code, "--image=optimised") == [True, None, "/a", "1"]


def test_a_file_beside_the_cgroups_does_not_reach_the_next_run(podman):
    leave = "import contextlib\nwith contextlib.suppress(OSError): open('/sys/fs/cgroup/left', 'w')"
    find = "import os; os.path.exists('/sys/fs/cgroup/left')"
    lines = "".join(json.dumps({"code": code}) + "\n" for code in (leave, find))
    replies = podman.atlas("batch", "--reuse", "--jobs=1", input=lines).stdout.splitlines()
    assert [json.loads(reply)["result"] for reply in replies] == [None, False]


def test_every_promise_of_a_workspace_holds(podman):
    podman.assert_promises_hold(20, "--workspace", "--image=python")
    owner = podman.atlas("exec", "--image=python", "--", "stat", "-c%u", "/workspace", "/home/user")
    assert owner.stdout.split() == ["65534"] * 2


def test_a_runtime_that_it_would_ignore_is_refused(podman):
    run = podman.atlas("run", "--runtime=runsc", "-c", "1")
    assert run.returncode == 2 and "--runtime is ignored by Podman" in run.stderr


@pytest.mark.parametrize("place", ["/run/podman/podman.sock", "/run/user/7/podman/podman.sock"])
def test_it_is_found_at_its_usual_sockets(podman, place):
    script = f'mount -t tmpfs none /run; mkdir -p $(dirname {place}); ln -s "$0" {place}; exec "$@"'
    alone = ["unshare", "--mount", "sh", "-ec", script, podman.socket]
    variables = {"DOCKER_HOST": None, "XDG_RUNTIME_DIR": "/run/user/7"}
    assert podman.atlas("run", "-c", "6 * 7", under=alone, **variables).stdout == "42\n"


def test_clean_removes_its_images(podman):
    def ours():
        return podman.docker("images", "--format={{.Repository}}").count("atlas-sandbox/")

    assert ours() and podman.atlas("clean", "--images").returncode == 0
    assert not ours()
