"""A server as an operator would start it, and ways to watch one."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import requests
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from atlas_sandbox import AsyncSandbox, Sandbox
from atlas_sandbox._binary import find_binary

ROOT = Path(__file__).parents[2]
BINARY = find_binary()
# For what should be quick, on a machine that may be very busy.
AMPLE_S = 120
FOREVER = "import time; time.sleep(3600)"


def eventually(is_so):
    deadline = time.monotonic() + AMPLE_S
    while not (found := is_so()):
        assert time.monotonic() < deadline, "it never came to be"
        time.sleep(0.05)
    return found


def containers(pid):
    command = ["docker", "ps", "-aq", "--filter", f"label=atlas.sandbox.pid={pid}"]
    return subprocess.check_output(command, text=True).split()


def of_process(pid, column):
    """Gives nothing for a process that has gone."""
    command = ["ps", "-ww", "-o", f"{column}=", "-p", str(pid)]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def is_running(pid):
    return of_process(pid, "stat")[:1] not in ("", "Z")


class Served:
    def __init__(self, flags, variables):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        self.process = subprocess.Popen(
            [BINARY, "serve", "--listen=0", *flags],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | variables,
            text=True,
        )
        self.printed = {}
        while "ATLAS_SANDBOX_TOKEN" not in self.printed:
            name, _, value = self.process.stdout.readline().strip().partition("=")
            assert name, self.log()
            self.printed[name] = value
        self.url = self.printed["ATLAS_SANDBOX_URL"]
        self.token = self.printed["ATLAS_SANDBOX_TOKEN"]
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def send(self, method, path, headers=(), **options):
        headers = self.headers | dict(headers)
        return requests.request(method, self.url + path, headers=headers, timeout=600, **options)

    def run(self, code, image=None, **fields):
        return self.send("POST", "/v1/run", params={"image": image}, json={"code": code, **fields})

    def client(self, **options):
        return Sandbox(self.url, token=self.token, **options)

    def async_client(self, **options):
        return AsyncSandbox(self.url, token=self.token, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.send("GET", "/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"atlas_sandbox_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_for(self, **gauges):
        eventually(lambda: all(self.metric(name) == value for name, value in gauges.items()))

    def log(self):
        return Path(self._log.name).read_text()

    def stop(self):
        if self._log.closed:
            return
        self.process.terminate()
        self.process.communicate(timeout=AMPLE_S)
        self._log.close()
        assert containers(self.process.pid) == []
