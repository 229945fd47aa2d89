"""gVisor: what `docs/engines.md` says holds, and what it says does not."""

import json

import pytest

GVISOR = "--runtime=runsc"
MAY_FAIL = {"fork_bomb", "memory_bomb"}
FAIL = {"cpu_limit", "supervisor_out_of_reach", "ipc", "queue", "port"}


@pytest.fixture
def docker(engine_of):
    return engine_of("docker")


def test_a_plain_run_gets_no_note(docker):
    run = json.loads(docker.atlas("run", GVISOR, "--json", "-c", "6 * 7").stdout)
    assert (run["result"], run["notes"]) == (42, [])


def test_check_says_why_each_promise_fails(docker):
    failed = {name: it for name, it in docker.check(GVISOR, "--reuse").items() if not it["ok"]}
    assert failed.keys() - MAY_FAIL == FAIL
    assert all(finding["caveat"] for finding in failed.values())


def test_the_limits_on_processes_and_memory_hold(docker):
    assert docker.check(GVISOR, "--pids=16")["fork_bomb"]["ok"]
    run = docker.atlas("run", GVISOR, "-c", "held = b'x' * (300 << 20); print('held')")
    assert run.returncode == 1 and "held" not in run.stdout
