"""These tests use the installed wheel, a real engine, and servers that they start."""

import os

import pytest

from atlas_sandbox import Sandbox
from harness import Served

for name in ("URL", "TOKEN", "IMAGE"):
    os.environ.pop(f"ATLAS_SANDBOX_{name}", None)
os.environ.update(NO_PROXY="127.0.0.1,localhost", no_proxy="127.0.0.1,localhost")
os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


def refuse_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture
def serve():
    """Starts `atlas-sandbox serve` with these flags."""
    started = []

    def start(*flags, **variables):
        started.append(Served(flags, variables))
        return started[-1]

    yield start
    for served in started:
        served.stop()


@pytest.fixture(scope="module")
def served():
    served = Served(["--jobs=2", "--reuse", "--sandbox-fusion", "--timeout=60"], {})
    yield served
    served.stop()


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(concurrency=2, timeout_s=60) as sandbox:
        yield sandbox
