"""E2B's own SDKs against `serve --e2b`. These run with the oldest, and with the newest."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import pytest
from e2b import Sandbox

from harness import Served

collect_ignore = ["newest" if version("e2b") == "2.31.0" else "oldest"]
for name in [name for name in os.environ if name.startswith("E2B_")]:
    del os.environ[name]


def variables(served):
    return {name: value for name, value in served.printed.items() if name.startswith("E2B_")}


@pytest.fixture(scope="session", autouse=True)
def server():
    """No test can call the SDK before it has been pointed here."""
    served = Served(["--e2b", "--jobs=1", "--max-workspaces=32", "--ceiling-output=20000000"], {})
    os.environ.update(variables(served))
    yield served
    served.stop()


@pytest.fixture
def own_server(serve, monkeypatch):
    """Points the SDK at a server with these flags, for one test."""

    def start(*flags):
        served = serve("--e2b", "--warm=0", *flags)
        for name, value in variables(served).items():
            monkeypatch.setenv(name, value)
        return served

    return start


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture
def site():
    """Starts a web server on loopback, and gives its port."""
    started = []

    def start():
        started.append(HTTPServer(("127.0.0.1", 0), Hello))
        threading.Thread(target=started[-1].serve_forever, daemon=True).start()
        return started[-1].server_port

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, envs={"GIVEN": "at creation"}) as box:
        yield box
